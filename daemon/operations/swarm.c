// "stay_in_swarms": a helper ends with its last command, so that one waits while neighbours still
// take blocks from it.
#include "exchange/swarm/swarm.h"
#include "daemon/operations/operations.h"

enum { CHECK_MS = 20, LONGEST_STAY_MS = 10000 };

struct stay {
    struct call *call;
    struct timer check;
    uint64_t until_ms;
};

static void on_check(struct timer *timer)
{
    const struct stay *stay = CONTAINER_OF(timer, struct stay, check);
    const struct core *core = stay->call->core;
    if (!core->is_daemon && swarms_are_needed(core->exchange->swarms) &&
        runtime_now_ms(core->runtime) < stay->until_ms)
        timer_start(timer, CHECK_MS);
    else
        call_finish(stay->call, NULL);
}

static bool start(struct call *call, const json_t *arguments, struct error *error)
{
    (void)arguments, (void)error;
    struct stay *stay = call->state;
    fetcher_close(call->fetcher);
    call->fetcher = NULL;
    stay->call = call;
    stay->until_ms = runtime_now_ms(call->core->runtime) + LONGEST_STAY_MS;
    timer_init(&stay->check, call->core->runtime, on_check);
    timer_start(&stay->check, 0);
    return true;
}

static void fini(struct call *call)
{
    timer_stop(&((struct stay *)call->state)->check);
}

const struct operation operation_stay_in_swarms = { "stay_in_swarms", sizeof(struct stay), start,
                                                    NULL, fini };
