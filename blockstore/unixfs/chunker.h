// Where a file is cut: at a fixed size, or where a rolling hash of the last few bytes has its low
// bits zero, so that an insertion moves only the cuts near it. The cuts are those of Kubo.
#pragma once

#include "blockstore/ipld/block.h"

enum { CHUNK_MAX_BYTES = BLOCK_MAX_BYTES - 256 }; // as in Kubo; the rest is for the envelope

struct chunker {
    enum { CHUNKER_FIXED, CHUNKER_BUZHASH, CHUNKER_RABIN } kind;
    uint32_t min_bytes, max_bytes; // a file's last chunk may be shorter
    uint32_t mask;                 // the bits of the hash that must be zero
};

// Takes what `ipfs add --chunker` does. Fails with STATUS_USAGE.
MUST_CHECK bool chunker_parse(const char *text, struct chunker *chunker, struct error *error);
// The length of the chunk that `data` starts with, or 0 if it goes on. `data` has at most
// max_bytes, and an earlier call found no end in the first `searched` of them.
size_t chunker_find_end(const struct chunker *chunker, struct view data, size_t searched);
