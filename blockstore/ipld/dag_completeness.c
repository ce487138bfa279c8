#include "blockstore/ipld/dag_completeness.h"

#include "blockstore/ipld/dag_walk.h"
#include "blockstore/ipld/links.h"

static struct fingerprint plus(struct fingerprint sum, const struct cid *cid)
{
    const struct fingerprint print = fingerprint_of(cid_bytes(cid));
    return (struct fingerprint){ sum.low + print.low, sum.high + print.high };
}

static bool add_link(void *context, const struct cid *link, uint64_t size_hint, struct error *error)
{
    (void)size_hint, (void)error;
    struct dag_completeness *sums = context;
    sums->link_sum = plus(sums->link_sum, link);
    sums->links++;
    return true;
}

void dag_completeness_add(struct dag_completeness *sums, const struct block *block)
{
    const uint64_t links_before = sums->links;
    struct error ignored;
    sums->has_unreadable_block |= !links_each(block, add_link, sums, &ignored);
    sums->inner_blocks += sums->links > links_before;
    dag_completeness_add_leaf(sums, &block->cid);
}

void dag_completeness_add_leaf(struct dag_completeness *sums, const struct cid *cid)
{
    sums->block_sum = plus(sums->block_sum, cid);
    sums->blocks++;
}

bool dag_completeness_is_whole(const struct dag_completeness *sums, const struct cid *root)
{
    const struct fingerprint linked = plus(sums->link_sum, root);
    return !sums->has_unreadable_block && sums->blocks == sums->links + 1 &&
           sums->blocks <= DAG_MAX_BLOCKS && linked.low == sums->block_sum.low &&
           linked.high == sums->block_sum.high;
}
