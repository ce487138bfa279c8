// A request's block source: a fetcher, whose window comes out of the read-ahead that all requests
// have between them, so that many slow clients cost little more memory than one.
#pragma once

#include "blockstore/ipld/walker.h"
#include "daemon/core/fetcher.h"

enum {
    READ_AHEAD_POOL_BYTES = 64 << 20,
    REQUEST_MIN_WINDOW_BYTES = 128
                               << 10, // beside its share; a larger block comes alone, in its turn
};

// All zeroes, and then `core`.
struct read_ahead_pool {
    struct core *core;
    size_t shared_bytes; // the sum of the shares
};

struct request_source {
    struct block_source source;
    struct block *kept; // set by request_source_keep
    bool has_failed;    // a block could not be had

    struct read_ahead_pool *pool;
    struct fetcher *fetcher;
    struct buffer kept_tags; // of the wants that `kept` answers
    bool reads_ahead;
    size_t share_bytes;
};

void request_source_init(struct request_source *self, struct read_ahead_pool *pool,
                         const struct fetch_scope *scope, bool notes_private_blocks,
                         struct task *reader);
// Cancels its wants.
void request_source_fini(struct request_source *self);

// From now on it has a share. Until then, a request that waits for its path takes none from others.
void request_source_read_ahead(struct request_source *self);
// Gets one block as `kept`, in place of the last, and from then on answers wants for it at once.
// Call it again while it gives WALK_WAITING; it ends in WALK_DONE or WALK_FAILED.
MUST_CHECK enum walk_step request_source_keep(struct request_source *self, const struct cid *cid,
                                              struct error *error);
