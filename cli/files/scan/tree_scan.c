#include "cli/files/scan/tree_scan.h"

#include "daemon/config/repository_layout.h"
#include "runtime/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LISTING_BYTES = 64 << 10, DIRECTORY_FLAGS = O_RDONLY | O_DIRECTORY | O_CLOEXEC };
enum { READ_AHEAD_FILES = 128, READ_AHEAD_BYTES = 128 << 10 };

struct scan {
    struct tree_filter *filter;
    struct tree_visitor *visitor;
    struct tree_skips *skips;
    struct buffer path; // of the entry in hand, and so of the one that failed
    size_t root_length;
    uint8_t *listing;
    long disk_reads; // of the process, at the last look
};

// Only the current directory and its parent are open. The others are found again through "..".
struct directory {
    struct directory *parent;
    uint32_t depth;
    int fd;
    bool is_linked; // reached through a symlink, so that its parent must stay open
    struct stat status;
    struct buffer subdirectories; // names, each with its NUL
};

bool refuse_special_file(mode_t mode, struct error *error)
{
    const char *kind = S_ISFIFO(mode) ? "FIFO" : S_ISSOCK(mode) ? "socket" : "device";
    return FAIL(error, STATUS_FAILED,
                "it is a %s, and only files, directories and symlinks can be stored", kind);
}

static size_t push_name(struct scan *scan, const char *name)
{
    const size_t parent_length = scan->path.length;
    buffer_append_byte(&scan->path, '/');
    buffer_append(&scan->path, view_of_string(name));
    return parent_length;
}

static bool is_excluded(struct scan *scan, mode_t mode)
{
    const char *relative = buffer_string(&scan->path) + scan->root_length + 1;
    return path_globs_match(&scan->filter->excludes, relative, S_ISDIR(mode));
}

static bool is_hidden(const struct scan *scan, const char *name)
{
    return name[0] == '.' && !scan->filter->include_hidden;
}

static bool is_left_out(struct scan *scan, const char *name, mode_t mode)
{
    if (is_excluded(scan, mode)) {
        scan->skips->excluded++;
        return true;
    }
    scan->skips->hidden += is_hidden(scan, name);
    return is_hidden(scan, name);
}

static bool leave_out_repository(struct scan *scan)
{
    string_list_add(&scan->skips->repositories, buffer_view(&scan->path));
    return true;
}

// By its descriptor, since the directory's path may be longer than a call takes.
static bool leads_into_repository(const struct directory *directory, const char *name)
{
    char *path = memory_printf("/proc/self/fd/%d/%s", directory->fd, name);
    char *repository = repository_around(path);
    const bool is_inside = repository != NULL;
    free(repository);
    free(path);
    return is_inside;
}

static bool visit_entry(struct scan *scan, struct directory *directory,
                        const struct dirent64 *entry, struct error *error)
{
    const char *name = entry->d_name;
    struct stat status = { .st_mode = DTTOIF((mode_t)entry->d_type) };
    if (entry->d_type == DT_UNKNOWN &&
        fstatat(directory->fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot examine it");
    const bool follows = S_ISLNK(status.st_mode) && scan->filter->follows_symlinks;
    const int fault = follows && fstatat(directory->fd, name, &status, 0) != 0 ? errno : 0;
    if (is_left_out(scan, name, status.st_mode))
        return true;
    if (fault != 0)
        return FAIL(error, STATUS_FAILED, "cannot follow the symlink: %s", strerror(fault));
    if (follows && leads_into_repository(directory, name))
        return leave_out_repository(scan);
    struct tree_visitor *visitor = scan->visitor;
    switch (status.st_mode & S_IFMT) {
    case S_IFREG:
        return visitor->file(visitor, directory->fd, name, error);
    case S_IFLNK:
        return visitor->symlink == NULL || visitor->symlink(visitor, directory->fd, name, error);
    case S_IFDIR:
        buffer_append(&directory->subdirectories, view_of(name, strlen(name) + 1));
        return true;
    default:
        scan->skips->special++;
        return scan->filter->skips_special_files || refuse_special_file(status.st_mode, error);
    }
}

// While files come from the disk, it is asked for the next ones all at once rather than in turn.
static void read_ahead(struct scan *scan, const struct directory *directory, ssize_t at,
                       ssize_t end)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    const bool is_cold = usage.ru_inblock > scan->disk_reads;
    scan->disk_reads = usage.ru_inblock;
    for (size_t i = 0; is_cold && i < READ_AHEAD_FILES && at < end; i++) {
        const struct dirent64 *entry = (const void *)(scan->listing + at);
        at += entry->d_reclen;
        const size_t parent_length = push_name(scan, entry->d_name);
        const int fd = entry->d_type == DT_REG && !is_hidden(scan, entry->d_name) &&
                               !is_excluded(scan, S_IFREG)
                           ? openat(directory->fd, entry->d_name,
                                    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                           : -1;
        scan->path.length = parent_length;
        if (fd >= 0) {
            posix_fadvise(fd, 0, READ_AHEAD_BYTES, POSIX_FADV_WILLNEED);
            close(fd);
        }
    }
}

static bool list_directory(struct scan *scan, struct directory *directory, struct error *error)
{
    ssize_t length = 0;
    while ((length = getdents64(directory->fd, scan->listing, LISTING_BYTES)) > 0) {
        for (ssize_t at = 0, count = 0; at < length; count++) {
            if (scan->visitor->reads_files && count % READ_AHEAD_FILES == 0)
                read_ahead(scan, directory, at, length);
            const struct dirent64 *entry = (const void *)(scan->listing + at);
            at += entry->d_reclen;
            if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
                continue;
            const size_t parent_length = push_name(scan, entry->d_name);
            if (!visit_entry(scan, directory, entry, error))
                return false;
            scan->path.length = parent_length;
        }
    }
    return length == 0 || FAIL_ERRNO(error, STATUS_FAILED, "cannot list it");
}

static void close_directory(struct directory *directory)
{
    if (directory != NULL && directory->fd >= 0) {
        close(directory->fd);
        directory->fd = -1;
    }
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool reopen_parent(const struct directory *directory, struct error *error)
{
    struct directory *parent = directory->parent;
    if (parent == NULL || parent->fd >= 0)
        return true;
    struct stat status;
    parent->fd = openat(directory->fd, "..", DIRECTORY_FLAGS);
    if (parent->fd < 0 || fstat(parent->fd, &status) != 0)
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot return to its parent");
    return is_same_file(&status, &parent->status) ||
           FAIL(error, STATUS_FAILED, "it was moved while it was being read");
}

static bool scan_directory(struct scan *scan, struct directory *parent, const char *name,
                           struct error *error);

static bool scan_subdirectories(struct scan *scan, struct directory *directory, struct error *error)
{
    const struct buffer *names = &directory->subdirectories;
    for (size_t at = 0; at < names->length;) {
        const char *name = (const char *)names->data + at;
        at += strlen(name) + 1;
        const size_t parent_length = push_name(scan, name);
        if (!directory->is_linked)
            close_directory(directory->parent);
        if (!scan_directory(scan, directory, name, error))
            return false;
        scan->path.length = parent_length;
    }
    return reopen_parent(directory, error);
}

static bool scan_open_directory(struct scan *scan, struct directory *directory, const char *name,
                                struct error *error)
{
    if (directory->fd < 0 || fstat(directory->fd, &directory->status) != 0)
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot open it");
    if (directory->depth > TREE_SCAN_MAX_DEPTH)
        return FAIL(error, STATUS_FAILED, "directories are nested more than %d deep",
                    TREE_SCAN_MAX_DEPTH);
    for (const struct directory *above = directory->parent;
         scan->filter->follows_symlinks && above != NULL; above = above->parent) {
        if (is_same_file(&above->status, &directory->status))
            return FAIL(error, STATUS_FAILED,
                        "symlinks make a loop: it is also one of the directories above it");
    }
    if (directory->parent != NULL && repository_is_at(directory->fd))
        return leave_out_repository(scan);
    struct tree_visitor *visitor = scan->visitor;
    if (visitor->enter_directory != NULL)
        visitor->enter_directory(visitor);
    return list_directory(scan, directory, error) && scan_subdirectories(scan, directory, error) &&
           (visitor->leave_directory == NULL ||
            visitor->leave_directory(visitor, name, &directory->status, error));
}

// Without a parent, `name` is the root's path, which may lead through a symlink.
static bool scan_directory(struct scan *scan, struct directory *parent, const char *name,
                           struct error *error)
{
    struct directory directory = {
        .parent = parent,
        .depth = parent != NULL ? parent->depth + 1 : 1,
        .fd = parent != NULL ? openat(parent->fd, name, DIRECTORY_FLAGS | O_NOFOLLOW)
                             : open(name, DIRECTORY_FLAGS),
    };
    directory.is_linked = directory.fd < 0 && parent != NULL && scan->filter->follows_symlinks;
    if (directory.is_linked)
        directory.fd = openat(parent->fd, name, DIRECTORY_FLAGS);
    const bool scanned = scan_open_directory(scan, &directory, parent != NULL ? name : "", error);
    close_directory(&directory);
    buffer_fini(&directory.subdirectories);
    return scanned;
}

bool tree_scan(const char *path, struct tree_filter *filter, struct tree_visitor *visitor,
               struct tree_skips *skips, struct error *error)
{
    struct scan scan = { .filter = filter,
                         .visitor = visitor,
                         .skips = skips,
                         .root_length = strlen(path),
                         .listing = memory_allocate(LISTING_BYTES) };
    while (scan.root_length > 0 && path[scan.root_length - 1] == '/')
        scan.root_length--;
    buffer_append(&scan.path, view_of(path, scan.root_length));
    const bool scanned = scan_directory(&scan, NULL, path, error) ||
                         FAIL_WITHIN(error, "%s", buffer_string(&scan.path));
    buffer_fini(&scan.path);
    free(scan.listing);
    return scanned;
}
