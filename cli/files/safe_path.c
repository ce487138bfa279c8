#include "cli/files/safe_path.h"

#include "runtime/base/file.h"
#include "runtime/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#define PARTIAL_SUFFIX ".blockfetch-part"

enum { MAX_OPEN_PATHS = 128 };

// O_NONBLOCK, in case a file has become a FIFO since it was looked at.
enum { OPEN_ALWAYS = O_CLOEXEC | O_NONBLOCK | O_NOCTTY };

static struct list open_paths; // least recently used first
static struct link *last_asked;

struct safe_path *safe_path_new(struct safe_path *parent, const char *name, int flags)
{
    const size_t size = strlen(name) + 1;
    struct safe_path *path = memory_allocate(sizeof *path + size);
    *path = (struct safe_path){ .parent = parent,
                                .flags = flags,
                                .follows_symlinks = parent != NULL && parent->follows_symlinks,
                                .fd = -1 };
    memcpy(path->name, name, size);
    return path;
}

struct safe_path *safe_path_open_parent(const char *path, char **name, struct error *error)
{
    char *for_name = memory_copy_string(path);
    char *for_parent = memory_copy_string(path);
    const char *last = basename(for_name);
    const bool is_whole = strcmp(last, "..") == 0 || strcmp(last, "/") == 0;
    struct safe_path *top =
        safe_path_new(NULL, is_whole ? path : dirname(for_parent), OPEN_DIRECTORY);
    *name = memory_copy_string(is_whole ? "." : last);
    free(for_name);
    free(for_parent);
    top->fd = open(top->name, OPEN_DIRECTORY | O_CLOEXEC);
    // A directory that cannot be listed can still be passed through.
    if (top->fd < 0 && errno == EACCES)
        top->fd = open(top->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top->fd >= 0)
        return top;
    error_set_errno(error, STATUS_STORAGE, "cannot open the directory %s", top->name);
    free(top);
    return NULL;
}

bool safe_path_make_parents(const char *path, struct error *error)
{
    char *copy = memory_copy_string(path);
    const char *parent = dirname(copy);
    bool exists = access(parent, F_OK) == 0 || errno != ENOENT || strcmp(parent, path) == 0;
    if (!exists && safe_path_make_parents(parent, error))
        exists = ((mkdir(parent, ACCESSPERMS) == 0 || errno == EEXIST) &&
                  (file_sync_parent(parent) || errno == EACCES || errno == EINVAL)) ||
                 FAIL_ERRNO(error, STATUS_STORAGE, "cannot create the directory %s", parent);
    free(copy);
    return exists;
}

static void close_descriptor(struct safe_path *path)
{
    if (path->fd >= 0 && close(path->fd) != 0)
        path->close_errno = errno;
    path->fd = -1;
    list_remove(&path->recent);
    if (last_asked == &path->recent)
        last_asked = NULL;
}

bool safe_path_close(struct safe_path *path)
{
    close_descriptor(path);
    errno = path->close_errno;
    return errno == 0;
}

void safe_path_free(struct safe_path *path)
{
    if (path == NULL)
        return;
    close_descriptor(path);
    free(path);
}

void safe_path_append_path(const struct safe_path *from, const struct safe_path *directory,
                           const char *name, struct buffer *out)
{
    if (directory != from) {
        safe_path_append_path(from, directory->parent, directory->name, out);
        buffer_append_byte(out, '/');
    }
    buffer_append(out, view_of_string(name));
}

static int descriptor_of(struct safe_path *path);

static int open_path(struct safe_path *path, int flags, mode_t mode)
{
    const int directory = descriptor_of(path->parent);
    if (directory < 0)
        return -1;
    flags |= path->follows_symlinks ? 0 : O_NOFOLLOW;
    path->fd = openat(directory, path->name, path->flags | flags | OPEN_ALWAYS, mode);
    if (path->fd < 0)
        return -1;
    // Opening a deep path opens all above it, which must not close the one asked for before.
    if (open_paths.count == MAX_OPEN_PATHS && open_paths.head == last_asked)
        list_append(&open_paths, last_asked);
    if (open_paths.count == MAX_OPEN_PATHS)
        close_descriptor(CONTAINER_OF(open_paths.head, struct safe_path, recent));
    list_append(&open_paths, &path->recent);
    return path->fd;
}

static int descriptor_of(struct safe_path *path)
{
    if (path->parent == NULL)
        return path->fd;
    if (path->fd < 0)
        return open_path(path, 0, 0);
    list_append(&open_paths, &path->recent);
    return path->fd;
}

int safe_path_fd(struct safe_path *path)
{
    const int fd = descriptor_of(path);
    last_asked = &path->recent;
    return fd;
}

bool safe_path_create(struct safe_path *path, mode_t mode)
{
    return open_path(path, O_CREAT | O_EXCL, mode) >= 0;
}

// Each writer read-locks one byte of the parent directory, chosen by the name, and then looks for a
// rival. That takes no lock file, and a directory cannot be opened for a write lock. Where the file
// system has no locks, we go without.
bool safe_path_claim(struct safe_path *directory, const char *name, struct error *error)
{
    struct flock lock = { .l_type = F_RDLCK,
                          .l_start = (off_t)(XXH3_64bits(name, strlen(name)) >> 2),
                          .l_len = 1 };
    if (fcntl(safe_path_fd(directory), F_OFD_SETLK, &lock) != 0)
        return true;
    lock.l_type = F_WRLCK;
    return fcntl(safe_path_fd(directory), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK ||
           FAIL(error, STATUS_FAILED, "another blockfetch is writing it");
}

bool safe_path_stat(struct safe_path *directory, const char *name, struct stat *status,
                    struct error *error)
{
    *status = (struct stat){ 0 };
    const int fd = safe_path_fd(directory);
    if (fd < 0)
        return FAIL_ERRNO(error, STATUS_STORAGE, "cannot open its directory");
    return fstatat(fd, name, status, directory->follows_symlinks ? 0 : AT_SYMLINK_NOFOLLOW) == 0 ||
           errno == ENOENT || FAIL_ERRNO(error, STATUS_STORAGE, "cannot examine it");
}

bool safe_path_list(struct safe_path *directory, struct buffer *names)
{
    const int held = safe_path_fd(directory);
    const int fd = held < 0 ? -1 : openat(held, ".", OPEN_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    DIR *listing = memory_require(fdopendir(fd));
    for (const struct dirent *found = NULL; errno = 0, (found = readdir(listing)) != NULL;)
        if (strcmp(found->d_name, ".") != 0 && strcmp(found->d_name, "..") != 0)
            buffer_append(names, view_of(found->d_name, strlen(found->d_name) + 1));
    const int failure = errno;
    closedir(listing);
    errno = failure;
    return failure == 0;
}

bool safe_path_rename(const struct safe_path *from, struct safe_path *directory, const char *name,
                      bool replace)
{
    const int source = safe_path_fd(from->parent);
    const int fd = source >= 0 ? safe_path_fd(directory) : -1;
    if (fd < 0)
        return false;
    if (renameat2(source, from->name, fd, name, replace ? 0 : RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    // NFS has no RENAME_NOREPLACE, but a link does not replace either. Nor does renaming a
    // directory, which cannot be linked, replace anything that holds data.
    if (linkat(source, from->name, fd, name, 0) == 0)
        return unlinkat(source, from->name, 0) == 0;
    return errno != EEXIST && renameat(source, from->name, fd, name) == 0;
}

uint64_t safe_path_mount(struct safe_path *path)
{
    struct statx status = { 0 };
    (void)statx(safe_path_fd(path), "", AT_EMPTY_PATH, STATX_MNT_ID, &status);
    return status.stx_mnt_id << 40 ^ (uint64_t)status.stx_dev_major << 24 ^ status.stx_dev_minor;
}

struct partial_name partial_name_of(const char *name)
{
    struct partial_name partial;
    if (snprintf(partial.text, sizeof partial.text, ".%s" PARTIAL_SUFFIX, name) >=
        (int)sizeof partial.text) {
        const XXH128_hash_t hash = XXH3_128bits(name, strlen(name));
        snprintf(partial.text, sizeof partial.text, ".%016" PRIx64 "%016" PRIx64 PARTIAL_SUFFIX,
                 hash.high64, hash.low64);
    }
    return partial;
}

bool is_partial_name(const char *name)
{
    return name[0] == '.' && strcmp(strrchr(name, '.'), PARTIAL_SUFFIX) == 0;
}
