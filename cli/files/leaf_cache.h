// A source in front of one that stores no leaves, so that a leaf that is needed again is not
// fetched again. It holds the latest leaves; once one has been written to a file, it keeps only
// where, and reads and hashes it when it is wanted.
#pragma once

#include "blockstore/ipld/block_source.h"
#include "cli/files/extract/output_file.h"

struct leaf_cache;

struct leaf_cache *leaf_cache_new(struct block_source *inner);
// Takes NULL.
void leaf_cache_free(struct leaf_cache *recall);
struct block_source *leaf_cache_source(struct leaf_cache *recall);

// `data`, which lies within `block`, is now at `offset` in `file`. The top of the file's place must
// stay open for as long as blocks are wanted. Takes a NULL recall.
void leaf_cache_note_written(struct leaf_cache *recall, const struct block *block, struct view data,
                             const struct output_file *file, uint64_t offset);
