// Keeps a `get` within --max-size and the free space. Files are charged as they are met, at sizes
// that the reader enforces. That is too slow to stop a small DAG that expands to a huge tree, so
// one that repeats itself heavily is measured first, each shared subtree once: 13 blocks that
// make 10^12 directories are then refused in a moment, instead of using up the inodes.
#pragma once

#include "blockstore/ipld/fingerprint_set.h"
#include "cli/files/filter.h"
#include "cli/files/resolved_ref.h"
#include "cli/files/safe_path.h"

struct tree_extent {
    uint64_t entries, bytes;
};

struct space_check {
    struct safe_path *disk; // on the output's file system
    uint64_t max_size;
    bool resuming; // part of the tree may be on the disk already
    bool needs_measuring, measured;
    bool is_short; // the last failure was for want of room

    uint64_t charged_bytes, unwritten_bytes;
    uint64_t free_bytes; // when last asked, less all charged since
    struct tree_extent distinct, repeated;
    struct fingerprint_set seen;
};

void space_check_fini(struct space_check *check);
// Starts the charges again, for another pass over the tree.
void space_check_reset(struct space_check *check);

// Failures are STATUS_STORAGE.
MUST_CHECK bool space_check_max_size(uint64_t size, uint64_t max_size, struct error *error);
MUST_CHECK bool space_check_fits(struct space_check *check, uint64_t bytes, struct error *error);
// For a file of `size` bytes, of which `present` have their place on the disk. A failure
// charges nothing.
MUST_CHECK bool space_check_charge(struct space_check *check, uint64_t size, uint64_t present,
                                   struct error *error);
// Some of what was charged has been written, or never will be.
void space_check_settle(struct space_check *check, uint64_t bytes);

// For each entry met. *repeated comes as its directory's and goes as its own. Fails with
// `needs_measuring` set when the pass must give way to space_check_measure.
MUST_CHECK bool space_check_watch(struct space_check *check, const struct entry *entry,
                                  const struct filter *filter, bool *repeated, struct error *error);
// Fails if the whole tree cannot fit.
MUST_CHECK bool space_check_measure(struct space_check *check, struct resolved_ref *content,
                                    struct filter *filter, bool keep_going, struct error *error);
