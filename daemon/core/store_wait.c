#include "daemon/core/store_wait.h"

#include "runtime/base/text.h"

bool store_wait_check(struct store_wait *wait, const struct core *core, uint64_t patience_ms,
                      struct error *error)
{
    const uint64_t steps = store_usage(core->store).steps;
    const uint64_t now_ms = runtime_now_ms(core->runtime);
    if (wait->since_ms == 0 || steps != wait->steps) {
        wait->steps = steps;
        wait->since_ms = now_ms;
    }
    return now_ms - wait->since_ms < patience_ms ||
           FAIL(error, STATUS_STORAGE, "the store has not answered for %s",
                text_of_duration(patience_ms).text);
}

enum store_result store_wait_poll(struct store_wait *wait, struct session *session)
{
    struct error error;
    enum store_result result = wait->op != NULL ? store_op_poll(wait->op, &error) : STORE_STARTED;
    if (result == STORE_STARTED &&
        !store_wait_check(wait, session->core, store_timeout_ms(&session->scope), &error))
        result = STORE_FAILED;
    if (result == STORE_FAILED)
        session_fail(session, &error);
    return result;
}

void store_wait_fini(struct session *session)
{
    store_op_drop(((struct store_wait *)session->state)->op);
}
