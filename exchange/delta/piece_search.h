// Finds pieces of a block, known by their hashes, in the old bytes that lie around its anchors.
#pragma once

#include "exchange/delta/query.h"

struct piece_search {
    struct view old;
    uint8_t *is_used; // for each granule of `old`: whether a piece has been found there
    // An offset in `old` less one in the body, for each anchor that was found.
    int64_t shifts[OUTLINE_MAX_PARTS];
    size_t shift_count;
};

// The ranges, each cut into pieces from its start, and `width` bytes of each piece's hash.
struct piece_list {
    const struct range_list *ranges;
    size_t piece_bytes, width;
    struct view hashes;
};

void piece_search_init(struct piece_search *search, struct view old);
void piece_search_fini(struct piece_search *search);
size_t piece_search_unused_bytes(const struct piece_search *search);
size_t piece_count(const struct range_list *ranges, size_t piece_bytes);
// Copies what it finds into `body`, and adds the rest to `missing`. There is a hash for each piece.
void piece_search_run(struct piece_search *search, const struct piece_list *list, uint8_t *body,
                      struct range_list *missing);
