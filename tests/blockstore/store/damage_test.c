// Flipped bits and lost files: never a wrong byte out, and fsck names and repairs what it can.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/format.h"
#include "runtime/base/file.h"

#include <sys/resource.h>

TestSuite(store_damage, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

#define SEGMENT "repo/store/segments/00000000"
#define INDEX "repo/store/index"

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

// Wherever the file has these bytes: the index may keep old copies of a page.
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

// Flips a bit `offset` bytes from the start of the sample's record in the cache. LMDB puts the key,
// which is the lru_key, just before it.
static void damage_cache_record(struct sample sample, ptrdiff_t offset)
{
    const struct cid cid = sample_cid(sample);
    struct cache_record record = { .size = (uint32_t)sample.size };
    const struct view multihash = cid_multihash(&cid);
    memcpy(record.multihash, multihash.data, multihash.length);
    struct buffer file = { 0 };
    cr_assert(file_load(INDEX, MIB, &file));
    size_t count = 0;
    for (size_t at = 0; at + sizeof record < file.length; at++) {
        if (memcmp(file.data + at, &record, sizeof record.size + multihash.length) == 0) {
            (file.data + at)[offset] ^= 4;
            count++;
        }
    }
    cr_assert_gt(count, 0);
    cr_assert(file_replace(INDEX, buffer_view(&file)));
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
    damage(INDEX, small);
    fixture_open(&f);
    cr_assert_eq(fixture_count_readable(&f, large, 4), 3);
    cr_assert_eq(fixture_count_readable(&f, small, 4), 3);
    cr_assert_not(fixture_has(&f, large) || fixture_has(&f, small));
    cr_assert_eq(store_usage(f.store).damaged_blocks, 2);

    f.options.cache_bytes = 0; // the pins still hold them, so they are not cache
    fixture_reopen(&f);
    fixture_put(&f, large, NULL);
    fixture_put(&f, small, NULL);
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
    damage(INDEX, small);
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
    struct store_claim *claim = store_claim_open(f.store);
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

static void damage_entry(struct sample sample)
{
    struct block *block = sample_block(sample);
    const uint64_t checksum = checksum_of(cid_multihash(&block->cid), block->data);
    block_release(block);
    flip_bit_in(INDEX, view_of(&checksum, sizeof checksum));
}

Test(store_damage, removing_one_pin_of_a_damaged_entry_leaves_the_other_s_hold)
{
    make_store();
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, large, 4, "twin"), STORE_DONE);
    fixture_close(&f);
    damage_entry(large);
    fixture_open(&f);
    cr_assert_eq(fixture_unpin(&f, "twin"), STORE_DONE);
    fixture_put(&f, large, NULL);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(fixture_count_readable(&f, large, 4), 4);
    fixture_close(&f);
}

Test(store_damage, one_repair_corrects_the_totals_while_it_commits_other_mends)
{
    const struct sample first = { 0, 2000 };
    fixture_open(&f);
    fixture_cache_run(&f, first, 2000);
    fixture_close(&f);
    damage_entry(first);
    run_ok("rm " SEGMENT);
    fixture_open(&f);
    store_op_drop(fixture_fsck(&f, true));
    cr_assert_eq(store_usage(f.store).cached_bytes, 0);
    fixture_close(&f);
}

static void assert_repair_mends_the_cache(ptrdiff_t damaged_offset)
{
    fixture_open(&f);
    fixture_cache_run(&f, large, 4);
    fixture_close(&f);
    damage_cache_record((struct sample){ large.number + 3, large.size }, damaged_offset);
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, small, 4, "small"), STORE_DONE);
    cr_assert_eq(fixture_unpin(&f, "small"), STORE_DONE, "%s", f.error.message);
    struct store_op *op = fixture_fsck(&f, true);
    cr_assert_gt(store_op_report(op)->faults, 0);
    store_op_drop(op);
    fixture_assert_sound(&f);
    cr_assert_eq(fixture_count_readable(&f, large, 4), 4);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(store_usage(f.store).cached_bytes, 0);
    cr_assert_eq(fixture_segment_bytes(&f), 0);
    fixture_close(&f);
}

Test(store_damage, repair_mends_a_cache_record_that_names_another_block)
{
    assert_repair_mends_the_cache(offsetof(struct cache_record, multihash) + 9);
}

Test(store_damage, repair_mends_a_cache_record_with_a_stamp_in_the_future)
{
    assert_repair_mends_the_cache(-(ptrdiff_t)sizeof(uint64_t));
}

Test(store_damage, a_damaged_index_entry_is_rebuilt_with_its_holds)
{
    make_store();
    damage_entry(large);
    fixture_open(&f);
    cr_assert_not(fixture_reads(&f, large));
    fixture_settle(&f);
    assert_fsck_names(true, "large", "index entry is damaged");
    fixture_put(&f, large, NULL);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(fixture_count_readable(&f, large, 4), 4);
    fixture_assert_sound(&f);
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
    const enum store_result started = store_get(f.store, fixture_task(&f), &cid, &block, &op);
    const enum store_result ended = fixture_await(&f, op);
    setrlimit(RLIMIT_NOFILE, &usual);
    cr_assert(started == STORE_STARTED && ended == STORE_FAILED);
    assert_contains(f.error.message, "Too many open files");
    cr_assert(fixture_reads(&f, large));
    fixture_close(&f);
}
