// "put": checks a batch of blocks and stores them under the command's claim. "sync": waits until
// all that the command put is durable.
#include "daemon/operations/operations.h"
#include "daemon/operations/store_wait.h"
#include "runtime/json_fields.h"
#include "runtime/owned_job.h"
#include "runtime/text.h"

#include <stdlib.h>

enum { SLICE_BYTES = 256 << 10 }; // checked by one job

struct put {
    struct view records; // those not yet stored
    struct list checks;
    bool has_failed, for_cache;
    struct error error;
    struct store_wait wait;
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
    struct session *session = owned_job_end(&slice->job);
    if (session != NULL) {
        struct put *put = session->state;
        if (!put->has_failed && !slice->is_valid) {
            put->has_failed = true;
            put->error = slice->error;
        }
        if (put->checks.count == 0)
            task_wake(&session->task);
    }
    blob_release(slice->bytes);
    free(slice);
}

static void start_check(struct session *session, struct view records)
{
    struct put *put = session->state;
    struct slice *slice = NEW(struct slice);
    *slice = (struct slice){ .job = { .pool = { check_slice, on_checked }, .owner = session },
                             .bytes = blob_retain(session->request.bytes),
                             .records = records,
                             .is_valid = true };
    owned_job_start(&slice->job, session->node->runtime, &put->checks);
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

static bool start_put(struct session *session, const json_t *arguments, struct error *error)
{
    struct put *put = session->state;
    put->for_cache = field_is_true(arguments, "for_cache");
    put->records = session->request.records;
    if (!session_may_store(session, put->for_cache ? RETAIN_CACHED : RETAIN_PINNED, error))
        return false;
    // A CID that the command has just computed needs no second hashing if the command is the
    // owner's, who could write to the store anyway. Through a shared socket it might be anyone's.
    const bool is_trusted =
        field_is_true(arguments, "hashed") && node_control_group(session->node) == NULL;
    for (struct view rest = put->records, slice; rest.length > 0;) {
        if (!take_slice(&rest, &slice, error))
            return false;
        if (!is_trusted)
            start_check(session, slice);
    }
    return true;
}

static enum store_result store_next(struct session *session, struct put *put)
{
    struct view rest = put->records;
    struct cid cid;
    struct view data;
    if (!wire_take_block(&rest, &cid, &data, &put->error))
        return STORE_FAILED;
    const bool is_known_from_cid = cid.hash == HASH_IDENTITY || data.length == 0;
    struct block *block = block_new(&cid, data, session->request.bytes);
    const enum store_result result = is_known_from_cid
                                         ? STORE_DONE
                                         : store_put(session->node->store, &session->task, block,
                                                     session_claim(session), &put->error);
    if (result == STORE_DONE) {
        exchange_block_added(session->node->exchange, block);
        dag_tally_add(&session->put_blocks, block);
        put->records = rest;
    }
    block_release(block);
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
    enum store_result result = STORE_LATER;
    if (put->checks.count == 0)
        result = put->has_failed ? STORE_FAILED : STORE_DONE;
    while (result == STORE_DONE && put->records.length > 0)
        result = store_next(session, put);
    if (result == STORE_DONE)
        finish_within_cache(session, put->for_cache);
    else if (result != STORE_LATER)
        session_fail(session, &put->error);
    else
        store_wait_poll(&put->wait, session);
}

static void fini_put(struct session *session)
{
    owned_jobs_abandon(&((struct put *)session->state)->checks);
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

const struct operation operation_sync = { "sync", sizeof(struct store_wait), NULL, step_sync,
                                          store_wait_fini };
