#include "daemon/core/upload_hold.h"

#include <stdlib.h>

enum { SHARED_FOR_MS = 10 * 60 * 1000, KEPT_FOR_MS = 60 * 60 * 1000 };

struct upload_hold {
    struct link link;
    struct store_claim *claim;
    uint64_t opened_ms;
    size_t uploads;
    struct timer expiry;
};

static void expire(struct timer *timer)
{
    struct upload_hold *hold = CONTAINER_OF(timer, struct upload_hold, expiry);
    timer_stop(timer);
    store_claim_close(hold->claim);
    list_remove(&hold->link);
    free(hold);
}

struct upload_hold *upload_hold_join(struct core *core, struct store_claim **claim)
{
    const uint64_t now_ms = runtime_now_ms(core->runtime);
    struct upload_hold *hold = LIST_FIRST_OF(&core->upload_holds, struct upload_hold, link);
    struct error failure; // sticks to a claim
    if (hold == NULL || now_ms - hold->opened_ms >= SHARED_FOR_MS ||
        !store_claim_check(hold->claim, &failure)) {
        hold = NEW(struct upload_hold);
        *hold = (struct upload_hold){ .claim = store_claim_open(core->store, AUDIENCE_OWNER),
                                      .opened_ms = now_ms };
        timer_init(&hold->expiry, core->runtime, expire);
        list_prepend(&core->upload_holds, &hold->link);
    }
    hold->uploads++;
    timer_stop(&hold->expiry);
    *claim = hold->claim;
    return hold;
}

void upload_hold_leave(struct upload_hold *hold)
{
    if (--hold->uploads == 0)
        timer_start(&hold->expiry, KEPT_FOR_MS);
}

void upload_holds_release(struct core *core)
{
    LIST_EACH (struct upload_hold, hold, &core->upload_holds, link) {
        if (hold->uploads == 0)
            expire(&hold->expiry);
    }
}
