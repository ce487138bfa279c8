// The receiver's side of one block in pieces: from its outline, through hashes of ever smaller
// pieces of what is still missing, to the data of the rest. It does no I/O.
#pragma once

#include "exchange/delta/hashes.h"
#include "exchange/delta/old_index.h"
#include "exchange/delta/piece_search.h"

enum rebuild_state {
    REBUILD_ASKING,
    REBUILD_DONE,    // `block` is verified
    REBUILD_USELESS, // nothing of it is in the old data
    REBUILD_FALSE,   // an answer was, or a short hash collided
};

// All zeroes but for the CID asks for the outline.
struct rebuild {
    struct cid cid;
    enum rebuild_state state;
    enum query_kind asked;
    size_t piece_bytes, width; // of the hashes asked for
    struct buffer answer;

    struct blob *bytes; // of the block
    uint8_t *body;
    size_t body_bytes;
    struct anchor anchors[OUTLINE_MAX_PARTS];
    size_t anchor_count;
    struct range_list missing;
    struct blob *old;
    struct piece_search search;

    struct block *block;
    size_t reused_bytes;
};

void rebuild_fini(struct rebuild *rebuild);
// Appends it, but for its tag.
void rebuild_query(const struct rebuild *rebuild, struct buffer *query);
// Takes an answer without its tag. A block over `max_bytes` is false.
void rebuild_take_answer(struct rebuild *rebuild, struct view answer, size_t max_bytes);
// After the outline: sets the ranges and `out` of a read that must come before rebuild_work.
// `expected` is where the body may start in the old data, or NO_POSITION. Returns where it would
// start if it all lay as its end does, or NO_POSITION if it is useless.
int64_t rebuild_locate(struct rebuild *rebuild, const struct old_index *index, int64_t expected,
                       struct old_read *read);
// For the pool, after each answer that leaves it asking.
void rebuild_work(struct rebuild *rebuild);
