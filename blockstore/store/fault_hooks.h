// Where tests watch the store's changes to the disk, and make them fail.
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum disk_call {
    DISK_WRITE,
    DISK_SYNC,
    DISK_SYNC_DIRECTORY,
    DISK_FREE,
    DISK_RESERVE_INDEX,
    DISK_COMMIT_INDEX,
};

struct disk_seam {
    // Runs on the pool before the call, with the range of locations if it has one. Returns 0, or
    // the errno with which the call fails instead.
    int (*before)(struct disk_seam *seam, enum disk_call call, uint64_t location, uint64_t length);
};

static inline bool seam_allows(struct disk_seam *seam, enum disk_call call, uint64_t location,
                               uint64_t length)
{
    errno = seam == NULL ? 0 : seam->before(seam, call, location, length);
    return errno == 0;
}
