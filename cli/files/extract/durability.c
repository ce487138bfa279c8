#include "cli/files/extract/durability.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// EINVAL is from a file system that has no such thing, as some have not for directories.
bool sync_one(struct safe_path *path, struct error *error)
{
    const int fd = safe_path_fd(path);
    return (fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)) ||
           FAIL_ERRNO(error, STATUS_STORAGE, "cannot sync it to the disk");
}

bool sync_file_system(struct safe_path *path, struct error *error)
{
    const int fd = safe_path_fd(path);
    return (fd >= 0 && syncfs(fd) == 0) ||
           FAIL_ERRNO(error, STATUS_STORAGE, "cannot sync it to the disk");
}

bool sync_name(struct safe_path *directory, const char *name, struct error *error)
{
    if ((fcntl(safe_path_fd(directory), F_GETFL) & O_PATH) == 0)
        return sync_one(directory, error);
    struct safe_path *inner = safe_path_new(directory, name, O_RDONLY);
    const bool is_open = safe_path_fd(inner) >= 0;
    if (!is_open)
        sync(); // a symlink gives no descriptor either
    const bool synced = !is_open || sync_file_system(inner, error);
    safe_path_free(inner);
    return synced;
}

struct few_files {
    struct safe_path *paths[FEW_SYNCS]; // parents first
    size_t count;
};

// False if there are more than a few, or some cannot be examined.
static bool collect(struct few_files *few, struct safe_path *directory)
{
    struct buffer names = { 0 };
    bool are_few = safe_path_list(directory, &names);
    NAMES_EACH (name, &names) {
        struct stat status;
        struct error ignored;
        are_few =
            are_few && few->count < FEW_SYNCS && safe_path_stat(directory, name, &status, &ignored);
        if (!are_few)
            break;
        if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
            continue;
        struct safe_path *path = few->paths[few->count++] =
            safe_path_new(directory, name, O_RDONLY);
        are_few = S_ISDIR(status.st_mode) ? collect(few, path) : safe_path_fd(path) >= 0;
    }
    buffer_fini(&names);
    return are_few;
}

bool sync_tree(struct safe_path *root, struct error *error)
{
    struct few_files few = { 0 };
    const bool are_few = collect(&few, root);
    // With all under way at once, the first sync commits the journal for the others too.
    for (size_t i = 0; are_few && i < few.count; i++)
        (void)sync_file_range(safe_path_fd(few.paths[i]), 0, 0, SYNC_FILE_RANGE_WRITE);
    bool synced = true;
    while (few.count > 0) {
        struct safe_path *path = few.paths[--few.count];
        synced = synced && (!are_few || sync_one(path, error));
        safe_path_free(path);
    }
    return synced && (are_few ? sync_one : sync_file_system)(root, error);
}
