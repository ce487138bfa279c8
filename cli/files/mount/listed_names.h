// The names that were listed last, in their order. They spare a lookup the search of its
// directory, and when a program looks up one after another, the next ones are fetched ahead.
#pragma once

#include "cli/files/mount/block_cache.h"

// All zeroes is none.
struct listed_names {
    struct table by_inode;
    struct list in_order;
};

void listed_names_fini(struct listed_names *names);
void listed_names_add(struct listed_names *names, uint64_t directory, uint64_t inode,
                      const struct cid *cid, uint64_t dag_size);
MUST_CHECK bool listed_names_find(struct listed_names *names, struct block_cache *cache,
                                  uint64_t inode, struct cid *cid);
