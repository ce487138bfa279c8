// Blocks, claims, pins and records, when nothing goes wrong.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/disk.h"
#include "tests/support/virtual_runtime.h"

#include <stdlib.h>
#include <unistd.h>

TestSuite(store, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static struct fixture f = { .options.cache_bytes = GIB };

Test(store, blocks_of_every_size_read_back_at_every_stage)
{
    static const size_t sizes[] = { 0, 1, 1024, 1025, 4096, 4097, 262158, BLOCK_MAX_BYTES };
    fixture_open(&f);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const struct sample sample = { i, sizes[i] };
        cr_assert_not(fixture_has(&f, sample));
        cr_assert_eq(fixture_put(&f, sample, NULL), STORE_DONE);
        do
            cr_assert(fixture_has(&f, sample) && fixture_reads(&f, sample));
        while (virtual_runtime_step(f.runtime));
    }
    fixture_reopen(&f);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        cr_assert(fixture_reads(&f, (struct sample){ i, sizes[i] }));
    cr_assert_eq(store_usage(f.store).blocks, COUNT_OF(sizes));
    fixture_assert_sound(&f);
    fixture_close(&f);
}

Test(store, a_block_bears_the_cid_asked_for)
{
    const struct view leaf = view_of("\x0a\x02\x08\x01", 4);
    const struct cid version_0 = cid_of_sha2_256(0, CODEC_DAG_PB, leaf);
    const struct cid raw = cid_with_codec(&version_0, CODEC_RAW);
    fixture_open(&f);
    struct block *block = block_new(&version_0, leaf, NULL);
    cr_assert_eq(store_put(f.store, fixture_task(&f), block, NULL, AUDIENCE_PRIVATE, &f.error),
                 STORE_DONE);
    for (int is_committed = 0; is_committed <= 1; is_committed++) {
        block_release(block);
        struct store_entry entry;
        cr_assert_eq(store_stat(f.store, fixture_task(&f), &raw, AUDIENCE_OWNER, &entry),
                     STORE_DONE);
        cr_assert(entry.is_dag_pb_leaf);
        cr_assert_eq(store_get(f.store, fixture_task(&f), &raw, AUDIENCE_OWNER, &block, NULL),
                     STORE_DONE);
        cr_assert(cid_equal(&block->cid, &raw));
        fixture_settle(&f);
    }
    block_release(block);
    fixture_close(&f);
}

Test(store, a_stream_crosses_segments_on_real_threads)
{
    const struct sample first = { 0, MIB + 14 };
    f.uses_threads = true;
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, first, 140, "big"), STORE_DONE);
    fixture_reopen(&f);
    cr_assert_eq(fixture_count_readable(&f, first, 140), 140);
    cr_assert_eq(fixture_unpin(&f, "big"), STORE_DONE);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_str_eq(run_ok("ls repo/store/segments"), "00000002");
    cr_assert_leq(fixture_segment_bytes(&f), 8 * KIB);
    fixture_close(&f);
}

Test(store, unpinning_a_root_s_name_spares_the_pin_that_has_just_replaced_it)
{
    const struct sample old = { 1, 100 }, new = { 2, 100 };
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, old, 1, "site"), STORE_DONE);
    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    fixture_put(&f, new, claim);
    const struct pin old_pin = { .root = sample_cid(old), .name = "site" };
    const struct pin new_pin = { .root = sample_cid(new), .name = "site" };
    struct store_op *replacing = NULL, *removing = NULL;
    cr_assert_eq(store_pin(claim, fixture_task(&f), &new_pin, true, &replacing), STORE_STARTED);
    cr_assert_eq(store_unpin(f.store, fixture_task(&f), &old_pin, &removing), STORE_STARTED);
    cr_assert_eq(fixture_await(&f, replacing), STORE_DONE);
    cr_assert_eq(fixture_await(&f, removing), STORE_MISSING);
    store_claim_close(claim);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert(fixture_reads(&f, new));
    fixture_close(&f);
}

Test(store, a_claim_counts_each_block_once)
{
    fixture_open(&f);
    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    fixture_put(&f, (struct sample){ 1, 5000 }, NULL);
    for (int round = 0; round < 2; round++) {
        cr_assert_eq(fixture_claim(&f, (struct sample){ 1, 5000 }, claim), STORE_DONE);
        cr_assert_eq(fixture_claim(&f, (struct sample){ 9, 5000 }, claim), STORE_MISSING);
        fixture_put(&f, (struct sample){ 2, 100 }, claim);
        fixture_put(&f, (struct sample){ 2, 100 }, claim);
        cr_assert_eq(store_claim_bytes(claim), 5100);
        cr_assert_eq(fixture_sync(&f, claim), STORE_DONE);
    }
    cr_assert_eq(store_usage(f.store).claimed_bytes, 5100);
    store_claim_close(claim);
    fixture_settle(&f);
    cr_assert_eq(store_usage(f.store).claimed_bytes, 0);
    cr_assert_eq(store_usage(f.store).cached_bytes, 5100);
    fixture_close(&f);
}

Test(store, a_pinned_claim_takes_nothing_more)
{
    const struct sample root = { 1, 100 };
    fixture_open(&f);
    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    fixture_put(&f, root, claim);
    cr_assert_eq(fixture_pin(&f, claim, root, "first", false), STORE_DONE);
    cr_assert_eq(fixture_pin(&f, claim, root, "second", false), STORE_FAILED);
    cr_assert_eq(fixture_put(&f, (struct sample){ 2, 100 }, claim), STORE_FAILED);
    store_claim_close(claim);
    fixture_assert_sound(&f);
    fixture_close(&f);
}

static enum store_result pin_one(struct sample root, const char *name, bool replace)
{
    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    fixture_put(&f, root, claim);
    const enum store_result result = fixture_pin(&f, claim, root, name, replace);
    store_claim_close(claim);
    return result;
}

static size_t count_pins(const struct cid *root)
{
    struct store_cursor cursor = { 0 };
    struct pin pin;
    size_t count = 0;
    while (store_next_pin(f.store, fixture_task(&f), root, AUDIENCE_OWNER, &cursor, &pin) ==
           STORE_DONE)
        count++;
    return count;
}

Test(store, a_name_moves_only_when_told_to)
{
    const struct sample old = { 1, 3000 };
    const struct sample new = { 2, 4000 };
    fixture_open(&f);
    cr_assert_eq(pin_one(old, "site", false), STORE_DONE);
    cr_assert_eq(pin_one(old, "site", false), STORE_DONE);
    cr_assert_eq(pin_one(new, "site", false), STORE_FAILED);
    cr_assert_eq(f.error.status, STATUS_USAGE);
    cr_assert_eq(pin_one(new, "site", true), STORE_DONE);

    struct pin pin;
    const struct cid root = sample_cid(new);
    cr_assert_eq(store_find_pin(f.store, fixture_task(&f), "site", &pin), STORE_DONE);
    cr_assert(cid_equal(&pin.root, &root) && pin.blocks == 1 && pin.bytes == new.size);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert(fixture_has(&f, new) && !fixture_has(&f, old));
    cr_assert_eq(store_usage(f.store).pins, 1);
    fixture_close(&f);
}

Test(store, pins_of_one_root_are_independent)
{
    const struct sample shared = { 1, 3000 };
    const struct pin unnamed = { .root = sample_cid(shared) };
    fixture_open(&f);
    cr_assert_eq(pin_one(shared, "", false), STORE_DONE);
    cr_assert_eq(pin_one(shared, "a", false), STORE_DONE);
    cr_assert_eq(pin_one(shared, "ab", false), STORE_DONE);
    cr_assert_eq(pin_one((struct sample){ 2, 10 }, "", false), STORE_DONE);
    cr_assert_eq(count_pins(&unnamed.root), 3);
    cr_assert_eq(count_pins(NULL), 4);

    struct store_op *op = NULL;
    cr_assert_eq(store_unpin(f.store, fixture_task(&f), &unnamed, &op), STORE_STARTED);
    cr_assert_eq(fixture_await(&f, op), STORE_DONE);
    cr_assert_eq(fixture_unpin(&f, "a"), STORE_DONE);
    cr_assert_eq(fixture_unpin(&f, "a"), STORE_MISSING);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(count_pins(&unnamed.root), 1);
    cr_assert(fixture_reads(&f, shared));
    fixture_close(&f);
}

Test(store, a_root_is_the_same_in_both_cid_versions)
{
    struct pin pin = { .root = cid_of_sha2_256(0, CODEC_DAG_PB, view_of("", 0)) };
    const struct cid version_1 = cid_with_codec(&pin.root, CODEC_DAG_PB);
    fixture_open(&f);
    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    struct store_op *op = NULL;
    cr_assert_eq(store_pin(claim, fixture_task(&f), &pin, false, &op), STORE_STARTED);
    cr_assert_eq(fixture_await(&f, op), STORE_DONE);
    store_claim_close(claim);
    struct store_cursor cursor = { 0 };
    cr_assert_eq(
        store_next_pin(f.store, fixture_task(&f), &version_1, AUDIENCE_OWNER, &cursor, &pin),
        STORE_DONE);
    cr_assert_eq(pin.root.version, 0);
    fixture_close(&f);
}

Test(store, the_block_listing_tells_pinned_from_claimed_and_cached)
{
    fixture_open(&f);
    fixture_pin_run(&f, (struct sample){ 0, 100 }, 3, "pinned");
    fixture_cache_run(&f, (struct sample){ 10, 100 }, 2);
    struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
    fixture_put(&f, (struct sample){ 0, 100 }, claim);
    fixture_put(&f, (struct sample){ 20, 100 }, claim);
    fixture_sync(&f, claim);

    struct store_cursor cursor = { 0 };
    struct cid cid;
    bool is_pinned = false;
    size_t counts[2] = { 0 };
    while (store_next_block(f.store, fixture_task(&f), AUDIENCE_OWNER, &cursor, &cid, &is_pinned) ==
           STORE_DONE)
        counts[is_pinned]++;
    cr_assert(counts[true] == 3 && counts[false] == 3);
    const struct store_usage usage = store_usage(f.store);
    cr_assert(usage.pinned_bytes == 300 && usage.claimed_bytes == 100 && usage.cached_bytes == 200);
    store_claim_close(claim);
    fixture_close(&f);
}

static void set_record(enum store_table table, const char *key, const char *value)
{
    cr_assert_eq(store_set_record(f.store, fixture_task(&f), table, view_of_string(key),
                                  view_of_string(value), NULL),
                 STORE_DONE);
}

Test(store, records_are_listed_in_order_by_table)
{
    fixture_open(&f);
    set_record(STORE_TABLE_PEERS, "a", "peer");
    set_record(STORE_TABLE_JOBS, "c", "old");
    set_record(STORE_TABLE_JOBS, "c", "3");
    set_record(STORE_TABLE_JOBS, "b", "2");
    set_record(STORE_TABLE_JOBS, "a", "1");
    set_record(STORE_TABLE_JOBS, "b", "");
    fixture_reopen(&f);

    struct store_cursor cursor = { 0 };
    struct buffer value = { 0 };
    struct buffer all = { 0 };
    while (store_next_record(f.store, fixture_task(&f), STORE_TABLE_JOBS, &cursor, &value) ==
           STORE_DONE)
        buffer_printf(&all, "%.*s=%s ", (int)cursor.length, cursor.key, buffer_string(&value));
    cr_assert_str_eq(buffer_string(&all), "a=1 c=3 ");
    buffer_fini(&value);
    buffer_fini(&all);
    fixture_close(&f);
}

static size_t commits;

static int count_commits(struct fault_hooks *hooks, enum disk_call call, uint64_t at,
                         uint64_t length)
{
    (void)hooks, (void)at, (void)length;
    commits += call == DISK_COMMIT_INDEX;
    return 0;
}

Test(store, commits_are_grouped)
{
    f.options.hooks = &(struct fault_hooks){ count_commits };
    fixture_open(&f);
    fixture_reopen(&f);
    cr_assert_eq(commits, 0);
    cr_assert_eq(fixture_pin_run(&f, (struct sample){ 0, 262144 }, 40, "file"), STORE_DONE);
    fixture_reopen(&f);
    cr_assert_eq(commits, 1);
    for (uint64_t i = 0; i < 20000; i++) {
        fixture_put(&f, (struct sample){ i, 50 }, NULL);
        if (i % 10 == 0)
            virtual_runtime_advance(f.runtime, 1);
    }
    fixture_close(&f);
    cr_assert_leq(commits, 30);
}

Test(store, a_large_index_outgrows_its_first_map)
{
    const struct sample first = { 0, 1024 };
    f.uses_threads = true;
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, first, 100000, "many"), STORE_DONE, "%s", f.error.message);
    cr_assert_gt(store_usage(f.store).disk_bytes, 130 * MIB);
    cr_assert_eq(fixture_count_readable(&f, first, 50000), 50000);
    fixture_close(&f);
}

struct producer {
    struct task task;
    uint64_t stored;
};

static void produce(struct task *task)
{
    struct producer *producer = CONTAINER_OF(task, struct producer, task);
    for (enum store_result result = STORE_DONE; result == STORE_DONE && producer->stored < 100;) {
        struct block *block = sample_block((struct sample){ producer->stored, 262144 });
        result = store_put(f.store, task, block, NULL, AUDIENCE_PRIVATE, &f.error);
        producer->stored += result == STORE_DONE;
        block_release(block);
    }
}

Test(store, a_full_batch_holds_a_task_back_and_wakes_it_unless_cancelled)
{
    fixture_open(&f);
    struct producer patient = { 0 };
    struct producer *cancelled = NEW(struct producer);
    task_init(&patient.task, f.runtime, produce);
    task_init(&cancelled->task, f.runtime, produce);
    task_wake(&patient.task);
    task_wake(&cancelled->task);
    fixture_turn(&f);
    cr_assert(patient.stored > 0 && patient.stored <= 48 && cancelled->stored == 0);
    task_cancel(&cancelled->task);
    free(cancelled);
    fixture_settle(&f);
    cr_assert_eq(patient.stored, 100);
    fixture_close(&f);
}

Test(store, ops_may_be_dropped_at_any_step)
{
    for (uint64_t turns = 0; turns < 12; turns++) {
        fixture_open(&f);
        fixture_cache_run(&f, (struct sample){ 100 * turns, 3000 }, 20);
        struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PRIVATE);
        struct store_op *ops[3];
        fixture_put(&f, (struct sample){ turns, 9000 }, claim);
        cr_assert_eq(store_sync(claim, fixture_task(&f), &ops[0]), STORE_STARTED);
        cr_assert_eq(store_fsck(f.store, fixture_task(&f),
                                &(struct fsck_options){ .repairs = true }, &ops[1]),
                     STORE_STARTED);
        cr_assert_eq(store_gc(f.store, fixture_task(&f), &ops[2]), STORE_STARTED);
        for (uint64_t i = 0; i < turns; i++)
            virtual_runtime_step(f.runtime);
        for (size_t i = 0; i < COUNT_OF(ops); i++)
            store_op_drop(ops[i]);
        store_claim_close(claim);
        fixture_close(&f);
    }
}

static void assert_refused(const char *message)
{
    struct runtime *runtime = virtual_runtime_new();
    cr_assert_null(
        store_open(runtime, &(struct store_paths){ "repo", "repo", false }, &f.options, &f.error));
    cr_assert_eq(f.error.status, STATUS_STORAGE);
    assert_contains(f.error.message, message);
    virtual_runtime_free(runtime);
}

Test(store, a_newer_format_is_refused_and_left_alone)
{
    fixture_open(&f);
    fixture_pin_run(&f, (struct sample){ 0, 5000 }, 2, "kept");
    fixture_close(&f);
    run_ok("cp -a repo saved; echo 3 > repo/store/format");
    assert_refused("format 3, from a newer blockfetch");
    run_ok("echo what > repo/store/format");
    assert_refused("does not hold a format version");
    run_ok("echo 2 > repo/store/format; diff -r repo saved");
}

Test(store, a_creation_that_was_cut_short_is_done_again)
{
    run_ok("mkdir -p repo/store.new; echo torn > repo/store.new/index");
    fixture_open(&f);
    fixture_close(&f);
    cr_assert_str_eq(run_ok("ls repo"), "store");
}
