#include "daemon/core/block_writer.h"

#include "blockstore/ipld/cid_group.h"
#include "runtime/async/owned_job.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SLICE_BYTES = 256 << 10, // checked by one job
    MAX_BATCHES = 2,         // a "put" leaves one at most, unless the next request cuts it short
};

// Nobody else sees its blocks until they have been checked.
struct block_batch {
    struct link link;
    struct task *task;
    struct block **blocks;
    size_t count, stored_count;
    struct list checks;
    bool has_failed;
    struct error error;
};

struct slice {
    struct owned_job job;
    bool is_valid;
    struct error error;
    size_t count;
    struct block *blocks[];
};

static void check_slice(struct pool_job *job)
{
    struct slice *slice = CONTAINER_OF(job, struct slice, job.pool);
    struct cid_request *requests = memory_zeroed(slice->count, sizeof *requests);
    for (size_t i = 0; i < slice->count; i++)
        requests[i] = cid_request_for(&slice->blocks[i]->cid, slice->blocks[i]->data);
    cid_compute_group(requests, slice->count);
    for (size_t i = 0; i < slice->count; i++) {
        struct block *block = slice->blocks[i];
        if (slice->is_valid && !cid_equal(&requests[i].cid, &block->cid))
            slice->is_valid = block_verify(&block->cid, block->data, &slice->error); // says why
        block_release(block);
    }
    free(requests);
}

static void on_checked(struct pool_job *job)
{
    struct slice *slice = CONTAINER_OF(job, struct slice, job.pool);
    struct block_batch *batch = owned_job_end(&slice->job);
    if (batch != NULL && !batch->has_failed && !slice->is_valid) {
        batch->has_failed = true;
        batch->error = slice->error;
    }
    if (batch != NULL && batch->checks.count == 0)
        task_wake(batch->task);
    free(slice);
}

static void start_check(struct block_batch *batch, size_t first, size_t end)
{
    struct slice *slice = memory_zeroed(1, sizeof *slice + (end - first) * sizeof(struct block *));
    slice->job = (struct owned_job){ .pool = { check_slice, on_checked }, .owner = batch };
    slice->is_valid = true;
    for (size_t i = first; i < end; i++)
        slice->blocks[slice->count++] = block_retain(batch->blocks[i]);
    owned_job_start(&slice->job, batch->task->runtime, &batch->checks);
}

static void drop_batch(struct block_batch *batch)
{
    list_remove(&batch->link);
    owned_jobs_abandon(&batch->checks);
    for (size_t i = batch->stored_count; i < batch->count; i++)
        block_release(batch->blocks[i]);
    free(batch->blocks);
    free(batch);
}

static void drop_batches(struct block_writer *writer)
{
    LIST_EACH (struct block_batch, batch, &writer->batches, link)
        drop_batch(batch);
}

static bool check_backlog(const struct block_writer *writer, size_t max_batches,
                          struct error *error)
{
    return writer->batches.count <= max_batches ||
           FAIL(error, STATUS_FAILED, "the command did not wait for its blocks to be stored");
}

bool block_writer_check_stored(const struct block_writer *writer, struct error *error)
{
    return check_backlog(writer, 0, error);
}

bool block_writer_add(struct block_writer *writer, const struct cid *cid, struct view data,
                      struct blob *backing, struct error *error)
{
    if (!block_check(cid, data, error))
        return false;
    if (writer->open == NULL)
        writer->open = NEW(struct block_batch);
    struct block_batch *batch = writer->open;
    batch->blocks = memory_grow(batch->blocks, batch->count, sizeof(struct block *));
    batch->blocks[batch->count++] = block_new(cid, data, backing);
    return true;
}

bool block_writer_submit(struct block_writer *writer, bool is_trusted, struct task *task,
                         struct error *error)
{
    if (!check_backlog(writer, MAX_BATCHES - 1, error))
        return false;
    struct block_batch *batch = writer->open != NULL ? writer->open : NEW(struct block_batch);
    writer->open = NULL;
    batch->task = task;
    list_append(&writer->batches, &batch->link);
    for (size_t first = 0, end = 0; !is_trusted && first < batch->count; first = end) {
        const struct block *block = batch->blocks[first];
        const size_t group_end = first + cid_group_size(block->cid.hash, block->data.length);
        for (size_t bytes = 0; end < batch->count && (bytes < SLICE_BYTES || end < group_end);
             end++)
            bytes += batch->blocks[end]->data.length;
        start_check(batch, first, end);
    }
    return true;
}

void block_writer_discard(struct block_writer *writer)
{
    if (writer->open != NULL)
        drop_batch(writer->open);
    writer->open = NULL;
}

static enum store_result store_next(struct block_writer *writer, struct block_batch *batch,
                                    struct core *core, struct store_claim *claim)
{
    struct block *block = batch->blocks[batch->stored_count];
    const bool is_known_from_cid = block->cid.hash == HASH_IDENTITY || block->data.length == 0;
    const enum store_result result =
        is_known_from_cid
            ? STORE_DONE
            : store_put(core->store, batch->task, block, claim, writer->audience, &batch->error);
    if (result == STORE_DONE) {
        exchange_block_added(core->exchange, block,
                             MAX(writer->audience, store_claim_audience(claim)));
        dag_completeness_add(&writer->stored, block);
        block_release(block);
        batch->stored_count++;
    }
    return result;
}

enum store_result block_writer_store(struct block_writer *writer, struct core *core,
                                     struct store_claim *claim, struct error *error)
{
    LIST_EACH (struct block_batch, batch, &writer->batches, link) {
        if (batch->checks.count > 0)
            return STORE_LATER;
        enum store_result result = batch->has_failed ? STORE_FAILED : STORE_DONE;
        while (result == STORE_DONE && batch->stored_count < batch->count)
            result = store_next(writer, batch, core, claim);
        if (result == STORE_FAILED) {
            *error = batch->error;
            drop_batches(writer);
        }
        if (result != STORE_DONE)
            return result;
        drop_batch(batch);
    }
    return STORE_DONE;
}

void block_writer_clear(struct block_writer *writer)
{
    block_writer_discard(writer);
    drop_batches(writer);
    writer->stored = (struct dag_completeness){ 0 };
}
