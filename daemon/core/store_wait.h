// An operation's wait for the store, which fails if the store stands still.
#pragma once

#include "daemon/control/session.h"

// All zeroes before the first check.
struct store_wait {
    struct store_op *op;
    uint64_t steps, since_ms;
};

// Call at every step of the wait: each of the client's requests brings one.
MUST_CHECK bool store_wait_check(struct store_wait *wait, const struct core *core,
                                 uint64_t patience_ms, struct error *error);
// STORE_STARTED while there is no op or it is running. On STORE_FAILED the operation has failed.
enum store_result store_wait_poll(struct store_wait *wait, struct session *session);
// The `fini` of an operation whose whole state is a store_wait.
void store_wait_fini(struct session *session);
