// A source in front of one that stores no leaves, so that a leaf that is needed again is not
// fetched again. It holds the latest leaves; once one has been written to a file, it keeps only
// where, and reads and hashes it when it is wanted. Without that, two copies of a file
// larger than the cache would both be fetched.
#pragma once

#include "blockstore/ipld/block_source.h"
#include "cli/files/safe_path.h"

struct leaf_cache;

struct leaf_cache *leaf_cache_new(struct block_source *inner);
// Takes NULL.
void leaf_cache_free(struct leaf_cache *cache);
struct block_source *leaf_cache_source(struct leaf_cache *cache);
// For a command that reads leaves in one pass and writes them in a later one: those that are still
// unwritten when memory is full wait in that directory, which is borrowed. Takes a NULL cache.
void leaf_cache_spill_to(struct leaf_cache *cache, const char *directory);

// Asks for a block that will be wanted later, out of the source's window. A failure is dropped.
void leaf_cache_prefetch(struct leaf_cache *cache, const struct cid *cid, uint32_t size_hint);

// `data`, which lies within `block`, is now at `offset` in that file. The directory's top must
// stay open for as long as blocks are wanted. Takes a NULL cache.
void leaf_cache_note_written(struct leaf_cache *cache, const struct block *block, struct view data,
                             struct safe_path *directory, const char *name, uint64_t offset);
