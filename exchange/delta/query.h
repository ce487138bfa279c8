// Questions about parts of a block, and the sender's answers (docs/internals/delta.md). An answer
// follows from the block and the query alone. Any thread may call these.
#pragma once

#include "blockstore/ipld/block.h"

enum query_kind { QUERY_OUTLINE, QUERY_HASHES, QUERY_DATA };
enum data_form { DATA_PLAIN, DATA_COMPRESSED };

enum {
    QUERY_MAX_BYTES = 8 << 10,
    QUERY_MIN_BODY_BYTES = 256,
    QUERY_MIN_PIECE_BYTES = 32,
    QUERY_MAX_HASH_BYTES = 8,
    OUTLINE_MAX_PARTS = 16, // anchors, and pieces
    OUTLINE_HASH_BYTES = 4,
};

// Of a body.
struct body_range {
    uint32_t start, end;
};

struct range_list {
    struct body_range *items;
    size_t count;
};

// Joins it to the last if they touch.
void range_list_add(struct range_list *ranges, size_t start, size_t end);
size_t range_list_bytes(const struct range_list *ranges);
void range_list_encode(const struct range_list *ranges, struct buffer *query);
void range_list_fini(struct range_list *ranges);

// The file data in a leaf. False for any other block.
MUST_CHECK bool leaf_body(const struct block *block, struct view *body);
size_t outline_piece_bytes(size_t body_bytes);
// What lies near the ranges but not in them, which both sides have by the time of QUERY_DATA.
void data_prefix(struct view body, const struct range_list *ranges, struct buffer *prefix);

// About how much of a block of that size answering would compress.
size_t query_compressed_bytes(struct view query, size_t block_bytes);
// Appends the answer. False, with nothing appended, if the block is to be sent whole instead.
MUST_CHECK bool query_answer(const struct block *block, struct view query, bool may_compress,
                             struct buffer *answer);
