// Whom a fetch may ask, and for how long.
#pragma once

#include "blockstore/store/audience.h"
#include "exchange/routing/routing.h"

enum swarm_choice {
    SWARM_IF_PUBLIC, // only for a daemon's pin whose providers it finds on the public network
    SWARM_ALWAYS,
    SWARM_NEVER,
};

struct fetch_scope {
    bool offline;
    bool exclusive; // only its own peers and gateways
    // Whom it fetches for. Stored blocks and sources that are not for them are passed over.
    enum audience asker;
    bool names_files; // it is a command's, so its errors may tell where blocks lie on this machine
    bool is_by_name;  // its root was chosen by whoever holds a name
    enum swarm_choice swarm;
    uint64_t timeout_ms;
    struct string_list peers, gateways;
    struct routing_scope routing;
};

void fetch_scope_copy(struct fetch_scope *copy, const struct fetch_scope *scope);
void fetch_scope_fini(struct fetch_scope *scope);

struct peer_address {
    struct peer_id id; // of length 0 for a /dnsaddr that leaves it to DNS
    struct multiaddr address;
};

// A multiaddr that we can dial and that ends in /p2p/ID, or a /dnsaddr. Fails with STATUS_USAGE.
MUST_CHECK bool peer_address_parse(const char *text, struct peer_address *peer,
                                   struct error *error);
