// "gc": empties the cache.
#include "daemon/core/store_wait.h"
#include "daemon/operations/operations.h"

static void step(struct session *session)
{
    struct store_wait *wait = session->state;
    if (wait->op == NULL)
        store_gc(session->core->store, &session->task, &wait->op);
    const enum store_result result = store_wait_poll(wait, session);
    if (result == STORE_FAILED || wait->op == NULL)
        return;
    const struct store_report *report = store_op_report(wait->op);
    json_t *figures = json_pack("{sI sI}", "blocks", (json_int_t)report->blocks, "bytes",
                                (json_int_t)report->bytes);
    if (result == STORE_DONE)
        session_finish(session, figures);
    else
        session_set_progress(session, figures);
}

const struct operation operation_gc = { "gc", sizeof(struct store_wait), NULL, step,
                                        store_wait_fini };
