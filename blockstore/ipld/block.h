// A block whose data is known to match its CID: immutable, counted, and safe to share between
// threads, so that one copy serves the store, the reader and any number of peers.
#pragma once

#include "blockstore/ipld/cid.h"

enum { BLOCK_MAX_BYTES = 2 << 20 }; // the most that Bitswap peers must accept

struct block {
    atomic_uint_fast32_t references;
    struct cid cid;
    struct view data;
    struct blob *backing; // holds `data`
};

// The caller vouches for the hash. `data` lies within `backing`, which is retained; or it is copied
// if `backing` is NULL or much larger, so that a small block never keeps a large message alive.
struct block *block_new(const struct cid *cid, struct view data, struct blob *backing);
struct block *block_retain(struct block *block);
void block_release(struct block *block);

// Refuses a hash function that we do not accept, and data that is too large.
MUST_CHECK bool block_check(const struct cid *cid, struct view data, struct error *error);
// The same, and data that does not hash to the CID.
MUST_CHECK bool block_verify(const struct cid *cid, struct view data, struct error *error);

// Whether the data is a dag-pb node without links.
bool block_is_dag_pb_leaf(struct view data);
// Whether it has no links, by its codec and that answer alone, which the store keeps.
bool block_is_leaf(const struct cid *cid, bool is_dag_pb_leaf);
