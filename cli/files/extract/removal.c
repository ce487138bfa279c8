#include "cli/files/extract/removal.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { MAX_REMOVAL_DEPTH = 4096 };

static bool remove_at(struct place *directory, const char *name, const struct sparing *sparing,
                      unsigned depth);

static bool empty_directory(struct place *directory, const struct sparing *sparing, unsigned depth)
{
    struct stat outer;
    struct stat inner;
    if (fstat(place_fd(directory->parent), &outer) != 0 || place_fd(directory) < 0 ||
        fstat(place_fd(directory), &inner) != 0)
        return false;
    if (inner.st_dev != outer.st_dev || depth == MAX_REMOVAL_DEPTH) {
        errno = depth == MAX_REMOVAL_DEPTH ? ENAMETOOLONG : EXDEV;
        return false;
    }
    if ((inner.st_mode & S_IRWXU) != S_IRWXU &&
        fchmod(place_fd(directory), inner.st_mode | S_IRWXU) != 0)
        return false;
    struct buffer names = { 0 };
    bool emptied = place_list(directory, &names);
    for (size_t at = 0; emptied && at < names.length; at += strlen((char *)names.data + at) + 1)
        emptied =
            remove_at(directory, (char *)names.data + at, sparing, depth + 1) || errno == ENOTEMPTY;
    buffer_fini(&names);
    return emptied;
}

static bool remove_at(struct place *directory, const char *name, const struct sparing *sparing,
                      unsigned depth)
{
    if (place_fd(directory) < 0)
        return false;
    struct stat status;
    if (sparing != NULL && fstatat(place_fd(directory), name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        sparing->spares(sparing->context, directory, name, S_ISDIR(status.st_mode))) {
        errno = ENOTEMPTY;
        return false;
    }
    if (unlinkat(place_fd(directory), name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return false;
    struct place *inner = place_new(directory, name, OPEN_DIRECTORY);
    const bool emptied = empty_directory(inner, sparing, depth);
    place_free(inner);
    return emptied && unlinkat(place_fd(directory), name, AT_REMOVEDIR) == 0;
}

bool place_remove(struct place *directory, const char *name)
{
    return remove_at(directory, name, NULL, 0);
}

bool place_remove_sparing(struct place *directory, const char *name, const struct sparing *sparing)
{
    return remove_at(directory, name, sparing, 0);
}
