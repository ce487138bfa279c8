// "gc": empties the cache.
#include "daemon/core/upload_hold.h"
#include "daemon/operations/operations.h"

static bool start(struct call *call, const json_t *arguments, struct error *error)
{
    (void)arguments, (void)error;
    upload_holds_release(call->core);
    return true;
}

static void step(struct call *call)
{
    if (call->store_op == NULL)
        store_gc(call->core->store, &call->task, &call->store_op);
    const enum store_result result = call_await_store(call);
    if (result == STORE_FAILED || call->store_op == NULL)
        return;
    const struct store_report *report = store_op_report(call->store_op);
    json_t *figures = json_pack("{sI sI}", "blocks", (json_int_t)report->blocks, "bytes",
                                (json_int_t)report->bytes);
    if (result == STORE_DONE)
        call_finish(call, figures);
    else
        call_set_progress(call, figures);
}

const struct operation operation_gc = { "gc", 0, start, step, NULL };
