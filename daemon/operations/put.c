// "put": checks a batch of blocks and stores them under the command's claim. "sync": waits until
// all that the command put is durable.
#include "daemon/operations/operations.h"
#include "daemon/operations/store_wait.h"
#include "runtime/json_fields.h"
#include "runtime/text.h"

#include <stdlib.h>

enum { SLICE_BYTES = 256 << 10 }; // checked by one job

struct batch {
    struct task *waiter; // NULL once the operation is gone, which leaves the last job to free this
    struct blob *bytes;
    struct view records;
    size_t unchecked_slices;
    bool is_valid;
    struct error error;
};

struct slice {
    struct pool_job job;
    struct batch *batch;
    struct view records;
    bool is_valid;
    struct error error;
};

struct put {
    struct batch *batch;
    bool for_cache;
    struct store_wait wait;
};

static void check_slice(struct pool_job *job)
{
    struct slice *slice = CONTAINER_OF(job, struct slice, job);
    for (struct view records = slice->records; slice->is_valid && records.length > 0;) {
        struct cid cid;
        struct view data;
        slice->is_valid = wire_take_block(&records, &cid, &data, &slice->error) &&
                          block_verify(&cid, data, &slice->error);
    }
}

static void free_batch(struct batch *batch)
{
    blob_release(batch->bytes);
    free(batch);
}

static void on_checked(struct pool_job *job)
{
    struct slice *slice = CONTAINER_OF(job, struct slice, job);
    struct batch *batch = slice->batch;
    if (batch->is_valid && !slice->is_valid) {
        batch->is_valid = false;
        batch->error = slice->error;
    }
    free(slice);
    if (--batch->unchecked_slices > 0)
        return;
    if (batch->waiter != NULL)
        task_wake(batch->waiter);
    else
        free_batch(batch);
}

static bool start_checks(struct runtime *runtime, struct batch *batch, struct error *error)
{
    for (struct view rest = batch->records; rest.length > 0;) {
        struct view records = view_of(rest.data, 0);
        while (rest.length > 0 && records.length < SLICE_BYTES) {
            struct cid cid;
            struct view data;
            if (!wire_take_block(&rest, &cid, &data, error))
                return false;
            records.length = (size_t)(rest.data - records.data);
        }
        struct slice *slice = NEW(struct slice);
        *slice = (struct slice){
            .job = { check_slice, on_checked }, .batch = batch, .records = records, .is_valid = true
        };
        batch->unchecked_slices++;
        runtime_offload(runtime, &slice->job);
    }
    return true;
}

static bool start_put(struct session *session, const json_t *arguments, struct error *error)
{
    const struct node *node = session->node;
    struct put *put = session->state;
    put->for_cache = field_is_true(arguments, "for_cache");
    put->batch = NEW(struct batch);
    *put->batch = (struct batch){
        .waiter = &session->task,
        .bytes = blob_retain(session->request.bytes),
        .records = session->request.records,
        .is_valid = true,
    };
    // A CID that the command has just computed needs no second hashing if the command is the
    // owner's, who could write to the store anyway. Through a shared socket it might be anyone's.
    const bool is_shared = node->is_daemon && node->config->control_group != NULL;
    return (field_is_true(arguments, "hashed") && !is_shared) ||
           start_checks(node->runtime, put->batch, error);
}

static enum store_result store_next(struct session *session, struct batch *batch)
{
    struct view rest = batch->records;
    struct cid cid;
    struct view data;
    if (!wire_take_block(&rest, &cid, &data, &batch->error))
        return STORE_FAILED;
    enum store_result result = STORE_DONE;
    if (cid.hash != HASH_IDENTITY && data.length > 0) { // those are known from their CIDs
        struct block *block = block_new(&cid, data, batch->bytes);
        result = store_put(session->node->store, &session->task, block, session_claim(session),
                           &batch->error);
        if (result == STORE_DONE)
            exchange_block_added(session->node->exchange, block);
        block_release(block);
    }
    if (result == STORE_DONE)
        batch->records = rest;
    return result;
}

static void finish_within_cache(struct session *session, bool for_cache)
{
    const uint64_t cache_bytes = session->node->config->cache_bytes;
    if (!for_cache || store_claim_fits_cache(session_claim(session))) {
        session_finish(session, NULL);
        return;
    }
    struct error error;
    error_set(&error, STATUS_STORAGE,
              "it does not fit in the cache of %s: pin it, or raise --cache-size",
              text_of_size(cache_bytes).text);
    session_fail(session, &error);
}

static void step_put(struct session *session)
{
    struct put *put = session->state;
    struct batch *batch = put->batch;
    enum store_result result = STORE_LATER;
    if (batch->unchecked_slices == 0)
        result = batch->is_valid ? STORE_DONE : STORE_FAILED;
    while (result == STORE_DONE && batch->records.length > 0)
        result = store_next(session, batch);
    if (result == STORE_DONE)
        finish_within_cache(session, put->for_cache);
    else if (result != STORE_LATER)
        session_fail(session, &batch->error);
    else
        store_wait_poll(&put->wait, session);
}

static void fini_put(struct session *session)
{
    struct batch *batch = ((struct put *)session->state)->batch;
    batch->waiter = NULL;
    if (batch->unchecked_slices == 0)
        free_batch(batch);
}

const struct operation operation_put = { "put", sizeof(struct put), start_put, step_put, fini_put };

static void step_sync(struct session *session)
{
    struct store_wait *wait = session->state;
    if (wait->op == NULL)
        store_sync(session_claim(session), &session->task, &wait->op);
    if (store_wait_poll(wait, session) != STORE_DONE)
        return;
    struct error error;
    if (!repository_check_present(session->node->repository, &error))
        session_fail(session, &error);
    else
        finish_within_cache(
            session,
            field_is_true(json_object_get(session->request.header, "arguments"), "for_cache"));
}

static void fini_sync(struct session *session)
{
    store_op_drop(((struct store_wait *)session->state)->op);
}

const struct operation operation_sync = { "sync", sizeof(struct store_wait), NULL, step_sync,
                                          fini_sync };
