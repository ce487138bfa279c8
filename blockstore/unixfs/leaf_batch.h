// Cuts a file's bytes into leaves, a few MiB at a time. It does no I/O and starts no thread: its
// driver fills a batch, has the leaves hashed wherever it likes, stores them, and gives the batch
// to a file_builder. With two batches, one is hashed while the other is filled.
#pragma once

#include "blockstore/unixfs/import.h"
#include "runtime/base/span.h"

enum { LEAF_BATCH_MAX_LEAVES = 16 };

struct file_leaf {
    uint64_t offset; // in the file
    struct span data;
    // Set by hashing. `data` lies within `block`, with up to UNIXFS_ENVELOPE_BYTES on either side.
    struct view block;
    struct imported imported;
};

// All zeroes can be started, and a batch can be started again, which keeps its memory.
struct leaf_batch {
    struct file_leaf leaves[LEAF_BATCH_MAX_LEAVES];
    size_t count;
    size_t bytes; // of the leaves' data
    bool is_last;

    const struct import_profile *profile;
    struct unixfs_metadata metadata; // of the file
    struct buffer memory;
    struct span uncut; // the bytes after the last leaf
    uint64_t uncut_offset;
    bool has_ended; // the file, with the uncut bytes
};

void leaf_batch_fini(struct leaf_batch *batch);
// As the first of a file. `profile` is borrowed.
void leaf_batch_start(struct leaf_batch *batch, const struct import_profile *profile,
                      struct unixfs_metadata metadata);
// As the one after `previous`, which is full, and may be `batch` itself or still being hashed.
void leaf_batch_follow(struct leaf_batch *batch, const struct leaf_batch *previous);

// Where the file's next bytes go; empty once the batch is ready to be hashed.
struct span leaf_batch_room(const struct leaf_batch *batch);
// Takes the `length` bytes that were written there. `is_end` says that the file has no more.
void leaf_batch_fill(struct leaf_batch *batch, size_t length, bool is_end);

// The leaves are hashed in groups, each on any thread.
size_t leaf_batch_group_count(const struct leaf_batch *batch);
void leaf_batch_hash(struct leaf_batch *batch, size_t group);
// Whether the file is one leaf, which is then its root and holds its metadata.
bool leaf_batch_holds_root(const struct leaf_batch *batch);
