// Shows that some blocks, taken in any order, are a whole DAG, without a walk and in constant
// memory. It sums the fingerprints of the blocks and those of their links: if each block but the
// root is matched by one link, the sums differ by the root's. All zeroes is an empty tally.
#pragma once

#include "blockstore/ipld/block.h"
#include "blockstore/ipld/fingerprint.h"

struct dag_tally {
    struct fingerprint block_sum, link_sum;
    uint64_t blocks, links, inner_blocks;
    bool has_unreadable_block;
};

void dag_tally_add(struct dag_tally *tally, const struct block *block);
// True if the blocks are all of that DAG and nothing else, and it is within DAG_MAX_BLOCKS. False
// proves nothing: a shared block must have been added once for each link to it.
bool dag_tally_is_whole(const struct dag_tally *tally, const struct cid *root);
