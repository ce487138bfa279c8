#include "tests/blockstore/store/fixture.h"

#include "runtime/async/loop.h"
#include "tests/support/random.h"
#include "tests/support/virtual_runtime.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <uv.h>

static void do_nothing(struct task *task)
{
    (void)task;
}

void fixture_open(struct fixture *fixture)
{
    if (fixture->directory == NULL)
        fixture->directory = "repo";
    mkdir(fixture->directory, 0700);
    fixture->runtime = fixture->uses_threads ? loop_new(&fixture->error) : virtual_runtime_new();
    task_init(&fixture->task, fixture->runtime, do_nothing);
    fixture->store = store_open(
        fixture->runtime,
        &(struct store_paths){ fixture->directory, fixture->directory, fixture->is_read_only },
        &fixture->options, &fixture->error);
    cr_assert_not_null(fixture->store, "%s", fixture->error.message);
}

void fixture_close(struct fixture *fixture)
{
    task_cancel(&fixture->task);
    store_close(fixture->store);
    fixture_settle(fixture);
    if (fixture->uses_threads)
        loop_free(fixture->runtime);
    else
        virtual_runtime_free(fixture->runtime);
}

void fixture_reopen(struct fixture *fixture)
{
    fixture_close(fixture);
    fixture_open(fixture);
}

void fixture_rebuild(struct fixture *fixture)
{
    const struct store_paths paths = { fixture->directory, fixture->directory, false };
    cr_assert(store_rebuild_index(&paths, &fixture->error), "%s", fixture->error.message);
}

void fixture_turn(struct fixture *fixture)
{
    if (fixture->uses_threads ? !uv_loop_alive(loop_handle(fixture->runtime))
                              : !virtual_runtime_step(fixture->runtime))
        cr_assert_fail("the store hangs");
    if (fixture->uses_threads)
        uv_run(loop_handle(fixture->runtime), UV_RUN_ONCE);
}

void fixture_settle(struct fixture *fixture)
{
    cr_assert(runtime_run(fixture->runtime, &fixture->error));
}

struct task *fixture_task(struct fixture *fixture)
{
    fixture->task.budget = TASK_BUDGET;
    return &fixture->task;
}

static enum store_result run_to_end(struct fixture *fixture, const struct store_op *op)
{
    while (store_op_poll(op, &fixture->error) == STORE_STARTED)
        fixture_turn(fixture);
    return store_op_poll(op, &fixture->error);
}

enum store_result fixture_await(struct fixture *fixture, struct store_op *op)
{
    const enum store_result result = run_to_end(fixture, op);
    store_op_drop(op);
    return result;
}

// A random page, repeated with a shift, is much cheaper to make than random bytes throughout.
static struct blob *sample_data(struct sample sample)
{
    enum { PERIOD = 509 };
    struct blob *data = blob_new(sample.size);
    struct random random = { sample.number };
    size_t filled = sample.size < PERIOD ? sample.size : PERIOD;
    random_fill(&random, data->data, filled);
    for (; filled < sample.size; filled *= 2)
        memcpy(data->data + filled, data->data,
               filled < sample.size - filled ? filled : sample.size - filled);
    return data;
}

struct block *sample_block(struct sample sample)
{
    struct blob *data = sample_data(sample);
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, blob_view(data));
    struct block *block = block_new(&cid, blob_view(data), data);
    blob_release(data);
    return block;
}

struct cid sample_cid(struct sample sample)
{
    struct block *block = sample_block(sample);
    const struct cid cid = block->cid;
    block_release(block);
    return cid;
}

enum store_result fixture_put(struct fixture *fixture, struct sample sample,
                              struct store_claim *claim_or_null)
{
    struct block *block = sample_block(sample);
    enum store_result result;
    FIXTURE_CALL(fixture, result,
                 store_put(fixture->store, fixture_task(fixture), block, claim_or_null,
                           AUDIENCE_PRIVATE, &fixture->error));
    block_release(block);
    return result;
}

enum store_result fixture_claim(struct fixture *fixture, struct sample sample,
                                struct store_claim *claim)
{
    const struct cid cid = sample_cid(sample);
    struct store_entry entry;
    enum store_result result;
    FIXTURE_CALL(fixture, result,
                 store_claim_add(claim, fixture_task(fixture), &cid, AUDIENCE_OWNER, &entry));
    return result;
}

bool fixture_has(struct fixture *fixture, struct sample sample)
{
    const struct cid cid = sample_cid(sample);
    struct store_entry entry;
    const bool has = store_stat(fixture->store, fixture_task(fixture), &cid, AUDIENCE_OWNER,
                                &entry) == STORE_DONE;
    if (has && entry.size != sample.size)
        cr_assert_fail("a block of %zu bytes is said to have %u", sample.size, entry.size);
    return has;
}

bool fixture_reads(struct fixture *fixture, struct sample sample)
{
    struct block *expected = sample_block(sample);
    struct block *block = NULL;
    struct store_op *op = NULL;
    enum store_result result = store_get(fixture->store, fixture_task(fixture), &expected->cid,
                                         AUDIENCE_OWNER, &block, &op);
    if (result == STORE_STARTED) {
        result = run_to_end(fixture, op);
        block = store_op_take_block(op);
        store_op_drop(op);
    }
    if (result != STORE_MISSING &&
        (result != STORE_DONE || !view_equal(block->data, expected->data)))
        cr_assert_fail("block %lu was read wrongly", sample.number);
    block_release(block);
    block_release(expected);
    return result == STORE_DONE;
}

enum store_result fixture_sync(struct fixture *fixture, struct store_claim *claim)
{
    struct store_op *op = NULL;
    enum store_result result;
    FIXTURE_CALL(fixture, result, store_sync(claim, fixture_task(fixture), &op));
    return fixture_await(fixture, op);
}

static struct pin pin_named(const char *name)
{
    struct pin pin = { 0 };
    snprintf(pin.name, sizeof pin.name, "%s", name);
    return pin;
}

enum store_result fixture_pin(struct fixture *fixture, struct store_claim *claim,
                              struct sample root, const char *name, bool replace)
{
    struct pin pin = pin_named(name);
    pin.root = sample_cid(root);
    struct store_op *op = NULL;
    enum store_result result;
    FIXTURE_CALL(fixture, result, store_pin(claim, fixture_task(fixture), &pin, replace, &op));
    return fixture_await(fixture, op);
}

enum store_result fixture_unpin(struct fixture *fixture, const char *name)
{
    const struct pin pin = pin_named(name);
    struct store_op *op = NULL;
    enum store_result result;
    FIXTURE_CALL(fixture, result, store_unpin(fixture->store, fixture_task(fixture), &pin, &op));
    return result == STORE_STARTED ? fixture_await(fixture, op) : result;
}

enum store_result fixture_gc(struct fixture *fixture)
{
    struct store_op *op = NULL;
    enum store_result result;
    FIXTURE_CALL(fixture, result, store_gc(fixture->store, fixture_task(fixture), &op));
    return fixture_await(fixture, op);
}

void fixture_cache_run(struct fixture *fixture, struct sample first, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fixture_put(fixture, (struct sample){ first.number + i, first.size }, NULL);
}

enum store_result fixture_pin_run(struct fixture *fixture, struct sample first, size_t count,
                                  const char *name)
{
    struct store_claim *claim = store_claim_open(fixture->store, AUDIENCE_PRIVATE);
    enum store_result result = STORE_DONE;
    for (size_t i = 0; i < count && result == STORE_DONE; i++)
        result = fixture_put(fixture, (struct sample){ first.number + i, first.size }, claim);
    if (result == STORE_DONE)
        result = fixture_pin(fixture, claim, first, name, false);
    store_claim_close(claim);
    return result;
}

size_t fixture_count_readable(struct fixture *fixture, struct sample first, size_t count)
{
    size_t readable = 0;
    for (size_t i = 0; i < count; i++)
        readable += fixture_reads(fixture, (struct sample){ first.number + i, first.size });
    return readable;
}

struct store_op *fixture_fsck(struct fixture *fixture, bool repair)
{
    struct store_op *op = NULL;
    enum store_result result;
    FIXTURE_CALL(fixture, result,
                 store_fsck(fixture->store, fixture_task(fixture),
                            &(struct fsck_options){ .repairs = repair }, &op));
    cr_assert_eq(run_to_end(fixture, op), STORE_DONE, "%s", fixture->error.message);
    return op;
}

void fixture_assert_sound(struct fixture *fixture)
{
    fixture_settle(fixture); // or the totals would not be compared
    struct store_op *op = fixture_fsck(fixture, false);
    const struct store_report *report = store_op_report(op);
    cr_assert_eq(report->faults, 0, "%.*s", VIEW_PRINTF(buffer_view(&report->details)));
    store_op_drop(op);
}

uint64_t fixture_segment_bytes(const struct fixture *fixture)
{
    char *path = memory_printf("%s/store/segments", fixture->directory);
    DIR *directory = opendir(path);
    free(path);
    uint64_t bytes = 0;
    struct stat file;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;) {
        if (fstatat(dirfd(directory), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode))
            bytes += (uint64_t)file.st_blocks * 512;
    }
    closedir(directory);
    return bytes;
}
