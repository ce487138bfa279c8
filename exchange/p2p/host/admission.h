// Who may be connected: bans, kept peers, and the bounds on connections and handshakes.
#pragma once

#include "exchange/p2p/host/connection.h"

void admission_fini(struct host *host);

// Before an inbound handshake. May make room by failing the oldest one.
bool admission_allows_handshake(struct host *host, const struct multiaddr *remote);

// In the host's `expected` while a hole punch may bring a connection from that IP.
struct expected_peer {
    struct link link;
    const struct multiaddr *address;
    const struct peer_id *dialled; // if we are to be the client of the handshake; else NULL
};

// Each is taken once. NULL if there is none.
const struct expected_peer *admission_take_expected(struct host *host,
                                                    const struct multiaddr *remote);

// False for ourselves and for a banned peer.
MUST_CHECK bool admission_allows_id(struct host *host, const struct peer_id *id,
                                    struct error *error);
// After a handshake. May make room by failing the connection that has been idle longest.
MUST_CHECK bool admission_allows_peer(struct host *host, const struct peer_id *id, bool dialled,
                                      struct error *error);
bool admission_is_kept(const struct host *host, const struct peer_id *id);
// Whether it is idle while the host is crowded.
bool admission_should_trim(const struct connection *connection);
// Fails the connection that has been idle longest, if that is `min_idle_ms` or more.
bool admission_trim_one(struct host *host, uint64_t min_idle_ms);
