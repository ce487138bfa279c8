// The deadline of whoever waits for the store: it passes when the store has stood still for the
// scope's timeout, or for 30 s if that is longer. It is a timer of the loop, so it fires whatever
// keeps the waiting task from getting on.
#pragma once

#include "daemon/core/core.h"

struct store_wait {
    struct timer timer;
    const struct store *store;
    void (*expired)(struct store_wait *wait, const struct error *error);
    uint64_t timeout_ms, steps, moved_ms;
};

void store_wait_init(struct store_wait *wait, const struct core *core,
                     const struct fetch_scope *scope,
                     void (*expired)(struct store_wait *wait, const struct error *error));
// Does nothing while it is running.
void store_wait_start(struct store_wait *wait);
void store_wait_stop(struct store_wait *wait);
