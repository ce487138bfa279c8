// The journal and the index each stand in for the other. Damage that ends the process is tried
// through the program, in tests/daemon/index_damage_test.c.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/state.h"

TestSuite(store_journal, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

#define JOURNAL "repo/store/journal"
#define INDEX "repo/store/index"

static struct fixture f = { .options.cache_bytes = GIB };
static const struct sample large = { 0, 5000 }, small = { 100, 200 }, removed = { 200, 3000 };

static void make_store(void)
{
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, removed, 4, "removed"), STORE_DONE);
    run_ok("cp " INDEX " old-index; cp " JOURNAL " old-journal");
    cr_assert_eq(fixture_pin_run(&f, large, 4, "large"), STORE_DONE);
    cr_assert_eq(fixture_unpin(&f, "removed"), STORE_DONE);
    cr_assert_eq(fixture_pin_run(&f, small, 4, "small"), STORE_DONE);
    fixture_close(&f);
}

static void open_and_check(void)
{
    struct pin pin;
    fixture_open(&f);
    cr_assert_eq(store_usage(f.store).pins, 2);
    cr_assert_eq(store_find_pin(f.store, fixture_task(&f), "removed", &pin), STORE_MISSING);
    cr_assert_eq(fixture_count_readable(&f, large, 4), 4);
    cr_assert_eq(fixture_count_readable(&f, small, 4), 4);
    fixture_assert_sound(&f);
}

static void check_and_check_after_a_rebuild(void)
{
    open_and_check();
    fixture_close(&f);
    run_ok("rm " INDEX);
    fixture_rebuild(&f);
    open_and_check();
    fixture_close(&f);
}

Test(store_journal, an_index_that_is_behind_catches_up)
{
    make_store();
    run_ok("cp old-index " INDEX);
    check_and_check_after_a_rebuild();
}

Test(store_journal, one_that_is_lost_outdated_or_torn_is_made_good_at_the_next_start)
{
    static const char *const mishaps[] = {
        "rm " JOURNAL,
        "cp old-journal " JOURNAL,
        "truncate -s -1 " JOURNAL,
        "printf xx | dd of=" JOURNAL " conv=notrunc",
        "head -c 300 old-journal >> " JOURNAL,
    };
    make_store();
    for (size_t i = 0; i < COUNT_OF(mishaps); i++) {
        run_ok("%s", mishaps[i]);
        check_and_check_after_a_rebuild();
    }
}

Test(store_journal, damage_within_it_fails_a_rebuild_and_is_found_and_mended_by_fsck)
{
    make_store();
    run_ok("printf xx | dd of=" JOURNAL " bs=1 seek=$(stat -c %%s old-journal) conv=notrunc");
    run_ok("cp -a repo/store saved");
    cr_assert_not(store_rebuild_index(&(struct store_paths){ "repo", "repo", false }, &f.error));
    assert_contains(f.error.message, "is missing or damaged too");
    run_ok("diff -r repo/store saved");
    fixture_open(&f);
    for (int repairs = 0; repairs <= 1; repairs++) {
        struct store_op *op = fixture_fsck(&f, repairs);
        cr_assert_eq(store_op_report(op)->faults, 1);
        store_op_drop(op);
    }
    fixture_close(&f);
    check_and_check_after_a_rebuild();
}

Test(store_journal, it_stays_in_proportion_to_the_index)
{
    make_store();
    fixture_open(&f);
    for (uint64_t round = 1; round <= 30; round++) {
        fixture_cache_run(&f, (struct sample){ round * 1000, 1000 }, 100);
        cr_assert_eq(fixture_gc(&f), STORE_DONE);
        cr_assert_leq(index_journal_bytes(f.store->index), MIB);
    }
    fixture_close(&f);
    check_and_check_after_a_rebuild();
}

Test(store_journal, a_read_only_store_is_read_whole_and_left_as_it_is)
{
    make_store();
    f.is_read_only = true;
    for (int is_behind = 0; is_behind <= 1; is_behind++) {
        if (is_behind)
            run_ok("cp old-index " INDEX);
        run_ok("rm -rf saved; cp -a repo/store saved");
        open_and_check();
        fixture_cache_run(&f, (struct sample){ 300, 4000 }, 4);
        cr_assert_eq(fixture_pin_run(&f, large, 4, "again"), STORE_FAILED);
        assert_contains(f.error.message, "is read-only");
        cr_assert_eq(fixture_unpin(&f, "small"), STORE_FAILED);
        cr_assert_eq(fixture_gc(&f), STORE_FAILED);
        fixture_close(&f);
        run_ok("diff -r repo/store saved");
    }
}

static int fail_journal(struct fault_hooks *hooks, enum disk_call call, uint64_t at,
                        uint64_t length)
{
    (void)hooks, (void)at, (void)length;
    return call == DISK_WRITE_JOURNAL ? EIO : 0;
}

Test(store_journal, a_frame_is_applied_only_once_it_is_known_to_be_on_the_disk)
{
    struct disk disk = { .hooks = &(struct fault_hooks){ fail_journal } };
    const struct damage_report damage = { (char *)"damaged", "damaged\n" };
    const struct index_options options = { INDEX_WRITABLE, INDEX, JOURNAL, &disk, &damage };
    make_store();
    struct index *index = index_open(&options, &f.error);
    cr_assert_not_null(index, "with nothing to apply, a start syncs nothing");
    index_close(index);
    run_ok("cp old-index " INDEX);
    cr_assert_null(index_open(&options, &f.error));
    run_ok("cmp old-index " INDEX);
}
