#include "cli/files/extract/output_file.h"

#include "cli/files/extract/durability.h"
#include "cli/files/extract/removal.h"
#include "runtime/base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    STAT_BLOCK_BYTES = 512,
    MIN_HOLE_BYTES = 4096,
    // The disk works while the rest arrives, so that the last sync has little to wait for.
    WRITE_BACK_BYTES = 8 << 20,
};

void output_file_init(struct output_file *file, struct safe_path *directory, const char *name,
                      mode_t permissions, enum output_naming naming)
{
    *file = (struct output_file){
        .path = safe_path_new(directory, naming == NAME_AT_ONCE ? name : partial_name_of(name).text,
                              O_RDWR),
        .name = name,
        .creation_mode = permissions | S_IRUSR | S_IWUSR,
        .naming = naming,
    };
}

void output_file_fini(struct output_file *file)
{
    safe_path_free(file->path);
}

bool output_file_resume(struct output_file *file, struct error *error)
{
    struct stat status;
    if (!safe_path_stat(file->path->parent, file->path->name, &status, error))
        return false;
    if (S_ISREG(status.st_mode) && status.st_nlink == 1 && status.st_uid == geteuid() &&
        (status.st_mode & S_IWUSR) != 0) {
        file->created = true;
        file->length = file->partial_size = (uint64_t)status.st_size;
        file->present_bytes = (uint64_t)status.st_blocks * STAT_BLOCK_BYTES;
    }
    return true;
}

bool output_file_create(struct output_file *file, struct error *error)
{
    file->created = file->created || safe_path_create(file->path, file->creation_mode) ||
                    (errno == EEXIST && file->naming != NAME_AT_ONCE &&
                     safe_path_remove(file->path->parent, file->path->name) &&
                     safe_path_create(file->path, file->creation_mode));
    return file->created || FAIL_ERRNO(error, STATUS_STORAGE, "cannot create it");
}

static bool is_zeroes(struct view data)
{
    return data.length >= MIN_HOLE_BYTES && data.data[0] == 0 &&
           memcmp(data.data, data.data + 1, data.length - 1) == 0;
}

static bool write_or_skip(struct output_file *file, int fd, struct view data, uint64_t offset)
{
    const uint64_t end = offset + data.length;
    const bool extends = end > file->length;
    file->length = MAX(file->length, end);
    if (offset >= file->partial_size && is_zeroes(data))
        return !extends || ftruncate(fd, (off_t)end) == 0;
    if (!file_write_at(fd, data, offset))
        return false;
    file->dirty_bytes += data.length;
    if (file->dirty_bytes >= WRITE_BACK_BYTES) {
        (void)sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
        file->dirty_bytes = 0;
    }
    return true;
}

bool output_file_write(struct output_file *file, struct view data, uint64_t offset,
                       struct error *error)
{
    if (!output_file_create(file, error))
        return false;
    const int fd = safe_path_fd(file->path);
    return (fd >= 0 && write_or_skip(file, fd, data, offset)) ||
           FAIL_ERRNO(error, STATUS_STORAGE, "cannot write it");
}

struct file_times {
    struct timespec access_and_modification[2];
};

static struct file_times times_of(const struct unixfs_metadata *metadata)
{
    return (struct file_times){ { { .tv_nsec = UTIME_OMIT },
                                  { metadata->mtime_seconds, metadata->mtime_nanoseconds } } };
}

bool output_set_metadata(struct safe_path *path, const struct unixfs_metadata *metadata,
                         struct error *error)
{
    if (metadata->has_mode &&
        fchmod(safe_path_fd(path), permissions_for(metadata, path->flags == OPEN_DIRECTORY)) != 0)
        return FAIL_ERRNO(error, STATUS_STORAGE, "cannot set its mode");
    return !metadata->has_mtime ||
           futimens(safe_path_fd(path), times_of(metadata).access_and_modification) == 0 ||
           FAIL_ERRNO(error, STATUS_STORAGE, "cannot set its mtime");
}

bool output_publish(const struct safe_path *partial, struct safe_path *directory, const char *name,
                    mode_t replaced, struct error *error)
{
    if (S_ISDIR(replaced) || (replaced != 0 && partial->flags == OPEN_DIRECTORY)) {
        if (unlinkat(safe_path_fd(directory), name, S_ISDIR(replaced) ? AT_REMOVEDIR : 0) != 0)
            return FAIL_ERRNO(error, STATUS_STORAGE, "cannot remove what is in its place");
        replaced = 0;
    }
    return safe_path_rename(partial, directory, name, replaced != 0) ||
           FAIL_ERRNO(error, STATUS_STORAGE, "cannot give it its name");
}

bool output_file_finish(struct output_file *file, uint64_t size,
                        const struct unixfs_metadata *metadata, mode_t replaced,
                        struct error *error)
{
    if (!output_file_create(file, error))
        return false;
    if (file->partial_size > size && ftruncate(safe_path_fd(file->path), (off_t)size) != 0)
        return FAIL_ERRNO(error, STATUS_STORAGE, "cannot write it");
    if (!output_set_metadata(file->path, metadata, error) ||
        (file->naming == NAME_WHEN_DURABLE && !sync_one(file->path, error)))
        return false;
    if (file->naming != NAME_WHEN_DURABLE && file->dirty_bytes >= WRITE_BACK_BYTES / 8)
        (void)sync_file_range(safe_path_fd(file->path), 0, 0, SYNC_FILE_RANGE_WRITE);
    if (!safe_path_close(file->path))
        return FAIL_ERRNO(error, STATUS_STORAGE, "cannot write it");
    return file->naming == NAME_AT_ONCE ||
           output_publish(file->path, file->path->parent, file->name, replaced, error);
}

static bool make_symlink(const struct safe_path *path, const char *target,
                         const struct unixfs_metadata *metadata)
{
    const int directory = safe_path_fd(path->parent);
    return directory >= 0 && symlinkat(target, directory, path->name) == 0 &&
           (!metadata->has_mtime ||
            utimensat(directory, path->name, times_of(metadata).access_and_modification,
                      AT_SYMLINK_NOFOLLOW) == 0);
}

bool output_symlink(struct safe_path *directory, const char *name, struct view target,
                    const struct unixfs_metadata *metadata, mode_t replaced, struct error *error)
{
    if (target.length == 0 || memchr(target.data, '\0', target.length) != NULL)
        return FAIL(error, STATUS_INVALID, "the symlink's target is empty or holds a NUL");
    char *text = view_copy_string(target);
    struct safe_path *path =
        safe_path_new(directory, replaced ? partial_name_of(name).text : name, 0);
    const bool made = ((replaced == 0 || safe_path_remove(directory, path->name)) &&
                       make_symlink(path, text, metadata)) ||
                      FAIL_ERRNO(error, STATUS_STORAGE, "cannot create it");
    const bool named =
        made && (replaced == 0 || output_publish(path, directory, name, replaced, error));
    safe_path_free(path);
    free(text);
    return named;
}
