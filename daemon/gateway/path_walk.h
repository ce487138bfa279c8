// Follows a path one step at a time, and keeps what a response says about the way it took.
#pragma once

#include "blockstore/unixfs/ref.h"
#include "blockstore/unixfs/resolver.h"
#include "daemon/gateway/ttl_cache.h"

enum { PATH_WALK_MAX_STEPS = 256 };

struct path_walk {
    struct cid cid;      // where it has got to
    bool is_inside;      // that is a value within this dag-cbor or dag-json block
    struct buffer roots; // for X-Ipfs-Roots: the root, and the block at each step
    struct buffer proof; // the binary CIDs of the blocks passed, without `cid`

    struct ttl_cache *steps;
    uint64_t started_ms;
    struct buffer key; // of this step, in the cache
    struct string_list path;
    size_t entered_at, followed; // steps: to `cid`, and in all
    struct resolver *resolver;
    size_t proof_length; // before this step
};

// A cache of steps saves reading and decoding a directory for each file in it. With one, the proof
// is incomplete.
void path_walk_init(struct path_walk *walk, const struct ref *start,
                    struct ttl_cache *steps_or_null, uint64_t now_ms);
// Also takes all zeroes.
void path_walk_fini(struct path_walk *walk);
void path_walk_add_step(struct path_walk *walk, const char *name);
// Follows the steps added so far. Never gives WALK_ITEM. After WALK_FAILED, it stays where it was.
MUST_CHECK enum walk_step path_walk_follow(struct path_walk *walk, struct block_source *source,
                                           struct error *error);
