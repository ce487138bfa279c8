#include "cli/files/extract/removal.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { MAX_REMOVAL_DEPTH = 4096 };

// If this fails, so will the change that needs it.
mode_t directory_unlock(struct safe_path *directory)
{
    const int fd = safe_path_fd(directory);
    struct stat status;
    return fstat(fd, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU &&
                   fchmod(fd, status.st_mode | S_IRWXU) == 0
               ? status.st_mode
               : 0;
}

bool directory_relock(struct safe_path *directory, mode_t mode)
{
    return mode == 0 || fchmod(safe_path_fd(directory), mode) == 0;
}

static int remove_at(struct safe_path *directory, const char *name, struct removal_rules *rules,
                     unsigned depth);

// These return 0 or the cause of the failure.
static int empty_directory(struct safe_path *directory, struct removal_rules *rules, unsigned depth)
{
    struct buffer names = { 0 };
    int cause = safe_path_list(directory, &names) ? 0 : errno;
    if (cause == 0 && safe_path_mount(directory) != safe_path_mount(directory->parent))
        cause = EXDEV;
    else if (depth == MAX_REMOVAL_DEPTH)
        cause = ENAMETOOLONG;
    const mode_t mode = cause == 0 && !rules->is_dry_run ? directory_unlock(directory) : 0;
    NAMES_EACH (name, &names) {
        if (cause != 0 && cause != ENOTEMPTY)
            break;
        const int inner = remove_at(directory, name, rules, depth + 1);
        cause = inner != 0 ? inner : cause;
    }
    buffer_fini(&names);
    return cause == 0 || directory_relock(directory, mode) ? cause : errno;
}

static int remove_entry(struct safe_path *entry, struct removal_rules *rules, unsigned depth)
{
    struct stat status;
    if (fstatat(safe_path_fd(entry->parent), entry->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? 0 : errno;
    const bool is_directory = S_ISDIR(status.st_mode);
    if (rules->spares != NULL && rules->spares(rules, entry, is_directory))
        return ENOTEMPTY;
    const int cause = is_directory ? empty_directory(entry, rules, depth) : 0;
    if (cause != 0)
        return cause;
    if (!rules->is_dry_run &&
        unlinkat(safe_path_fd(entry->parent), entry->name, is_directory ? AT_REMOVEDIR : 0) != 0)
        return errno;
    if (rules->removed != NULL)
        rules->removed(rules, entry->name, is_directory);
    return 0;
}

static int remove_at(struct safe_path *directory, const char *name, struct removal_rules *rules,
                     unsigned depth)
{
    if (safe_path_fd(directory) < 0)
        return errno;
    const size_t length = rules->path->length;
    buffer_printf(rules->path, "/%s", name);
    struct safe_path *entry = safe_path_new(directory, name, OPEN_DIRECTORY);
    const int cause = remove_entry(entry, rules, depth);
    safe_path_free(entry);
    rules->path->length = length;
    return cause;
}

bool safe_path_remove_by(struct safe_path *directory, const char *name, struct removal_rules *rules)
{
    errno = remove_at(directory, name, rules, 0);
    return errno == 0;
}

bool safe_path_remove(struct safe_path *directory, const char *name)
{
    struct buffer path = { 0 };
    const bool removed =
        safe_path_remove_by(directory, name, &(struct removal_rules){ .path = &path });
    buffer_fini(&path);
    return removed;
}
