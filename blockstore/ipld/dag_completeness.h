// Shows that some blocks, taken in any order, are a whole DAG, without a walk and in constant
// memory. It sums the fingerprints of the blocks and those of their links: if each block but the
// root is matched by one link, the sums differ by the root's. All zeroes has no blocks.
#pragma once

#include "blockstore/ipld/block.h"
#include "blockstore/ipld/fingerprint.h"

struct dag_completeness {
    struct fingerprint block_sum, link_sum;
    uint64_t blocks, links, inner_blocks;
    bool has_unreadable_block;
};

void dag_completeness_add(struct dag_completeness *sums, const struct block *block);
void dag_completeness_add_leaf(struct dag_completeness *sums, const struct cid *cid);
// True if the blocks are all of that DAG and nothing else, and it is within DAG_MAX_BLOCKS. False
// proves nothing: a shared block must have been added once for each link to it.
bool dag_completeness_is_whole(const struct dag_completeness *sums, const struct cid *root);
