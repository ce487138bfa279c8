// Who hears of a search. This is the one place where a request's scope meets the node's own.
#pragma once

#include "exchange/routing/routing.h"

struct search_targets {
    bool public_network; // the public DHT, with its remembered peers, and the standard routers
    bool daemon_dhts;    // the DHTs that the daemon has joined, and for names its connected peers
    bool mdns, only_named;
    struct string_list bootstrap; // those named that the daemon's DHTs do not cover
    struct string_list routers, gateways;
    struct string_list peers; // asked for names by our own protocol
    struct proxies proxies;
};

struct search_targets search_targets_of(const struct routing_options *node,
                                        const struct routing_scope *scope);
void search_targets_fini(struct search_targets *targets);
