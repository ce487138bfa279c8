// Follows a path from a root, through directories (sharded or not), dag-cbor and dag-json. Only the
// blocks on the way are fetched, and the one that the path leads to is not among them.
#pragma once

#include "blockstore/ipld/walker.h"
#include "runtime/base/string_list.h"

struct resolution {
    struct cid cid;
    const char *rest; // "" unless the path ends inside `cid`, a dag-cbor or dag-json block
};

struct resolver;

// `path` is copied.
struct resolver *resolver_new(struct block_source *source, const struct cid *root,
                              const struct string_list *path);
// Cancels what is still wanted. Takes NULL.
void resolver_free(struct resolver *resolver);
// The items are the blocks passed, in order and borrowed: the proof of the path.
MUST_CHECK enum walk_step resolver_next(struct resolver *resolver, struct block **passed,
                                        struct error *error);
// Valid from WALK_DONE until the resolver is freed.
const struct resolution *resolver_result(const struct resolver *resolver);
