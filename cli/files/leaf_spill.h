// Leaves that will be wanted again and no longer fit in memory, in a file without a name. Like any
// cache it may lose them: it takes at most a quarter of the free space, and a bounded number.
#pragma once

#include "blockstore/ipld/block.h"

struct leaf_spill;

// The directory is borrowed, and not touched before the first leaf.
struct leaf_spill *leaf_spill_new(const char *directory);
// These take a NULL spill, which holds nothing.
void leaf_spill_free(struct leaf_spill *spill);
void leaf_spill_add(struct leaf_spill *spill, const struct block *block);
bool leaf_spill_has(const struct leaf_spill *spill, const struct cid *cid);
// Verified, for the caller to release; or NULL.
struct block *leaf_spill_read(struct leaf_spill *spill, const struct cid *cid);
