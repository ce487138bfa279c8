// Stores a value in a DHT: finds the K peers closest to its key, and gives it to each.
#pragma once

#include "exchange/routing/dht/dht.h"

struct dht_put;

struct dht_put_events {
    void (*stored)(void *context); // by one more peer; the put must not be cancelled from here
    // `error` says why some peer did not take it, or is NULL. The put is gone afterwards.
    void (*ended)(void *context, size_t stored, const struct error *error);
};

// Copies the key and the value. No event is raised inside this call.
struct dht_put *dht_put_start(struct dht *dht, struct view key, struct view value,
                              const struct dht_put_events *events, void *context);
// Accepts NULL.
void dht_put_cancel(struct dht_put *put);
