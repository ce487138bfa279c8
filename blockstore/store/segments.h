// The files that hold large blocks, addressed as one range of locations. Calls block, and are for
// the pool, unless they say otherwise. They know nothing of the index.
#pragma once

#include "blockstore/store/disk.h"
#include "blockstore/store/format.h"

#include <sys/uio.h>

enum {
    MAX_UNCOMMITTED_SEGMENTS = 8, // how far past the committed tail a crash may have left files
    OPEN_SEGMENTS = 8,
};

struct segments {
    int directory_fd;
    struct disk *disk;
    struct open_segment {
        bool is_open;
        int fd;
        uint64_t number;
    } open[OPEN_SEGMENTS]; // the loop's alone
};

MUST_CHECK bool segments_init(struct segments *segments, const char *path, struct disk *disk,
                              struct error *error);
void segments_fini(struct segments *segments);

// Segments that await a sync. Each stays open until then, or the kernel could forget that writing
// it back has failed. All zeroes is none.
struct written_segments {
    struct written_segment {
        int fd;
        uint64_t from, to; // locations
    } files[MAX_UNCOMMITTED_SEGMENTS];
    size_t count;
    bool has_new_file;
};

// These two are for the loop as well. The first leaves `later` empty.
void written_segments_add(struct written_segments *written, struct written_segments *later);
// Keeps `has_new_file`.
void written_segments_close(struct written_segments *written);

// Writes within one segment and starts the write-back. Uses up `parts`. On failure, cuts the file
// back to `location`.
MUST_CHECK bool segments_write(const struct segments *segments, uint64_t location,
                               struct iovec *parts, size_t count, struct written_segments *written,
                               struct error *error);
// Makes whole pages of a segment that exists share those at `offset` in a file. False unless they
// then hold `expected`; what they hold instead must be overwritten.
MUST_CHECK bool segments_clone(const struct segments *segments, uint64_t location,
                               struct view expected, const char *path, uint64_t offset);
MUST_CHECK bool segments_sync(const struct segments *segments,
                              const struct written_segments *written, struct error *error);
// Lets the kernel reuse the memory that caches this synced segment.
void segments_uncache(const struct segments *segments, uint64_t location);

enum read_outcome { READING_INTACT, READING_DAMAGED, READING_ABSENT, READING_FAILED };

// Reads entry->size bytes into `out` and checks them. FAILED says nothing about the data.
enum read_outcome segments_read(const struct segments *segments, struct view multihash,
                                const struct block_record *entry, uint8_t *out,
                                struct error *error);
// For the loop: true if the page cache had all of it, intact.
bool segments_read_cached(struct segments *segments, struct view multihash,
                          const struct block_record *entry, uint8_t *out);
// For the loop, once files may have been removed.
void segments_close_files(struct segments *segments);

// These give space back. A failure only wastes space, so it is logged.
void segments_punch(const struct segments *segments, uint64_t location, uint64_t length);
// Removes the rest of the segment that holds `location`.
void segments_cut(const struct segments *segments, uint64_t location);
