#include "blockstore/ipld/dag_tally.h"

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
    struct dag_tally *tally = context;
    tally->link_sum = plus(tally->link_sum, link);
    tally->links++;
    return true;
}

void dag_tally_add(struct dag_tally *tally, const struct block *block)
{
    const uint64_t links_before = tally->links;
    struct error ignored;
    tally->has_unreadable_block |= !links_each(block, add_link, tally, &ignored);
    tally->inner_blocks += tally->links > links_before;
    tally->block_sum = plus(tally->block_sum, &block->cid);
    tally->blocks++;
}

bool dag_tally_is_whole(const struct dag_tally *tally, const struct cid *root)
{
    const struct fingerprint linked = plus(tally->link_sum, root);
    return !tally->has_unreadable_block && tally->blocks == tally->links + 1 &&
           tally->blocks <= DAG_MAX_BLOCKS && linked.low == tally->block_sum.low &&
           linked.high == tally->block_sum.high;
}
