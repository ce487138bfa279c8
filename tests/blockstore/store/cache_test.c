// The bound on the cache, the order of eviction, and the space that comes back.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/disk.h"
#include "tests/support/random.h"

#include <sys/param.h>

TestSuite(store_cache, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

enum { BLOCK = 64 << 10 };

static struct fixture f;
static uint64_t peak_segment_bytes;

static int note_peak(struct fault_hooks *hooks, enum disk_call call, uint64_t at, uint64_t length)
{
    (void)hooks, (void)at;
    if (call == DISK_WRITE)
        peak_segment_bytes = MAX(peak_segment_bytes, fixture_segment_bytes(&f) + length);
    return 0;
}

static void open_with_bound(uint64_t cache_bytes)
{
    static struct fault_hooks hooks = { note_peak };
    f.options = (struct store_options){ .cache_bytes = cache_bytes, .hooks = &hooks };
    fixture_open(&f);
}

Test(store_cache, the_least_recently_used_go_and_no_more_than_needed)
{
    const struct sample read_again = { 0, BLOCK };
    const struct sample unused = { 10, BLOCK };
    const struct sample newest = { 100, BLOCK };
    open_with_bound(30 * BLOCK);
    fixture_cache_run(&f, read_again, 30);
    fixture_reopen(&f);
    cr_assert_eq(fixture_count_readable(&f, read_again, 10), 10);
    fixture_cache_run(&f, newest, 10);
    fixture_settle(&f);
    cr_assert_eq(store_usage(f.store).evicted_blocks, 10);
    cr_assert_eq(fixture_count_readable(&f, unused, 10), 0);
    cr_assert_eq(fixture_count_readable(&f, read_again, 10), 10);
    cr_assert_eq(fixture_count_readable(&f, newest, 10), 10);
    fixture_close(&f);
}

Test(store_cache, a_stream_larger_than_the_cache_never_takes_more)
{
    static const uint64_t bounds[] = { 0, BLOCK - 1, MIB, 12 * MIB };
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        open_with_bound(bounds[i]);
        fixture_cache_run(&f, (struct sample){ 1000 * i, BLOCK }, 600);
        cr_assert_leq(store_usage(f.store).cached_bytes, bounds[i]);
        fixture_reopen(&f);
        cr_assert_eq(fixture_has(&f, (struct sample){ 1000 * i + 599, BLOCK }), bounds[i] >= BLOCK);
        cr_assert_leq(peak_segment_bytes, bounds[i] + bounds[i] / 50); // the file system's own
        fixture_close(&f);
    }
}

Test(store_cache, the_bound_holds_after_unpin_and_when_it_is_lowered)
{
    open_with_bound(MIB);
    cr_assert_eq(fixture_pin_run(&f, (struct sample){ 0, 4096 }, 3000, "many"), STORE_DONE);
    cr_assert_eq(fixture_unpin(&f, "many"), STORE_DONE);
    cr_assert_eq(store_usage(f.store).pinned_bytes, 0);
    cr_assert_eq(store_usage(f.store).cached_bytes, MIB);
    fixture_close(&f);

    open_with_bound(BLOCK);
    fixture_close(&f);
    cr_assert_leq(fixture_segment_bytes(&f), 2 * BLOCK);
}

Test(store_cache, a_claim_outlasts_eviction_and_gc_but_not_its_process)
{
    const struct sample claimed = { 0, BLOCK };
    open_with_bound(2 * BLOCK);
    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    for (uint64_t i = 0; i < 10; i++) {
        cr_assert_eq(store_claim_fits_cache(claim, f.options.cache_bytes), i <= 2);
        fixture_put(&f, (struct sample){ i, BLOCK }, claim);
    }
    fixture_cache_run(&f, (struct sample){ 100, BLOCK }, 10);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(fixture_count_readable(&f, claimed, 10), 10);
    cr_assert_eq(store_usage(f.store).blocks, 10);

    run_ok("cp -a repo killed");
    store_claim_close(claim);
    fixture_close(&f);
    f.directory = "killed";
    fixture_open(&f);
    fixture_assert_sound(&f);
    cr_assert_eq(store_usage(f.store).claimed_bytes, 0);
    cr_assert_eq(fixture_count_readable(&f, claimed, 10), 2);
    fixture_close(&f);
}

Test(store_cache, gc_reports_what_it_freed_and_reads_go_on_beside_it)
{
    const struct sample pinned = { 0, 5000 };
    open_with_bound(GIB);
    fixture_pin_run(&f, pinned, 1, "kept");
    fixture_cache_run(&f, (struct sample){ 1, 100 }, 3000);
    struct store_op *op = NULL;
    cr_assert_eq(store_gc(f.store, fixture_task(&f), &op), STORE_STARTED);
    size_t reads_midway = 0;
    while (store_op_poll(op, &f.error) == STORE_STARTED) {
        const uint64_t freed = store_op_report(op)->blocks;
        reads_midway += fixture_reads(&f, pinned) && freed > 0 && freed < 3000;
        fixture_turn(&f);
    }
    cr_assert_gt(reads_midway, 2);
    cr_assert(store_op_report(op)->blocks == 3000 && store_op_report(op)->bytes == 300000);
    cr_assert_eq(fixture_await(&f, op), STORE_DONE);
    cr_assert_eq(store_usage(f.store).blocks, 1);
    fixture_close(&f);
}

Test(store_cache, churn_in_mixed_sizes_keeps_the_disk_near_the_bound)
{
    const uint64_t bound = 8 * MIB;
    struct random random = { 7 };
    struct sample recent[64] = { 0 };
    open_with_bound(bound);
    uint64_t bytes = 0;
    for (uint64_t number = 0; bytes < 10 * bound; number++) {
        const struct sample sample = { number, 8 + random_below(&random,
                                                                512 << random_below(&random, 11)) };
        fixture_put(&f, sample, NULL);
        bytes += sample.size;
        // Blocks that stay in use are scattered among those that go.
        if (random_chance(&random, 5))
            recent[random_below(&random, COUNT_OF(recent))] = sample;
        fixture_reads(&f, recent[random_below(&random, COUNT_OF(recent))]);
    }
    fixture_assert_sound(&f);
    cr_assert_leq(peak_segment_bytes, bound + bound / 10);
    cr_assert_geq(store_usage(f.store).cached_bytes, bound - bound / 8);
    fixture_close(&f);
}

Test(store_cache, padding_counts_against_the_bound)
{
    open_with_bound(MIB);
    fixture_cache_run(&f, (struct sample){ 0, 1100 }, 2000);
    fixture_close(&f);
    cr_assert_leq(peak_segment_bytes, MIB + MIB / 10);
}
