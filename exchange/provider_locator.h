// Looks up the providers of a fetch that cannot be reached where they were listed. Records outlive
// addresses by a day or more, and some list only a few of them.
#pragma once

#include "exchange/exchange.h"

struct provider_locator;

struct provider_locator_events {
    bool (*is_needed)(void *context); // a block is waiting for a source
    void (*found)(void *context, const struct provider *provider);
};

// The scope is completed, and borrowed.
struct provider_locator *provider_locator_new(struct exchange *exchange,
                                              const struct fetch_scope *scope,
                                              const struct provider_locator_events *events,
                                              void *context);
void provider_locator_free(struct provider_locator *locator);
// It is looked up if it is not connected soon, and again now and then.
void provider_locator_add(struct provider_locator *locator, const struct peer_id *id);
