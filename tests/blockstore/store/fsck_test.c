// What fsck says of an index whose records are well stored but wrong.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/directory.h"

#include <sys/resource.h>

TestSuite(store_fsck, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static struct fixture f = { .options.cache_bytes = GIB };
static const struct sample pinned = { 0, 8192 };
static const struct sample cached = { 100, 200 };
static const struct store_paths paths = { "repo", "repo", false };
static struct store_files files;
static struct index *edited;

static void make_store(void)
{
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, pinned, 2, "name"), STORE_DONE);
    fixture_put(&f, cached, NULL);
}

static struct txn *begin_editing(void)
{
    make_store();
    fixture_close(&f);
    store_files_init(&files, &paths);
    edited = store_files_open_index(&files, &paths, &f.error);
    cr_assert_not_null(edited, "%s", f.error.message);
    return index_begin(edited);
}

static void end_editing(struct txn *txn)
{
    cr_assert(txn_commit(txn, &f.error), "%s", f.error.message);
    index_close(edited);
    store_files_fini(&files);
    fixture_open(&f);
}

static void truncate_first_record(enum index_table table)
{
    struct txn *txn = begin_editing();
    struct index_key key = { 0 };
    struct view value;
    cr_assert(txn_next(txn, table, &key, &value));
    txn_put(txn, table, key, view_of_string("x"));
    end_editing(txn);
}

static void clear_table(enum index_table table)
{
    struct txn *txn = begin_editing();
    struct view value;
    for (struct index_key key = { 0 }; txn_next(txn, table, &key, &value);)
        txn_delete(txn, table, key);
    end_editing(txn);
}

// Returns the lasting faults.
static uint64_t assert_faults(bool repair, uint64_t count, const char *detail)
{
    struct store_op *op = fixture_fsck(&f, repair);
    const struct store_report *report = store_op_report(op);
    const char *details = sandbox_printf("%.*s", VIEW_PRINTF(buffer_view(&report->details)));
    const uint64_t lasting_faults = report->lasting_faults;
    cr_assert_eq(report->faults, count, "%s", details);
    assert_contains(details, detail);
    store_op_drop(op);
    return lasting_faults;
}

Test(store_fsck, blocks_outside_the_segments_in_use_are_lasting_faults)
{
    clear_table(INDEX_SEGMENTS);
    cr_assert_eq(assert_faults(true, 2, "outside the segments in use"), 2);
    cr_assert_eq(fixture_count_readable(&f, pinned, 2), 2);
    fixture_close(&f);
}

Test(store_fsck, a_block_that_nothing_lists_is_a_lasting_fault)
{
    clear_table(INDEX_CACHE);
    cr_assert_eq(assert_faults(true, 1, "neither held nor in the cache"), 1);
    fixture_close(&f);
}

Test(store_fsck, repair_drops_a_damaged_inline_block)
{
    truncate_first_record(INDEX_INLINE);
    cr_assert_eq(assert_faults(true, 1, "it does not match its hash"), 0);
    cr_assert_not(fixture_has(&f, cached));
    fixture_assert_sound(&f);
    fixture_close(&f);
}

Test(store_fsck, an_unreadable_pin_outlasts_a_repair_and_keeps_its_blocks)
{
    truncate_first_record(INDEX_PINS);
    store_op_drop(fixture_fsck(&f, true));
    assert_faults(false, 1, "the record of a pin is damaged");
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(fixture_count_readable(&f, pinned, 2), 2);
    fixture_close(&f);
}

Test(store_fsck, a_name_that_does_not_lead_to_its_pin_outlasts_a_repair)
{
    clear_table(INDEX_NAMES);
    store_op_drop(fixture_fsck(&f, true));
    assert_faults(false, 1, "its name does not lead to it");
    fixture_close(&f);
}

Test(store_fsck, a_block_with_a_good_checksum_is_still_hashed)
{
    const struct cid other = sample_cid((struct sample){ 50, pinned.size });
    struct block *block = sample_block(pinned);
    block->cid = other;
    fixture_open(&f);
    cr_assert_eq(store_put(f.store, fixture_task(&f), block, NULL, AUDIENCE_PRIVATE, &f.error),
                 STORE_DONE);
    block_release(block);
    assert_faults(true, 1, "it does not match its hash");
    cr_assert_eq(store_usage(f.store).blocks, 0);
    fixture_close(&f);
}

Test(store_fsck, a_segment_that_cannot_be_opened_fails_the_repair_and_loses_nothing)
{
    make_store();
    fixture_settle(&f);
    struct store_op *op = NULL;
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    cr_assert_eq(
        store_fsck(f.store, fixture_task(&f), &(struct fsck_options){ .repairs = true }, &op),
        STORE_STARTED);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max });
    const enum store_result result = fixture_await(&f, op);
    setrlimit(RLIMIT_NOFILE, &usual);
    cr_assert_eq(result, STORE_FAILED);
    assert_contains(f.error.message, "Too many open files");
    cr_assert_eq(fixture_count_readable(&f, pinned, 2), 2);
    fixture_close(&f);
}
