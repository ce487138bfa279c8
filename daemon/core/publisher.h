// Publishes IPNS names. A daemon also answers for them, and renews their records before they
// expire.
#pragma once

#include "daemon/config/published_name.h"
#include "daemon/core/core.h"

struct publisher;

// A daemon's loads what was published. Call it before the loop runs.
struct publisher *publisher_open(struct core *core);
// Every waiter must have left.
void publisher_close(struct publisher *publisher);

struct publication_outcome {
    const struct published_name *name;
    struct record_receipt receipt;
    bool is_served; // this daemon answers for it
    bool key_is_new;
};

struct publication_waiter {
    struct link link; // leave with list_remove; the work goes on
    // Called once, and not inside publisher_publish. One of the two is NULL.
    void (*ended)(struct publication_waiter *waiter, const struct publication_outcome *outcome,
                  const struct error *error);
};

// Takes the update's contents. A later version under the same key overtakes this one.
void publisher_publish(struct publisher *publisher, const char *key, struct name_update update,
                       struct publication_waiter *waiter);
