// Flipped bits and lost files: never a wrong byte out, and fsck names and repairs what it can.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/format.h"
#include "runtime/base/file.h"
#include "tests/support/virtual_runtime.h"

#include <sys/resource.h>

TestSuite(store_damage, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

#define SEGMENT "repo/store/segments/00000000"

static struct fixture f = { .options.cache_bytes = GIB };
static const struct sample large = { 0, 8192 };
static const struct sample small = { 100, 200 };

static void make_store(void)
{
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, large, 4, "large"), STORE_DONE);
    cr_assert_eq(fixture_pin_run(&f, small, 4, "small"), STORE_DONE);
    fixture_close(&f);
}

static void flip_bit_in(const char *path, struct view bytes)
{
    struct buffer file = { 0 };
    cr_assert(file_load(path, 16 * MIB, &file));
    size_t count = 0;
    for (uint8_t *at; (at = memmem(file.data, file.length, bytes.data, bytes.length)); count++)
        at[bytes.length / 2] ^= 4;
    cr_assert_gt(count, 0);
    cr_assert(file_replace(path, buffer_view(&file)));
    buffer_fini(&file);
}

static void damage(const char *path, struct sample sample)
{
    struct block *block = sample_block(sample);
    flip_bit_in(path, block->data);
    block_release(block);
}

static void assert_fsck_names(bool repair, const char *pin_name, const char *detail)
{
    struct store_op *op = fixture_fsck(&f, repair);
    const struct store_report *report = store_op_report(op);
    cr_assert_eq(report->incomplete_pin_count, 1);
    cr_assert_str_eq(report->incomplete_pins[0].name, pin_name);
    assert_contains(sandbox_printf("%.*s", VIEW_PRINTF(buffer_view(&report->details))), detail);
    store_op_drop(op);
}

Test(store_damage, a_flipped_bit_makes_the_block_missing_until_it_is_stored_again)
{
    make_store();
    damage(SEGMENT, large);
    fixture_open(&f);
    cr_assert_eq(fixture_count_readable(&f, large, 4), 3);
    cr_assert_eq(fixture_count_readable(&f, small, 4), 4);
    cr_assert_not(fixture_has(&f, large));
    cr_assert_eq(store_usage(f.store).damaged_blocks, 1);

    f.options.cache_bytes = 0; // the pins still hold them, so they are not cache
    fixture_reopen(&f);
    fixture_put(&f, large, NULL);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert(fixture_reads(&f, large) && fixture_reads(&f, small));
    fixture_assert_sound(&f);
    fixture_close(&f);
}

Test(store_damage, a_truncated_or_removed_segment_loses_only_its_blocks)
{
    make_store();
    run_ok("truncate -s 20000 " SEGMENT);
    fixture_open(&f);
    assert_fsck_names(false, "large", "cut short");
    cr_assert_eq(fixture_count_readable(&f, large, 4), 2);
    fixture_close(&f);

    run_ok("rm " SEGMENT);
    fixture_open(&f);
    cr_assert_eq(fixture_count_readable(&f, large, 4), 0);
    cr_assert_eq(fixture_count_readable(&f, small, 4), 4);
    cr_assert_eq(fixture_pin_run(&f, large, 4, "large"), STORE_DONE);
    fixture_assert_sound(&f);
    fixture_close(&f);
}

Test(store_damage, fsck_drops_damage_only_when_it_repairs)
{
    make_store();
    damage(SEGMENT, large);
    fixture_open(&f);
    assert_fsck_names(false, "large", "wrong checksum");
    cr_assert(fixture_has(&f, large));
    assert_fsck_names(true, "large", "wrong checksum");
    cr_assert_not(fixture_has(&f, large));
    fixture_reopen(&f);
    assert_fsck_names(false, "large", "1 of its 4 blocks");
    cr_assert_eq(fixture_unpin(&f, "large"), STORE_DONE);
    fixture_assert_sound(&f);
    fixture_close(&f);
}

Test(store_damage, putting_again_replaces_a_copy_that_nobody_knew_was_damaged)
{
    make_store();
    damage(SEGMENT, large);
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, large, 4, "large again"), STORE_DONE);
    cr_assert_eq(fixture_pin_run(&f, small, 4, "small again"), STORE_DONE);
    fixture_assert_sound(&f);
    cr_assert_eq(fixture_segment_bytes(&f), 4 * large.size);
    fixture_close(&f);
}

Test(store_damage, a_claim_that_lost_a_block_is_not_pinned)
{
    make_store();
    damage(SEGMENT, large);
    fixture_open(&f);
    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    cr_assert_eq(fixture_claim(&f, large, claim), STORE_DONE);
    cr_assert_not(fixture_reads(&f, large));
    cr_assert_eq(fixture_sync(&f, claim), STORE_FAILED);
    assert_contains(f.error.message, "was damaged");
    fixture_put(&f, large, claim);
    cr_assert_eq(fixture_pin(&f, claim, large, "whole again", false), STORE_DONE);
    store_claim_close(claim);
    fixture_assert_sound(&f);
    fixture_close(&f);
}

// As a bug or a flipped bit could, before the store took its checksum.
static void put_wrong(struct sample sample, size_t wrong_size)
{
    struct block *block = sample_block((struct sample){ sample.number + 50, wrong_size });
    block->cid = sample_cid(sample);
    cr_assert_eq(store_put(f.store, fixture_task(&f), block, NULL, AUDIENCE_PRIVATE, &f.error),
                 STORE_DONE);
    block_release(block);
}

Test(store_damage, a_correct_put_heals_a_wrong_block_of_any_size_at_any_stage)
{
    static const size_t sizes[] = { 200, 300, 8192, 20000 };
    uint64_t number = 0;
    fixture_open(&f);
    for (size_t pair = 0; pair < COUNT_OF(sizes) * COUNT_OF(sizes); pair++) {
        for (size_t turns = 0; turns < 8; turns++) {
            const struct sample right = { number += 100, sizes[pair % COUNT_OF(sizes)] };
            put_wrong(right, sizes[pair / COUNT_OF(sizes)]);
            for (size_t i = 0; i < turns; i++)
                virtual_runtime_step(f.runtime);
            cr_assert_eq(fixture_pin_run(&f, right, 1, ""), STORE_DONE);
            cr_assert(fixture_reads(&f, right));
        }
    }
    fixture_assert_sound(&f);
    fixture_close(&f);
}

Test(store_damage, only_the_claim_s_own_lost_blocks_keep_it_from_being_pinned)
{
    const struct sample lost = { 0, 2000 };
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, lost, 40, "lost"), STORE_DONE);
    for (uint64_t i = 0; i < 40; i++) {
        run_ok("truncate -s 0 " SEGMENT);
        struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
        for (uint64_t other = 0; other < 40; other++)
            fixture_put(&f, (struct sample){ 1000 + other, 16 }, claim);
        cr_assert_eq(fixture_sync(&f, claim), STORE_DONE);
        cr_assert_eq(fixture_claim(&f, (struct sample){ i, lost.size }, claim), STORE_DONE);
        cr_assert_not(fixture_reads(&f, (struct sample){ i, lost.size }));
        cr_assert_eq(fixture_sync(&f, claim), STORE_FAILED);
        store_claim_close(claim);
    }
    fixture_close(&f);
}

Test(store_damage, running_out_of_descriptors_is_not_damage)
{
    make_store();
    fixture_open(&f);
    fixture_settle(&f);
    const struct cid cid = sample_cid(large);
    struct block *block = NULL;
    struct store_op *op = NULL;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max });
    const enum store_result started =
        store_get(f.store, fixture_task(&f), &cid, AUDIENCE_OWNER, &block, &op);
    const enum store_result ended = fixture_await(&f, op);
    setrlimit(RLIMIT_NOFILE, &usual);
    cr_assert(started == STORE_STARTED && ended == STORE_FAILED);
    assert_contains(f.error.message, "Too many open files");
    cr_assert(fixture_reads(&f, large));
    fixture_close(&f);
}
