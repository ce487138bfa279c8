#include "daemon/core/store_wait.h"

#include "runtime/base/text.h"

#include <sys/param.h>

enum { LEAST_TIMEOUT_MS = 30000, CHECK_MS = 250 };

static void check(struct timer *timer)
{
    struct store_wait *wait = CONTAINER_OF(timer, struct store_wait, timer);
    if (store_usage(wait->store).steps != wait->steps) {
        store_wait_start(wait);
    } else if (runtime_now_ms(timer->runtime) - wait->moved_ms < wait->timeout_ms) {
        timer_start(timer, CHECK_MS);
    } else {
        struct error error;
        error_set(&error, STATUS_STORAGE, "the store has not answered for %s",
                  text_of_duration(wait->timeout_ms).text);
        wait->expired(wait, &error);
    }
}

void store_wait_init(struct store_wait *wait, const struct core *core,
                     const struct fetch_scope *scope,
                     void (*expired)(struct store_wait *wait, const struct error *error))
{
    *wait = (struct store_wait){ .store = core->store,
                                 .expired = expired,
                                 .timeout_ms = MAX(scope->timeout_ms, LEAST_TIMEOUT_MS) };
    timer_init(&wait->timer, core->runtime, check);
}

void store_wait_start(struct store_wait *wait)
{
    if (timer_is_running(&wait->timer))
        return;
    wait->steps = store_usage(wait->store).steps;
    wait->moved_ms = runtime_now_ms(wait->timer.runtime);
    timer_start(&wait->timer, CHECK_MS);
}

void store_wait_stop(struct store_wait *wait)
{
    timer_stop(&wait->timer);
}
