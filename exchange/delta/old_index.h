// Where the anchors of old data lie. Its memory is bounded: the more data, the fewer anchors it
// keeps of each megabyte. It reads the stretches in which files start first, then the rest.
#pragma once

#include "exchange/delta/old_data.h"

#define NO_POSITION INT64_MIN

struct old_index {
    struct old_data *old;
    struct task *user;
    uint64_t spacing; // of its anchors, on average
    uint64_t *slots;
    size_t slot_count;
    uint64_t next_stretch, started_bytes, done_bytes;
    bool has_done_starts;
    struct list jobs;
};

// `old` is listed. `user` is woken as the index grows.
void old_index_init(struct old_index *index, struct old_data *old, struct task *user);
void old_index_fini(struct old_index *index);
// Reads on, and returns whether that many bytes of it, or all, are in the index.
bool old_index_reach(struct old_index *index, uint64_t bytes);
// Where an anchor with that key ends, or NO_POSITION.
int64_t old_index_find(const struct old_index *index, uint32_t key);
