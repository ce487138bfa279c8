// Decides what a daemon announces to one DHT, and when: a new pin at once, and everything in rounds
// of the store, which come before records expire and whenever a small network gains a member.
#pragma once

#include "exchange/routing/dht/dht.h"
#include "exchange/routing/routing.h"

struct announcer;

struct announcer_options {
    struct dht *dht;
    struct store *store;
    enum provide provide; // not PROVIDE_OFF
    size_t (*own_addresses)(void *context, struct multiaddr *out, size_t capacity);
    void *context;
    enum audience audience;
};

struct announcer *announcer_new(const struct announcer_options *options);
void announcer_free(struct announcer *announcer);
void announcer_add(struct announcer *announcer, const struct cid *root);
// Our addresses may have changed.
void announcer_wake(struct announcer *announcer);
void announcer_add_stats(const struct announcer *announcer, struct routing_stats *stats);
