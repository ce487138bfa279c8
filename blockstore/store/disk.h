// What the store asks of its disk: counted, so that a slow disk can be told from a stuck one, and
// open to tests that watch the calls or make them fail.
#pragma once

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum disk_call {
    DISK_WRITE,
    DISK_SYNC,
    DISK_SYNC_DIRECTORY,
    DISK_FREE,
    DISK_RESERVE_INDEX,
    DISK_WRITE_JOURNAL,
    DISK_COMMIT_INDEX,
};

struct fault_hooks {
    // Runs on the pool before the call, with the range of locations if it has one. Returns 0, or
    // the errno with which the call fails instead.
    int (*before)(struct fault_hooks *hooks, enum disk_call call, uint64_t location,
                  uint64_t length);
};

struct disk {
    struct fault_hooks *hooks; // or NULL
    atomic_uint_fast64_t steps;
};

static inline bool disk_allows(struct disk *disk, enum disk_call call, uint64_t location,
                               uint64_t length)
{
    disk->steps++;
    errno = disk->hooks == NULL ? 0 : disk->hooks->before(disk->hooks, call, location, length);
    return errno == 0;
}

// Waits for a range to be written out, a slice at a time, since one fdatasync of it could outlast
// any timeout. An error is reported once: it must not be left for that call to find.
bool disk_write_out(struct disk *disk, int fd, uint64_t offset, uint64_t length);
