#include "blockstore/store/segments.h"

#include "runtime/base/file.h"
#include "runtime/base/log.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_name {
    char text[24];
};

static struct file_name name_of(uint64_t location)
{
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%08" PRIu64, location / SEGMENT_BYTES);
    return name;
}

static off_t offset_of(uint64_t location)
{
    return (off_t)(location % SEGMENT_BYTES);
}

static int open_at(const struct segments *segments, uint64_t location, int flags)
{
    return openat(segments->directory_fd, name_of(location).text, flags | O_CLOEXEC, 0600);
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

bool segments_init(struct segments *segments, const char *path, struct disk *disk,
                   struct error *error)
{
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *segments = (struct segments){ .directory_fd = fd, .disk = disk };
    return fd >= 0 || FAIL_ERRNO(error, STATUS_STORAGE, "open %s", path);
}

void segments_close_files(struct segments *segments)
{
    for (size_t i = 0; i < OPEN_SEGMENTS; i++) {
        if (segments->open[i].is_open)
            close(segments->open[i].fd);
        segments->open[i].is_open = false;
    }
}

void segments_fini(struct segments *segments)
{
    segments_close_files(segments);
    close(segments->directory_fd);
}

static bool write_parts(int fd, struct iovec *parts, size_t count, off_t offset, uint64_t length)
{
    // One extent costs less than a delayed allocation for each page. If it fails, the write says
    // why.
    fallocate(fd, 0, offset, (off_t)length);
    while (count > 0) {
        const ssize_t written = pwritev(fd, parts, (int)count, offset);
        if (written < 0 && errno != EINTR)
            return false;
        size_t done = written < 0 ? 0 : (size_t)written;
        offset += (off_t)done;
        for (; count > 0 && done >= parts->iov_len; parts++, count--)
            done -= parts->iov_len;
        if (count > 0)
            *parts = (struct iovec){ (char *)parts->iov_base + done, parts->iov_len - done };
    }
    return true;
}

static struct written_segment *find_last(struct written_segments *written, uint64_t location)
{
    struct written_segment *last = written->count > 0 ? &written->files[written->count - 1] : NULL;
    return last != NULL && last->from / SEGMENT_BYTES == location / SEGMENT_BYTES ? last : NULL;
}

// The descriptor that was opened first hears of every failure.
static void add_written(struct written_segments *written, struct written_segment file)
{
    struct written_segment *same = find_last(written, file.from);
    if (same == NULL) {
        assert(written->count < COUNT_OF(written->files));
        written->files[written->count++] = file;
        return;
    }
    same->to = file.to;
    if (same->fd != file.fd)
        close(file.fd);
}

void written_segments_add(struct written_segments *written, struct written_segments *later)
{
    for (size_t i = 0; i < later->count; i++)
        add_written(written, later->files[i]);
    written->has_new_file |= later->has_new_file;
    *later = (struct written_segments){ 0 };
}

void written_segments_close(struct written_segments *written)
{
    while (written->count > 0)
        close(written->files[--written->count].fd);
}

bool segments_write(const struct segments *segments, uint64_t location, struct iovec *parts,
                    size_t count, struct written_segments *written, struct error *error)
{
    uint64_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += parts[i].iov_len;
    const struct written_segment *open_file = find_last(written, location);
    int fd = open_file != NULL ? open_file->fd : open_at(segments, location, O_WRONLY);
    if (fd < 0 && errno == ENOENT) {
        fd = open_at(segments, location, O_WRONLY | O_CREAT);
        written->has_new_file = true;
    }
    if (fd >= 0 && disk_allows(segments->disk, DISK_WRITE, location, length) &&
        write_parts(fd, parts, count, offset_of(location), length)) {
        sync_file_range(fd, offset_of(location), (off_t)length, SYNC_FILE_RANGE_WRITE);
        add_written(written, (struct written_segment){ fd, location, location + length });
        return true;
    }
    error_set_errno(error, STATUS_STORAGE, "write store segment %s", name_of(location).text);
    segments_cut(segments, location);
    if (open_file == NULL)
        close_if_open(fd);
    return false;
}

bool segments_clone(const struct segments *segments, uint64_t location, struct view expected,
                    const char *path, uint64_t offset)
{
    const int source = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const int fd = open_at(segments, location, O_RDWR);
    const struct file_clone_range range = { source, offset, expected.length,
                                            location % SEGMENT_BYTES };
    uint8_t *found = memory_allocate(expected.length);
    size_t length = 0;
    const bool is_cloned = source >= 0 && fd >= 0 && ioctl(fd, FICLONERANGE, &range) == 0 &&
                           file_read_at(fd, found, expected.length, range.dest_offset, &length) &&
                           view_equal(view_of(found, length), expected);
    free(found);
    close_if_open(fd);
    close_if_open(source);
    return is_cloned;
}

bool segments_sync(const struct segments *segments, const struct written_segments *written,
                   struct error *error)
{
    for (size_t i = 0; i < written->count; i++) {
        const struct written_segment *file = &written->files[i];
        const uint64_t length = file->to - file->from;
        if (!disk_allows(segments->disk, DISK_SYNC, file->from, length) ||
            !disk_write_out(segments->disk, file->fd, file->from % SEGMENT_BYTES, length) ||
            fdatasync(file->fd) != 0)
            return FAIL_ERRNO(error, STATUS_STORAGE, "sync store segment %s",
                              name_of(file->from).text);
    }
    return !written->has_new_file ||
           (disk_allows(segments->disk, DISK_SYNC_DIRECTORY, 0, 0) &&
            fsync(segments->directory_fd) == 0) ||
           FAIL_ERRNO(error, STATUS_STORAGE, "sync the store's segment directory");
}

void segments_uncache(const struct segments *segments, uint64_t location)
{
    const int fd = open_at(segments, location, O_RDONLY);
    if (fd >= 0)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close_if_open(fd);
}

enum read_outcome segments_read(const struct segments *segments, struct view multihash,
                                const struct block_record *entry, uint8_t *out, struct error *error)
{
    const struct file_name name = name_of(entry->location);
    const int fd = open_at(segments, entry->location, O_RDONLY);
    size_t length = 0;
    enum read_outcome reading = READING_DAMAGED;
    if (fd < 0 ||
        !file_read_at(fd, out, entry->size,
                      (uint64_t)offset_of(entry->location) + padding_before(entry), &length)) {
        if (errno != ENOENT && errno != EIO && errno != EBADMSG && errno != EUCLEAN)
            reading = READING_FAILED;
        error_set_errno(error, STATUS_STORAGE, "read store segment %s", name.text);
    } else if (length < entry->size) {
        error_set(error, STATUS_STORAGE, "segment %s is cut short", name.text);
    } else if (!entry_matches(entry, multihash, view_of(out, length))) {
        error_set(error, STATUS_STORAGE, "wrong checksum in segment %s", name.text);
    } else {
        reading = READING_INTACT;
    }
    close_if_open(fd);
    return reading;
}

bool segments_read_cached(struct segments *segments, struct view multihash,
                          const struct block_record *entry, uint8_t *out)
{
    const uint64_t number = entry->location / SEGMENT_BYTES;
    struct open_segment *file = &segments->open[number % OPEN_SEGMENTS];
    if (!file->is_open || file->number != number) {
        if (file->is_open)
            close(file->fd);
        const int fd = open_at(segments, entry->location, O_RDONLY);
        *file = (struct open_segment){ fd >= 0, fd, number };
    }
    const struct iovec whole = { out, entry->size };
    return file->is_open &&
           preadv2(file->fd, &whole, 1, offset_of(entry->location + padding_before(entry)),
                   RWF_NOWAIT) == entry->size &&
           entry_matches(entry, multihash, view_of(out, entry->size));
}

// Without hole punching, the space comes back with the whole segment.
static void log_unfreed(uint64_t location)
{
    struct error error;
    if (errno == ENOENT || errno == EOPNOTSUPP)
        return;
    error_set_errno(&error, STATUS_STORAGE, "free space in segment %s", name_of(location).text);
    log_warn("%s", error.message);
}

void segments_punch(const struct segments *segments, uint64_t location, uint64_t length)
{
    const int fd = open_at(segments, location, O_WRONLY);
    if (fd < 0 || !disk_allows(segments->disk, DISK_FREE, location, length) ||
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset_of(location),
                  (off_t)length) != 0)
        log_unfreed(location);
    close_if_open(fd);
}

void segments_cut(const struct segments *segments, uint64_t location)
{
    // Truncated even if it is then removed, or whoever closes it last would wait for the freeing.
    const off_t offset = offset_of(location);
    const int fd = open_at(segments, location, O_WRONLY);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0 ||
        !disk_allows(segments->disk, DISK_FREE, location, (uint64_t)(SEGMENT_BYTES - offset)) ||
        (file.st_size > offset && ftruncate(fd, offset) != 0) ||
        (offset == 0 && unlinkat(segments->directory_fd, name_of(location).text, 0) != 0))
        log_unfreed(location);
    close_if_open(fd);
}
