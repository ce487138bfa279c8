// Hashes a file's next parts on all cores before they are asked about, on the guess that they are
// cut and wrapped like the ones before. A wrong guess costs time and decides nothing.
#pragma once

#include "cli/files/compare/leaf_match.h"
#include "runtime/base/parallel_for.h"

enum { AHEAD_MAX_PARTS = 32 };

// All zeroes is ready for use.
struct hash_ahead {
    struct parallel_for threads;
    const struct safe_path *file;
    int fd;
    uint64_t next_offset, part_bytes; // of the part that would continue the run
    uint64_t run_parts;
    struct cid_prefix prefix;
    size_t envelope;

    uint64_t first_offset;
    size_t count, group_size;
    struct cid cids[AHEAD_MAX_PARTS]; // empty where a part could not be read whole
};

void hash_ahead_fini(struct hash_ahead *ahead);
// Before a file's path is freed.
void hash_ahead_forget(struct hash_ahead *ahead, const struct safe_path *file);
// True if that part of the file is what the CID names; false if that is not known. `matcher` says
// which envelope is in use.
bool hash_ahead_matches(struct hash_ahead *ahead, const struct leaf_matcher *matcher,
                        struct safe_path *file, const struct cid *cid, uint64_t offset,
                        uint64_t size);
