// Old files by their size: one that was renamed or moved is among those of the size that is
// wanted. The start of each is hashed once, however many wants look at it.
#pragma once

#include "blockstore/ipld/cid.h"
#include "exchange/delta/old_data.h"

struct sized_file {
    uint64_t bytes;
    uint64_t digest; // the start of that of a leaf of its first `hashed_bytes`
    uint32_t extent, hashed_bytes;
    bool is_being_hashed;
};

struct same_size {
    struct sized_file *files;
    size_t count;
};

// One want's way through the files of its size. All zeroes is the start.
struct same_size_search {
    uint32_t rehashes;
    bool is_over;
};

void same_size_init(struct same_size *sizes, const struct old_data *old);
void same_size_fini(struct same_size *sizes);
// The next file that may start with that leaf, or NULL: for now, unless the search is over. The
// caller hashes the file's start, and tells same_size_note.
struct sized_file *same_size_next(struct same_size *sizes, struct same_size_search *search,
                                  const struct cid *cid, uint64_t file_bytes, size_t leaf_bytes);
void same_size_note(struct sized_file *file, size_t leaf_bytes, const struct cid *cid);
