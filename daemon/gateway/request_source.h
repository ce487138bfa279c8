// A request's block source: a lookup, whose window comes out of the read-ahead that all requests
// have between them, so that many slow clients cost little more memory than one.
#pragma once

#include "blockstore/ipld/walker.h"
#include "daemon/core/fetcher.h"

enum {
    FEED_READ_AHEAD_BYTES = 64 << 20,
    FEED_MIN_WINDOW_BYTES = 128 << 10, // beside its share; a larger block comes alone, in its turn
};

// All zeroes, and then `node`.
struct feed_pool {
    struct core *core;
    size_t shared_bytes; // the sum of the shares
};

struct feed {
    struct block_source source;
    struct block *kept; // set by feed_keep
    bool has_failed;    // a block could not be had

    struct feed_pool *pool;
    struct fetcher *lookup;
    struct buffer kept_tags; // of the wants that `kept` answers
    bool reads_ahead;
    size_t share_bytes;
};

void feed_init(struct feed *feed, struct feed_pool *pool, const struct fetch_scope *scope,
               struct task *reader);
// Cancels its wants.
void feed_fini(struct feed *feed);

// From now on it has a share. Until then, a request that waits for its path takes none from others.
void feed_read_ahead(struct feed *feed);
// Gets one block as `kept`, in place of the last, and from then on answers wants for it at once.
// Call it again while it gives WALK_WAITING; it ends in WALK_DONE or WALK_FAILED.
MUST_CHECK enum walk_step feed_keep(struct feed *feed, const struct cid *cid, struct error *error);
