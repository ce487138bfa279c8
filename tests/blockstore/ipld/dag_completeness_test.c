#include "blockstore/ipld/dag_completeness.h"

#include "blockstore/ipld/dag_pb.h"
#include "tests/support/random.h"

#include <criterion/criterion.h>

TestSuite(dag_completeness, .timeout = 60);

enum { BLOCKS = 40 };

static struct block *block_of(uint64_t codec, struct view data)
{
    const struct cid cid = cid_of_sha2_256(1, codec, data);
    return block_new(&cid, data, NULL);
}

// Each block but the last, which is the root, has one later block as its parent.
static void grow_tree(struct random *random, struct block *blocks[static BLOCKS])
{
    struct buffer links[BLOCKS] = { 0 };
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = links[i].length > 0 ? block_of(CODEC_DAG_PB, buffer_view(&links[i]))
                                        : block_of(CODEC_RAW, view_of(&i, sizeof i));
        buffer_fini(&links[i]);
        if (i + 1 < BLOCKS)
            dag_pb_append_link(&links[i + 1 + random_below(random, BLOCKS - i - 1)],
                               cid_bytes(&blocks[i]->cid), view_of_string(""), 1);
    }
}

Test(dag_completeness, only_each_block_of_a_tree_once_is_whole)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        struct random random = { seed };
        struct block *blocks[BLOCKS];
        grow_tree(&random, blocks);
        const struct cid *root = &blocks[BLOCKS - 1]->cid;
        const size_t start = random_below(&random, BLOCKS);
        struct dag_completeness sums = { 0 };
        for (size_t i = 1; i < BLOCKS; i++)
            dag_completeness_add(&sums, blocks[(start + i) % BLOCKS]);
        cr_assert_not(dag_completeness_is_whole(&sums, root), "seed %lu", seed);

        for (size_t last = 0; last < BLOCKS; last++) {
            struct dag_completeness completed = sums;
            dag_completeness_add(&completed, blocks[last]);
            cr_assert_eq(dag_completeness_is_whole(&completed, root), last == start, "seed %lu",
                         seed);
            if (last == start)
                cr_assert_not(dag_completeness_is_whole(&completed, &blocks[0]->cid), "seed %lu",
                              seed);
        }
        for (size_t i = 0; i < BLOCKS; i++)
            block_release(blocks[i]);
    }
}

Test(dag_completeness, a_block_whose_links_cannot_be_read_is_not_whole)
{
    struct block *block = block_of(CODEC_DAG_PB, view_of_string("not protobuf"));
    struct dag_completeness sums = { 0 };
    dag_completeness_add(&sums, block);
    cr_assert_not(dag_completeness_is_whole(&sums, &block->cid));
    block_release(block);
}
