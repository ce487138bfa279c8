#include "cli/files/scan/local_file.h"

#include "runtime/base/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static bool changed(struct error *error)
{
    return FAIL(error, STATUS_FAILED, "it changed while it was being read");
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool check_unchanged(const struct local_file *file, struct error *error)
{
    const struct stat *before = &file->status;
    if (!S_ISREG(before->st_mode))
        return true;
    struct stat after;
    if (fstat(file->fd, &after) != 0)
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot examine it");
    if (after.st_size != before->st_size || !same_time(after.st_mtim, before->st_mtim) ||
        !same_time(after.st_ctim, before->st_ctim))
        return changed(error);
    return file->is_stream || file->read_bytes == (uint64_t)before->st_size ||
           FAIL(error, STATUS_FAILED,
                "its contents do not have the size that it reports; put it from standard input");
}

// Stopping at the known size saves a read a file, and ends even if the file keeps growing. An empty
// file is still asked for a byte, because those in /proc only claim to be empty.
static size_t bytes_to_ask(const struct local_file *file, size_t capacity)
{
    const uint64_t size = MAX((uint64_t)file->status.st_size, 1);
    return file->is_stream ? capacity : MIN(capacity, size - file->read_bytes);
}

bool local_file_read(struct local_file *file, uint8_t *out, size_t capacity, size_t *length,
                     struct error *error)
{
    if (!file_read(file->fd, out, bytes_to_ask(file, capacity), length))
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot read it");
    file->read_bytes += *length;
    file->progress->done_bytes += *length;
    file->progress->observer->progress(file->progress->done_bytes, file->progress->total_bytes, 0);
    return *length == capacity || check_unchanged(file, error);
}

bool local_file_of_stream(struct local_file *file, int fd, struct read_progress *progress,
                          struct error *error)
{
    *file = (struct local_file){ .fd = fd, .is_stream = true, .progress = progress };
    return fstat(fd, &file->status) == 0 || FAIL_ERRNO(error, STATUS_FAILED, "cannot examine it");
}

bool local_file_open(struct local_file *file, int parent_fd, const char *name, bool follows_symlink,
                     struct read_progress *progress, struct error *error)
{
    // O_NONBLOCK, so that a FIFO put in the file's place since it was listed cannot hold us.
    const int fd =
        openat(parent_fd, name,
               O_RDONLY | (follows_symlink ? 0 : O_NOFOLLOW) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(error, STATUS_FAILED, "cannot open it");
    const bool opened = local_file_of_stream(file, fd, progress, error) &&
                        (S_ISREG(file->status.st_mode) || changed(error));
    file->is_stream = false;
    if (!opened)
        close(fd);
    return opened;
}

const char *input_name(const char *argument)
{
    return strcmp(argument, "-") == 0 ? "standard input" : argument;
}

int input_open(const char *argument, struct error *error)
{
    const int fd = strcmp(argument, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                              : open(argument, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        error_set_errno(error, STATUS_FAILED, "cannot open %s", input_name(argument));
    return fd;
}
