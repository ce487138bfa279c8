// The two rolling hashes of docs/internals/delta.md. Neither is trusted: they only say where to
// look. Any thread may call these.
#pragma once

#include "runtime/base/bytes.h"

// An anchor is a place whose last 64 bytes have an unusually low hash, so that both sides pick it.
enum { ANCHOR_WINDOW_BYTES = 64 };

struct anchor {
    uint32_t end; // of its window
    uint32_t key;
};

// The lowest of those that end after `start` and no later than `end`, which is over 64.
struct anchor anchor_lowest(struct view data, size_t start, size_t end);
// Appends a struct anchor for about one place in `spacing`: the lowest.
void anchors_find(struct view data, uint64_t spacing, struct buffer *anchors);

#define PIECE_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

// Its high bytes are the ones to use.
uint64_t piece_hash(struct view piece);
// What the first byte of a piece of that length has been multiplied by.
uint64_t piece_hash_weight(size_t length);

// The hash of the piece that starts one byte later.
static inline uint64_t piece_hash_roll(uint64_t hash, uint64_t weight, uint8_t out, uint8_t in)
{
    return (hash + (in - out * weight)) * PIECE_MULTIPLIER;
}
