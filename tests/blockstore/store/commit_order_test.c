// More changes than one commit takes, which are then indexed out of order.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/format.h"
#include "blockstore/store/state.h"

TestSuite(store_commit_order, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

enum { BLOCKS = 3500, EXTENT_TREE_BYTES = 16 * PAGE_BYTES };

static const struct sample first = { 0, INLINE_MAX_BYTES + 1 }; // each fills one page
static struct fixture f = { .options.cache_bytes = GIB };
static size_t commits, failing_commit;

static void assert_no_page_is_wasted(void)
{
    fixture_assert_sound(&f);
    const uint64_t blocks = store_usage(f.store).blocks;
    cr_assert_eq(fixture_count_readable(&f, first, BLOCKS), blocks, "%s", f.directory);
    cr_assert_leq(fixture_segment_bytes(&f), blocks * PAGE_BYTES + EXTENT_TREE_BYTES, "%s",
                  f.directory);
}

static int save_image(struct fault_hooks *hooks, enum disk_call call, uint64_t at, uint64_t length)
{
    (void)hooks, (void)at, (void)length;
    if (call == DISK_COMMIT_INDEX)
        cr_assert_eq(run("cp -r repo image%zu", commits++).status, 0);
    return 0;
}

Test(store_commit_order, a_crash_in_the_middle_wastes_no_space)
{
    f.options.hooks = &(struct fault_hooks){ save_image };
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, first, BLOCKS, "all"), STORE_DONE);
    fixture_reopen(&f);
    cr_assert_eq(fixture_count_readable(&f, first, BLOCKS), BLOCKS);
    fixture_close(&f);

    f.options.hooks = NULL;
    size_t scattered_images = 0;
    for (size_t i = 0; i < commits; i++) {
        f.directory = sandbox_printf("image%zu", i);
        fixture_open(&f);
        assert_no_page_is_wasted();
        const uint64_t blocks = store_usage(f.store).blocks;
        scattered_images += fixture_count_readable(&f, first, blocks) < blocks;
        cr_assert(store_usage(f.store).pins == 0 || blocks == BLOCKS, "%s", f.directory);
        cr_assert_eq(fixture_pin_run(&f, first, BLOCKS, "all"), STORE_DONE);
        fixture_reopen(&f);
        assert_no_page_is_wasted();
        cr_assert_eq(store_usage(f.store).blocks, BLOCKS);
        fixture_close(&f);
    }
    cr_assert_gt(scattered_images, 0);
}

static int fail_commit(struct fault_hooks *hooks, enum disk_call call, uint64_t at, uint64_t length)
{
    (void)hooks, (void)at, (void)length;
    return call == DISK_COMMIT_INDEX && ++commits == failing_commit ? EIO : 0;
}

Test(store_commit_order, a_failed_commit_in_the_middle_fails_the_pin_and_wastes_no_space)
{
    f.options.hooks = &(struct fault_hooks){ fail_commit };
    failing_commit = 2;
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, first, BLOCKS, "all"), STORE_FAILED);
    assert_no_page_is_wasted();
    cr_assert_gt(store_usage(f.store).blocks, 0);
    cr_assert_eq(fixture_pin_run(&f, first, BLOCKS, "all"), STORE_DONE);
    assert_no_page_is_wasted();
    cr_assert_eq(store_usage(f.store).blocks, BLOCKS);
    fixture_close(&f);
}

// A digest's first byte decides which commit of a pass takes the block.
static struct sample late_in_the_pass(struct sample sample)
{
    for (;; sample.number++) {
        const struct cid cid = sample_cid(sample);
        if (cid_digest(&cid).data[0] > 0xe0)
            return sample;
    }
}

Test(store_commit_order, a_segment_with_no_indexed_block_yet_is_kept)
{
    const struct sample last_of_segment =
        late_in_the_pass((struct sample){ 10000, 4 * PAGE_BYTES });
    const struct sample filler = { 20000, MIB };
    const struct sample first_of_next = late_in_the_pass((struct sample){ 30000, MIB });
    fixture_open(&f);
    fixture_cache_run(&f, filler, SEGMENT_BYTES / MIB - 1);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    fixture_settle(&f);

    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    cr_assert_eq(fixture_put(&f, last_of_segment, claim), STORE_DONE);
    cr_assert_eq(fixture_put(&f, first_of_next, claim), STORE_DONE);
    fixture_cache_run(&f, (struct sample){ 0, 16 }, BLOCKS);
    cr_assert_eq(fixture_pin(&f, claim, last_of_segment, "both", false), STORE_DONE);
    store_claim_close(claim);
    fixture_reopen(&f);
    cr_assert(fixture_reads(&f, last_of_segment));
    cr_assert(fixture_reads(&f, first_of_next));
    fixture_assert_sound(&f);
    fixture_close(&f);
}

Test(store_commit_order, blocks_that_wait_for_a_later_commit_count_as_disk_use)
{
    fixture_open(&f);
    fixture_cache_run(&f, first, BLOCKS);
    while (f.store->commits == 0)
        fixture_turn(&f);
    cr_assert_geq(store_usage(f.store).disk_bytes + EXTENT_TREE_BYTES, fixture_segment_bytes(&f));
    fixture_close(&f);
}

Test(store_commit_order, a_waiting_inline_block_does_not_keep_its_message)
{
    struct blob *message = blob_new(4 * INLINE_MAX_BYTES);
    memset(message->data, 1, message->length);
    const struct view data = view_of(message->data, INLINE_MAX_BYTES);
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, data);
    struct block *block = block_new(&cid, data, message);
    fixture_open(&f);
    cr_assert_eq(store_put(f.store, fixture_task(&f), block, NULL, AUDIENCE_PRIVATE, &f.error),
                 STORE_DONE);
    block_release(block);
    cr_assert_eq(message->references, 1);
    blob_release(message);
    fixture_close(&f);
}

static size_t frees;

static int count_frees(struct fault_hooks *hooks, enum disk_call call, uint64_t at, uint64_t length)
{
    (void)hooks, (void)at, (void)length;
    frees += call == DISK_FREE;
    return 0;
}

Test(store_commit_order, cached_blocks_are_freed_in_long_ranges)
{
    f.options.hooks = &(struct fault_hooks){ count_frees };
    fixture_open(&f);
    fixture_cache_run(&f, first, BLOCKS);
    fixture_assert_sound(&f);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(store_usage(f.store).blocks, 0);
    cr_assert_lt(frees, BLOCKS / 100);
    fixture_close(&f);
}

Test(store_commit_order, a_removed_pin_is_freed_in_long_ranges_too)
{
    f.options.hooks = &(struct fault_hooks){ count_frees };
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, first, BLOCKS, "old"), STORE_DONE);
    cr_assert_eq(fixture_unpin(&f, "old"), STORE_DONE);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(fixture_segment_bytes(&f), 0);
    cr_assert_lt(frees, BLOCKS / 100);
    fixture_close(&f);
}
