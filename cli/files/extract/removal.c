#include "cli/files/extract/removal.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { MAX_REMOVAL_DEPTH = 4096 };

static bool remove_at(struct safe_path *directory, const char *name, const struct sparing *sparing,
                      unsigned depth);

static bool empty_directory(struct safe_path *directory, const struct sparing *sparing,
                            unsigned depth)
{
    struct stat outer;
    struct stat inner;
    if (fstat(safe_path_fd(directory->parent), &outer) != 0 || safe_path_fd(directory) < 0 ||
        fstat(safe_path_fd(directory), &inner) != 0)
        return false;
    if (inner.st_dev != outer.st_dev || depth == MAX_REMOVAL_DEPTH) {
        errno = depth == MAX_REMOVAL_DEPTH ? ENAMETOOLONG : EXDEV;
        return false;
    }
    if ((inner.st_mode & S_IRWXU) != S_IRWXU &&
        fchmod(safe_path_fd(directory), inner.st_mode | S_IRWXU) != 0)
        return false;
    struct buffer names = { 0 };
    bool emptied = safe_path_list(directory, &names);
    for (size_t at = 0; emptied && at < names.length; at += strlen((char *)names.data + at) + 1)
        emptied =
            remove_at(directory, (char *)names.data + at, sparing, depth + 1) || errno == ENOTEMPTY;
    buffer_fini(&names);
    return emptied;
}

static bool remove_at(struct safe_path *directory, const char *name, const struct sparing *sparing,
                      unsigned depth)
{
    if (safe_path_fd(directory) < 0)
        return false;
    struct stat status;
    if (sparing != NULL &&
        fstatat(safe_path_fd(directory), name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        sparing->spares(sparing->context, directory, name, S_ISDIR(status.st_mode))) {
        errno = ENOTEMPTY;
        return false;
    }
    if (unlinkat(safe_path_fd(directory), name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;
    struct safe_path *inner = safe_path_new(directory, name, OPEN_DIRECTORY);
    const bool emptied = empty_directory(inner, sparing, depth);
    safe_path_free(inner);
    return emptied && unlinkat(safe_path_fd(directory), name, AT_REMOVEDIR) == 0;
}

bool safe_path_remove(struct safe_path *directory, const char *name)
{
    return remove_at(directory, name, NULL, 0);
}

bool safe_path_remove_sparing(struct safe_path *directory, const char *name,
                              const struct sparing *sparing)
{
    return remove_at(directory, name, sparing, 0);
}
