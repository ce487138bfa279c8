#include "cli/client/temporary_repository.h"

#include "runtime/base/file.h"
#include "runtime/base/memory.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define NESTED_FOLDER "%s/run/temporary"

// Enough for the inner nodes of what is being read; $TMPDIR is often memory.
enum { MAX_CACHE_BYTES = 64 << 20, OPEN_DIRECTORIES = 1 };

static char *make_folder_for(const char *repository)
{
    if (repository == NULL)
        return memory_copy_string(file_temporary_folder());
    char *folder = memory_printf(NESTED_FOLDER, repository);
    mkdir(folder, 0700); // a failure shows when it is used
    return folder;
}

static bool share_swarm_key(const char *repository, const char *temporary)
{
    char *key = memory_printf("%s/swarm.key", repository);
    char *link = memory_printf("%s/swarm.key", temporary);
    const bool shared = lstat(key, &(struct stat){ 0 }) == 0
                            ? symlink("../../../swarm.key", link) == 0
                            : errno == ENOENT;
    free(link);
    free(key);
    return shared;
}

bool temporary_repository_make(struct config *config, struct error *error)
{
    char *folder = make_folder_for(config->repo);
    char *path = memory_printf("%s/blockfetch-XXXXXX", folder);
    const bool made =
        (mkdtemp(path) != NULL && (config->repo == NULL || share_swarm_key(config->repo, path))) ||
        FAIL_ERRNO(error, STATUS_STORAGE, "make a temporary repository in %s", folder);
    free(folder);
    if (!made) {
        free(path);
        return false;
    }
    config->repo = path;
    config->is_temporary = true;
    config->cache_bytes = MIN(config->cache_bytes, MAX_CACHE_BYTES);
    return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void temporary_repository_remove(const struct config *config)
{
    if (config->is_temporary)
        remove_tree(config->repo);
}

void temporary_repositories_clear(const char *repository)
{
    char *folder = memory_printf(NESTED_FOLDER, repository);
    remove_tree(folder);
    free(folder);
}
