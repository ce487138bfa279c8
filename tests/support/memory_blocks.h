// Blocks in memory, as both the sink of an import and the source of a walk.
#pragma once

#include "blockstore/ipld/block_source.h"
#include "runtime/base/table.h"
#include "tests/support/random.h"

struct memory_blocks {
    struct block_sink sink;     // checks each hash
    struct block_source source; // fails the test on a wait with nothing wanted, or too many wants

    // For the test to set.
    bool shuffle;           // deliver in random order rather than as wanted
    unsigned stall_percent; // how often `take` has nothing yet

    // For the test to read or reset.
    uint64_t put_count, want_count;
    size_t most_pending;

    struct random random;
    struct table blocks;
    struct want *pending;
    size_t pending_count;
    struct error error;
};

struct memory_blocks *memory_blocks_new(uint64_t seed);
void memory_blocks_free(struct memory_blocks *blocks);

// Stores data under its version 1, SHA2-256 CID.
struct cid memory_blocks_add(struct memory_blocks *blocks, uint64_t codec, struct view data);
// Stores every block of a CAR file, and returns its first root.
struct cid memory_blocks_load_car(struct memory_blocks *blocks, const char *path);
// Borrowed; NULL if absent.
const struct block *memory_blocks_find(const struct memory_blocks *blocks, const struct cid *cid);
size_t memory_blocks_count(const struct memory_blocks *blocks);
// While a stored block is omitted, a want for it fails with STATUS_NOT_FOUND, as for an absent one.
void memory_blocks_omit(struct memory_blocks *blocks, const struct cid *cid, bool omitted);
// How often a stored block was wanted.
uint64_t memory_blocks_wants_of(const struct memory_blocks *blocks, const struct cid *cid);
