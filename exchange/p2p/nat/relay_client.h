// Being reachable through relays: holds reservations, advertises their addresses, and takes the
// connections that come that way.
#pragma once

#include "exchange/p2p/host.h"

struct relay_client;

// Local addresses are traded for hole punching only with `is_private`.
struct relay_client *relay_client_new(struct host *host, bool is_private);
void relay_client_free(struct relay_client *client);
// Reserves there for good, and tries again whenever that fails.
void relay_client_add(struct relay_client *client, const struct peer_id *id,
                      const struct multiaddr *address);
// While on, also holds up to two reservations with connected public peers that offer them.
void relay_client_find_relays(struct relay_client *client, bool is_on);

struct relay_summary {
    size_t limited, unlimited; // reservations held
    const char *failure;       // of a named relay that is not held; or NULL
};

struct relay_summary relay_client_summary(const struct relay_client *client);
