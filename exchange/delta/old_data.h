// Data that is at hand and may hold parts of what is being fetched: files, or a pin's leaves, laid
// end to end so that one number is a position in them. It may change at any time, and what cannot
// be read is zeroes: whatever is made of it is hashed.
#pragma once

#include "runtime/async/owned_job.h"
#include "runtime/base/bytes.h"

enum { OLD_READ_MAX_RANGES = 16 };

struct old_extent {
    uint64_t start;
    uint32_t name_at, name_length;
};

struct old_range {
    uint64_t start, end;
};

// Fills `out` with the ranges, which lie within the data, one after another, and then runs `job`.
struct old_read {
    struct owned_job job;
    struct old_range ranges[OLD_READ_MAX_RANGES];
    size_t range_count;
    uint8_t *out;

    struct old_data *old;
    struct pool_job reading;
    struct link link;
    size_t range, filled; // the range that old_read_next is in, and how far it is in `out`
    uint64_t within;
};

struct old_data_kind {
    void (*list)(struct old_data *old);  // leads to old_data_listed
    void (*read)(struct old_read *read); // leads to old_read_end, also after `close`
    void (*close)(struct old_data *old); // may be NULL
    void (*free)(struct old_data *old);
};

struct old_data {
    const struct old_data_kind *kind;
    struct runtime *runtime;
    uint32_t references;
    struct task *user; // woken when it is listed; NULL once it is closed
    bool is_listed;    // after which the rest does not change
    bool are_files;    // its extents
    bool is_small;     // known from the start to fit in a block, as its new version then may
    struct old_extent *extents;
    size_t extent_count;
    struct buffer names;
    uint64_t bytes;
};

void old_data_init(struct old_data *old, const struct old_data_kind *kind, struct runtime *runtime);
// Reads that are under way still run their jobs.
void old_data_close(struct old_data *old);
uint64_t old_data_extent_bytes(const struct old_data *old, size_t extent);
// The last that starts no later than the position.
size_t old_data_extent_at(const struct old_data *old, uint64_t position);
// Set the job's `pool` and `owner`, the ranges and `out` first. `running` is as for
// owned_job_start.
void old_data_read(struct old_data *old, struct old_read *read, struct list *running);

// For kinds.

// False once it holds as many as its memory allows.
bool old_data_add(struct old_data *old, struct view name, uint64_t bytes);
void old_data_listed(struct old_data *old);
void old_data_release(struct old_data *old);

// The part of a read that lies in one extent.
struct old_part {
    struct view name; // with a NUL after it
    uint64_t offset;
    size_t length;
    uint8_t *out;
};

// False at the end.
MUST_CHECK bool old_read_next(struct old_read *read, struct old_part *part);
void old_read_end(struct old_read *read);
