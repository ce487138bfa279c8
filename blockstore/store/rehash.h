// A batch of blocks that fsck has chosen, read and hashed on every core.
#pragma once

#include "blockstore/store/state.h"

enum { REHASH_MAX_BLOCKS = TASK_YIELD_EVERY_ITEMS, REHASH_MAX_JOBS = 16 };

struct rehashed_block {
    struct cid cid;
    struct block_record entry;
    struct reference_record reference; // with `path`, of PLACE_FILE
    char *path;
    enum read_outcome reading;
    char *cause; // unless it is intact
};

struct rehash {
    struct store *store;
    struct task *task;
    struct rehashed_block blocks[REHASH_MAX_BLOCKS];
    size_t count;

    struct rehash_job {
        struct pool_job job;
        struct rehash *rehash;
    } jobs[REHASH_MAX_JOBS];
    size_t running_jobs, group_size;
    atomic_size_t next;
    struct pool_read reader;
};

// Wakes the task when `running_jobs` is 0 again.
void rehash_start(struct rehash *rehash);
void rehash_clear(struct rehash *rehash);
