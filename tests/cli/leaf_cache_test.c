#include "cli/files/leaf_cache.h"

#include "runtime/base/file.h"
#include "tests/support/memory_blocks.h"

#include <criterion/criterion.h>

TestSuite(leaf_cache, .timeout = 60);

static void read_leaf(struct leaf_cache *cache, const struct cid *cid)
{
    struct block_source *source = leaf_cache_source(cache);
    struct delivery delivery;
    source->want(source, &(struct want){ .cid = *cid });
    cr_assert(source->take(source, &delivery) && cid_equal(&delivery.block->cid, cid));
    block_release(delivery.block);
}

static struct cid leaves[25];

static void read_25_mib(struct leaf_cache *cache, struct memory_blocks *blocks)
{
    static uint8_t data[MIB - KIB];
    for (size_t i = 0; i < COUNT_OF(leaves); i++) {
        data[0]++;
        leaves[i] = memory_blocks_add(blocks, CODEC_RAW, view_of(data, sizeof data));
        read_leaf(cache, &leaves[i]);
    }
}

Test(leaf_cache, with_a_spill_no_leaf_is_asked_for_twice)
{
    struct memory_blocks *blocks = memory_blocks_new(1);
    struct leaf_cache *cache = leaf_cache_new(&blocks->source);
    leaf_cache_spill_to(cache, file_temporary_folder());
    read_25_mib(cache, blocks);
    for (size_t i = 0; i < COUNT_OF(leaves); i++)
        read_leaf(cache, &leaves[i]);
    cr_assert_eq(blocks->want_count, 25);
    leaf_cache_free(cache);
    memory_blocks_free(blocks);
}

Test(leaf_cache, the_leaf_used_longest_ago_is_forgotten_at_24_mib)
{
    struct memory_blocks *blocks = memory_blocks_new(1);
    struct leaf_cache *cache = leaf_cache_new(&blocks->source);
    read_25_mib(cache, blocks);
    read_leaf(cache, &leaves[1]);
    cr_assert_eq(blocks->want_count, 25);
    read_leaf(cache, &leaves[0]);
    read_leaf(cache, &leaves[1]);
    cr_assert_eq(blocks->want_count, 26);
    leaf_cache_free(cache);
    memory_blocks_free(blocks);
}

Test(leaf_cache, a_prefetch_is_asked_for_once_and_holds_its_part_of_the_window_until_it_ends)
{
    struct memory_blocks *blocks = memory_blocks_new(1);
    struct leaf_cache *cache = leaf_cache_new(&blocks->source);
    const struct cid absent = cid_of_sha2_256(1, CODEC_RAW, view_of_string("absent"));
    const struct cid early = memory_blocks_add(blocks, CODEC_RAW, view_of_string("early"));
    const struct cid late = memory_blocks_add(blocks, CODEC_RAW, view_of_string("late"));
    leaf_cache_prefetch(cache, &absent, MIB);
    leaf_cache_prefetch(cache, &early, MIB);
    leaf_cache_prefetch(cache, &late, MIB);
    cr_assert_eq(source_window(leaf_cache_source(cache)), SOURCE_WINDOW_BYTES - 3 * MIB);
    read_leaf(cache, &late);
    read_leaf(cache, &early);
    cr_assert_eq(blocks->want_count, 3);
    cr_assert_eq(source_window(leaf_cache_source(cache)), SOURCE_WINDOW_BYTES);
    leaf_cache_free(cache);
    memory_blocks_free(blocks);
}
