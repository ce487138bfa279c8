// Being a relay (libp2p specs, relay/circuit-v2). It never dials: a circuit leads only to a peer
// that is connected and has asked for it.
#pragma once

#include "exchange/p2p/host.h"

enum {
    RELAY_MAX_RESERVATIONS = 128,
    RELAY_MAX_RESERVATIONS_PER_IP = 8, // if that is public
    RELAY_RESERVATION_S = 3600,
    RELAY_MAX_CIRCUITS = 128,
    RELAY_MAX_CIRCUITS_PER_PEER = 16,
    RELAY_LIMIT_S = 120,
    RELAY_LIMIT_BYTES = 128 * KIB, // each way
};

struct relay_service;

// A circuit has no limit if the peer at either end is among `allowed`, which is copied, or with
// `allows_all`.
struct relay_service *relay_service_new(struct host *host, const struct peer_id *allowed,
                                        size_t allowed_count, bool allows_all);
void relay_service_free(struct relay_service *service);

struct relay_service_stats {
    uint64_t reservations, circuits, relayed_bytes;
};

struct relay_service_stats relay_service_stats(const struct relay_service *service);
