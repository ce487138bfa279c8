// Lets any number of walks share one block source. A block that several want is fetched once, and
// each walk gets only its own deliveries. Recent blocks are kept, and so for a moment are failures.
#pragma once

#include "blockstore/ipld/block_source.h"
#include "runtime/base/list.h"
#include "runtime/base/table.h"

// All zeroes but for `upstream` is an empty one.
struct block_cache {
    struct block_source *upstream;
    struct table blocks;
    struct list queued[2]; // wants that upstream has no room for, by whether they are urgent
    struct list asked;
    size_t unwanted_count; // of those asked: upstream can cancel only all at once
    struct list kept;      // least recently used first
    size_t kept_bytes;
    struct list woken; // of users
};

// One walk's way to the cache.
struct cache_user {
    struct block_source source;
    struct block_cache *cache;
    // Called by block_cache_step when there is something to take. It may finish the user.
    void (*step)(struct cache_user *user);
    bool reads_ahead; // its leaves go behind other wants, and are not kept
    bool has_failure; // it has taken a delivery that failed

    // The rest is the cache's.
    struct link in_woken;
    struct list waiting, ready, dropped;
    size_t ready_bytes, widest_window_bytes;
    struct error *taken_error;
};

// Its users must have been finished.
void block_cache_fini(struct block_cache *cache);
// Takes what upstream has delivered, and steps once each user that can go on. Returns whether there
// is more to do without waiting.
bool block_cache_step(struct block_cache *cache);
// Fetches a block that is likely to be wanted soon.
void block_cache_prefetch(struct block_cache *cache, const struct cid *cid, uint32_t size_hint);
// Takes a block that upstream does not have, and keeps it to the end.
void block_cache_provide(struct block_cache *cache, struct block *block);

void cache_user_init(struct cache_user *user, struct block_cache *cache,
                     void (*step)(struct cache_user *user));
void cache_user_fini(struct cache_user *user);
// Has it stepped again, whether or not anything arrives.
void cache_user_wake(struct cache_user *user);
