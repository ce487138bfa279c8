// The inside of `struct routing`, for the searches: the networks that this node is a member of.
#pragma once

#include "exchange/routing/delegated/router_backoff.h"
#include "exchange/routing/dht/announcer.h"
#include "exchange/routing/dht/dht_server.h"
#include "exchange/routing/dht/host_transport.h"
#include "exchange/routing/dht/known_peers.h"
#include "exchange/routing/dht/refresher.h"
#include "exchange/routing/mdns/mdns.h"
#include "exchange/routing/public_network.h"

// Indexes are enum dht_kind.
enum { DHT_KINDS = 2 };

// Both DHTs as seen from the same bootstrap peers, which may speak either protocol.
struct dht_pair {
    struct host_transport transports[DHT_KINDS];
    struct dht dhts[DHT_KINDS];
};

struct routing {
    struct runtime *runtime;
    struct routing_options options;
    struct routing_scope daemon_scope;
    struct dht_pair own; // a helper's is only ever the public network
    struct known_peers *known_peers;
    struct mdns *mdns;
    struct router_backoff router_backoff;
    struct autoconf autoconf;
    uint64_t autoconf_due_ms; // it is not asked for before then

    // A daemon's alone.
    struct dht_server *server, *public_server; // the second may be NULL
    struct host_observer observer;
    struct refresher refreshers[DHT_KINDS];
    struct announcer *announcers[DHT_KINDS];
    struct timer rejoin;
    struct routing_search *rejoining;
};

void dht_pair_init(struct dht_pair *pair, const struct routing *routing, bool is_public,
                   const struct string_list *bootstrap);
void dht_pair_fini(struct dht_pair *pair);

// The standard ones, ended by a NULL entry.
const struct router *routing_public_routers(const struct routing *routing);
void routing_adopt_autoconf(struct routing *routing, struct view document);

// Both do their work once.
void routing_join_public_network(struct routing *routing);
// NULL if the port cannot be opened.
struct mdns *routing_mdns(struct routing *routing);
