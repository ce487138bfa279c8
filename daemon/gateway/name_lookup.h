// One request's search for what a name leads to, or for its signed record.
#pragma once

#include "blockstore/ipld/walker.h"
#include "daemon/core/core.h"
#include "daemon/gateway/ttl_cache.h"

// Set the first four, and zero the rest.
struct name_lookup {
    struct core *core;
    const struct fetch_scope *scope;
    struct ttl_cache *cache; // of paths, shared by all requests
    struct task *task;       // woken when a search ends

    struct buffer value; // the path, or the record
    uint64_t ttl_ms;     // how long that may still be used
    struct error *failure;
    bool has_timed_out;

    const char *name;
    struct routing_search *search;
    uint64_t started_ms;
};

void name_lookup_fini(struct name_lookup *lookup);
// Call one of these again while it gives WALK_WAITING. Without `may_search`, only a cached path is
// found, and WALK_FAILED leaves `failure` NULL. `name` is borrowed.
MUST_CHECK enum walk_step name_lookup_path(struct name_lookup *lookup, const char *name,
                                           bool may_search, struct error *error);
MUST_CHECK enum walk_step name_lookup_record(struct name_lookup *lookup, const struct peer_id *key,
                                             bool may_search, struct error *error);
