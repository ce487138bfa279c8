// Kademlia's iterative lookup: asks ever closer peers until the closest K have all answered.
// A peer that is slow to answer gives up its place to the next, so dead ones hold up nobody.
#pragma once

#include "exchange/routing/dht/dht.h"

struct dht_lookup;

struct dht_lookup_peer {
    struct dht_point point;
    struct contact contact;
};

struct dht_lookup_result {
    const struct dht_lookup_peer *peers; // those that answered, closest first
    size_t count;
    // It heard of every peer that shares this many bits with the key. 0 for the whole network.
    unsigned explored_bits;
    const struct error *error; // why a peer did not answer; NULL if all did
};

struct dht_lookup_events {
    // May be NULL. `reach` is for the addresses in the reply. Returning false ends the lookup with
    // no further event; the lookup must not be cancelled from here.
    bool (*replied)(void *context, const struct dht_message *reply, enum reach reach);
    // The lookup is gone afterwards.
    void (*ended)(void *context, const struct dht_lookup_result *result);
};

// No event is raised inside this call.
struct dht_lookup *dht_lookup_start(struct dht *dht, enum dht_message_type type, struct view key,
                                    const struct dht_lookup_events *events, void *context);
// For an announcement, which is made again as the table grows. Once any peer is known it leaves
// the default bootstrap peers to the refresher: in a small network each dead one would be awaited.
struct dht_lookup *dht_lookup_recipients(struct dht *dht, struct view key,
                                         const struct dht_lookup_events *events, void *context);
// Accepts NULL.
void dht_lookup_cancel(struct dht_lookup *lookup);
