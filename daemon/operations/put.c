// "put": checks a batch of blocks and stores them under the command's claim. With "more", it ends
// as soon as the batch before is stored, so that the node has work while the next is on its way.
// A "put" without it must then come before a "sync" or "pin".
// "sync": waits until all that the command put is durable.
#include "daemon/core/store_wait.h"
#include "daemon/operations/operations.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

static bool is_set(const struct session *session, const char *argument)
{
    return field_is_true(json_object_get(session->request.header, "arguments"), argument);
}

static bool start_put(struct session *session, const json_t *arguments, struct error *error)
{
    if (!session_may_store(session, is_set(session, "for_cache") ? RETAIN_CACHED : RETAIN_PINNED,
                           error))
        return false;
    // A CID that the command has just computed needs no second hashing if the command is the
    // owner's, who could write to the store anyway. Through a shared socket it might be anyone's.
    const bool is_trusted =
        field_is_true(arguments, "hashed") && core_control_group(session->core) == NULL;
    return block_writer_add(&session->intake, &session->request, is_trusted, &session->task, error);
}

static void finish_within_cache(struct session *session)
{
    const uint64_t cache_bytes = session->core->config->cache_bytes;
    if (!is_set(session, "for_cache") || store_claim_fits_cache(session_claim(session))) {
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
    struct error error;
    const enum store_result result =
        block_writer_store(&session->intake, session->core, session_claim(session), &error);
    if (result == STORE_FAILED)
        session_fail(session, &error);
    else if (session->intake.batches.count <= (is_set(session, "more") ? 1U : 0U))
        finish_within_cache(session);
    else
        store_wait_poll(session->state, session);
}

const struct operation operation_put = { "put", sizeof(struct store_wait), start_put, step_put,
                                         NULL };

static bool start_sync(struct session *session, const json_t *arguments, struct error *error)
{
    (void)arguments;
    return block_writer_check_stored(&session->intake, error);
}

static void step_sync(struct session *session)
{
    struct store_wait *wait = session->state;
    if (wait->op == NULL)
        store_sync(session_claim(session), &session->task, &wait->op);
    if (store_wait_poll(wait, session) != STORE_DONE)
        return;
    struct error error;
    if (!repository_check_present(session->core->repository, &error))
        session_fail(session, &error);
    else
        finish_within_cache(session);
}

const struct operation operation_sync = { "sync", sizeof(struct store_wait), start_sync, step_sync,
                                          store_wait_fini };
