#include "daemon/core/block_writer.h"

#include "runtime/async/owned_job.h"

#include <stdlib.h>

enum {
    SLICE_BYTES = 256 << 10, // checked by one job
    MAX_BATCHES = 2,         // a "put" leaves one at most, unless the next request cuts it short
};

struct batch {
    struct link link;
    struct task *task;
    struct blob *bytes;
    struct view records; // those not yet stored
    struct list checks;
    bool has_failed;
    struct error error;
};

struct slice {
    struct owned_job job;
    struct blob *bytes; // holds `records`
    struct view records;
    bool is_valid;
    struct error error;
};

static void check_slice(struct pool_job *job)
{
    struct slice *slice = CONTAINER_OF(job, struct slice, job.pool);
    for (struct view records = slice->records; slice->is_valid && records.length > 0;) {
        struct cid cid;
        struct view data;
        slice->is_valid = wire_take_block(&records, &cid, &data, &slice->error) &&
                          block_verify(&cid, data, &slice->error);
    }
}

static void on_checked(struct pool_job *job)
{
    struct slice *slice = CONTAINER_OF(job, struct slice, job.pool);
    struct batch *batch = owned_job_end(&slice->job);
    if (batch != NULL && !batch->has_failed && !slice->is_valid) {
        batch->has_failed = true;
        batch->error = slice->error;
    }
    if (batch != NULL && batch->checks.count == 0)
        task_wake(batch->task);
    blob_release(slice->bytes);
    free(slice);
}

static void start_check(struct batch *batch, struct view records)
{
    struct slice *slice = NEW(struct slice);
    *slice = (struct slice){ .job = { .pool = { check_slice, on_checked }, .owner = batch },
                             .bytes = blob_retain(batch->bytes),
                             .records = records,
                             .is_valid = true };
    owned_job_start(&slice->job, batch->task->runtime, &batch->checks);
}

static bool take_slice(struct view *rest, struct view *slice, struct error *error)
{
    *slice = view_of(rest->data, 0);
    while (rest->length > 0 && slice->length < SLICE_BYTES) {
        struct cid cid;
        struct view data;
        if (!wire_take_block(rest, &cid, &data, error) || !block_check(&cid, data, error))
            return false;
        slice->length = (size_t)(rest->data - slice->data);
    }
    return true;
}

static void drop_batch(struct batch *batch)
{
    list_remove(&batch->link);
    owned_jobs_abandon(&batch->checks);
    blob_release(batch->bytes);
    free(batch);
}

static void drop_batches(struct block_writer *intake)
{
    LIST_EACH (struct batch, batch, &intake->batches, link)
        drop_batch(batch);
}

static bool check_backlog(const struct block_writer *intake, size_t max_batches,
                          struct error *error)
{
    return intake->batches.count <= max_batches ||
           FAIL(error, STATUS_FAILED, "the command did not wait for its blocks to be stored");
}

bool block_writer_check_stored(const struct block_writer *intake, struct error *error)
{
    return check_backlog(intake, 0, error);
}

bool block_writer_add(struct block_writer *intake, const struct message *request, bool is_trusted,
                      struct task *task, struct error *error)
{
    if (!check_backlog(intake, MAX_BATCHES - 1, error))
        return false;
    struct batch *batch = NEW(struct batch);
    batch->task = task;
    batch->bytes = blob_retain(request->bytes);
    batch->records = request->records;
    list_append(&intake->batches, &batch->link);
    for (struct view rest = batch->records, slice; rest.length > 0;) {
        if (!take_slice(&rest, &slice, error)) {
            drop_batch(batch);
            return false;
        }
        if (!is_trusted)
            start_check(batch, slice);
    }
    return true;
}

static enum store_result store_next(struct block_writer *intake, struct batch *batch,
                                    struct core *core, struct store_claim *claim)
{
    struct view rest = batch->records;
    struct cid cid;
    struct view data;
    if (!wire_take_block(&rest, &cid, &data, &batch->error))
        return STORE_FAILED;
    const bool is_known_from_cid = cid.hash == HASH_IDENTITY || data.length == 0;
    struct block *block = block_new(&cid, data, batch->bytes);
    const enum store_result result =
        is_known_from_cid ? STORE_DONE
                          : store_put(core->store, batch->task, block, claim, &batch->error);
    if (result == STORE_DONE) {
        exchange_block_added(core->exchange, block);
        dag_completeness_add(&intake->stored, block);
        batch->records = rest;
    }
    block_release(block);
    return result;
}

enum store_result block_writer_store(struct block_writer *intake, struct core *core,
                                     struct store_claim *claim, struct error *error)
{
    LIST_EACH (struct batch, batch, &intake->batches, link) {
        if (batch->checks.count > 0)
            return STORE_LATER;
        enum store_result result = batch->has_failed ? STORE_FAILED : STORE_DONE;
        while (result == STORE_DONE && batch->records.length > 0)
            result = store_next(intake, batch, core, claim);
        if (result == STORE_FAILED) {
            *error = batch->error;
            drop_batches(intake);
        }
        if (result != STORE_DONE)
            return result;
        drop_batch(batch);
    }
    return STORE_DONE;
}

void block_writer_clear(struct block_writer *intake)
{
    drop_batches(intake);
    intake->stored = (struct dag_completeness){ 0 };
}
