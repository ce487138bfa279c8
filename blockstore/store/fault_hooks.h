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

struct fault_hooks {
    // Runs on the pool before the call, with the range of locations if it has one. Returns 0, or
    // the errno with which the call fails instead.
    int (*before)(struct fault_hooks *hooks, enum disk_call call, uint64_t location,
                  uint64_t length);
};

static inline bool hooks_allow(struct fault_hooks *hooks, enum disk_call call, uint64_t location,
                               uint64_t length)
{
    errno = hooks == NULL ? 0 : hooks->before(hooks, call, location, length);
    return errno == 0;
}
