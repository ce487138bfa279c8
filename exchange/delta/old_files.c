#include "exchange/delta/old_files.h"

#include "runtime/base/file.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct old_files {
    struct old_data old;
    struct string_list paths;
    bool (*is_secret)(int directory);
    struct pool_job listing;
    atomic_bool is_closed;
};

static struct old_files *files_of(struct old_data *old)
{
    return CONTAINER_OF(old, struct old_files, old);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool is_left_out(const struct old_files *files, const FTSENT *entry)
{
    if (entry->fts_level > 0 && entry->fts_name[0] == '.')
        return true;
    const int directory =
        entry->fts_info == FTS_D ? open(entry->fts_path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    const bool is_secret = directory >= 0 && files->is_secret(directory);
    if (directory >= 0)
        close(directory);
    return is_secret;
}

static void list_tree(struct old_files *files, char *path)
{
    FTS *tree = fts_open((char *[]){ path, NULL },
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, by_name);
    if (tree == NULL)
        return;
    for (FTSENT *entry; !atomic_load(&files->is_closed) && (entry = fts_read(tree)) != NULL;) {
        if (is_left_out(files, entry))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F &&
                 !old_data_add(&files->old, view_of_string(entry->fts_path),
                               (uint64_t)entry->fts_statp->st_size))
            break;
    }
    fts_close(tree);
}

static void list_trees(struct pool_job *job)
{
    struct old_files *files = CONTAINER_OF(job, struct old_files, listing);
    for (size_t i = 0; i < files->paths.count; i++)
        list_tree(files, files->paths.items[i]);
}

static void end_listing(struct pool_job *job)
{
    struct old_files *files = CONTAINER_OF(job, struct old_files, listing);
    old_data_listed(&files->old);
    old_data_release(&files->old);
}

static void start_listing(struct old_data *old)
{
    old->references++;
    files_of(old)->listing = (struct pool_job){ list_trees, end_listing };
    runtime_offload(old->runtime, POOL_USER_FILES, &files_of(old)->listing);
}

// The name may be a pipe's or a link's by now.
static void read_parts(struct pool_job *job)
{
    struct old_read *read = CONTAINER_OF(job, struct old_read, reading);
    for (struct old_part part; old_read_next(read, &part);) {
        const int fd = open((const char *)part.name.data,
                            O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        size_t length = 0;
        if (fd < 0 || !file_read_at(fd, part.out, part.length, part.offset, &length))
            length = 0;
        memset(part.out + length, 0, part.length - length);
        if (fd >= 0)
            close(fd);
    }
}

static void end_reading(struct pool_job *job)
{
    old_read_end(CONTAINER_OF(job, struct old_read, reading));
}

static void start_reading(struct old_read *read)
{
    read->reading = (struct pool_job){ read_parts, end_reading };
    runtime_offload(read->old->runtime, POOL_USER_FILES, &read->reading);
}

static void close_files(struct old_data *old)
{
    atomic_store(&files_of(old)->is_closed, true);
}

static void free_files(struct old_data *old)
{
    string_list_fini(&files_of(old)->paths);
    free(files_of(old));
}

struct old_data *old_files_new(struct runtime *runtime, const struct string_list *paths,
                               bool (*is_secret)(int directory))
{
    static const struct old_data_kind kind = { start_listing, start_reading, close_files,
                                               free_files };
    struct old_files *files = NEW(struct old_files);
    old_data_init(&files->old, &kind, runtime);
    files->old.are_files = true;
    files->is_secret = is_secret;
    string_list_merge(&files->paths, paths);
    return &files->old;
}
