// Identify and its push (libp2p specs, identify): peers tell each other their protocols, addresses
// and agent when they connect, and again when those change.
#pragma once

#include "exchange/p2p/host/connection.h"

// What a peer says of itself.
struct description {
    struct view agent, observed;
    struct string_list protocols;
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    size_t address_count;
    bool has_addresses;
};

// The views borrow from `bytes`. On success the caller owns the protocols.
MUST_CHECK bool description_decode(struct view bytes, struct description *description);

void identify_init(struct host *host);
void identify_fini(struct host *host);
