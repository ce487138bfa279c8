// The links of a block, whatever its codec: all that pin and export need to know, and paths through
// dag-cbor, dag-json and dag-jose. Any thread may call these.
#pragma once

#include "blockstore/ipld/block.h"

// Of lists and maps inside one block. It is Jansson's limit, and holds for dag-cbor too.
enum { LINKS_MAX_NESTING = 2048 };

// `size_hint` is dag-pb's Tsize, else 0. Returning false, with the error filled, ends the visit.
typedef bool link_visitor(void *context, const struct cid *link, uint64_t size_hint,
                          struct error *error);

// Visits the links in the order in which they are encoded, which is that of `ipfs dag export`,
// repeats included. Raw, cbor and json blocks have none. A malformed block, or another codec, fails
// with STATUS_INVALID, perhaps after some visits.
MUST_CHECK bool links_each(const struct block *block, link_visitor *visit, void *context,
                           struct error *error);

struct path_step {
    bool reached_link; // if not, the path ends inside the block, or is empty
    struct cid link;
    struct view rest; // what follows the link, without a leading '/'; it points into the path
};

// Follows '/'-separated map keys and list indexes in a block of those three codecs as far as the
// first link. A segment that is not there fails with STATUS_NOT_FOUND.
MUST_CHECK bool links_follow_path(const struct block *block, struct view path,
                                  struct path_step *step, struct error *error);
