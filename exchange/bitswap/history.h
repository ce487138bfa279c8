// The CIDs that a peer was lately asked for, as a Bloom filter: it never forgets one of the last
// 8192, and takes about one stranger in a hundred for one of them.
#pragma once

#include "blockstore/ipld/cid.h"

enum { HISTORY_BITS = 1 << 17 };

// All zeroes is empty.
struct history {
    uint8_t generations[2][HISTORY_BITS / 8];
    uint32_t current, count;
    bool is_full;
};

// Returns whether older ones were forgotten to make room.
bool history_add(struct history *history, const struct cid *cid);
bool history_contains(const struct history *history, const struct cid *cid);
