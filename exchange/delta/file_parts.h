// Where in their files the blocks lie that a fetch may come to want, learnt from the file nodes
// that pass through it. It remembers only the most recent.
#pragma once

#include "blockstore/ipld/block.h"
#include "runtime/base/table.h"

struct file_part {
    uint64_t file; // a number, the same for all parts of a file
    uint64_t file_bytes, offset, bytes;
};

// All zeroes is empty.
struct file_parts {
    struct table by_cid;
    uint64_t file_count;
};

void file_parts_fini(struct file_parts *parts);
// Takes any block.
void file_parts_learn(struct file_parts *parts, const struct block *block);
// What was learnt of it; or else it is taken for a whole file, in a block of `size_hint` bytes.
struct file_part file_parts_take(struct file_parts *parts, const struct cid *cid, size_t size_hint);
// Of the data in a UnixFS leaf of that size, if it has no metadata.
size_t leaf_body_bytes(uint64_t codec, size_t block_bytes);
