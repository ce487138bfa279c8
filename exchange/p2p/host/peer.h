// Connected peers, and the events that observers get about them.
#pragma once

#include "exchange/p2p/host/connection.h"

struct peer {
    struct peer_info info;
    struct table_entry entry;
    bool is_limited;
    struct list connections; // oldest first
    // What `info` points to.
    struct buffer agent;
    struct multiaddr *listen_addresses;
};

// A peer's limited connections belong to a `struct peer` of their own, which the host's users are
// never shown. So nothing but the host's own protocols can come to use them.
struct peer *peer_find(const struct host *host, const struct peer_id *id);
struct peer *peer_find_limited(const struct host *host, const struct peer_id *id);
bool peer_has_direct_connection(const struct host *host, const struct peer_id *id);
// The one for new streams: direct if possible, and the newest, since if the peer has restarted the
// older ones are dead.
struct connection *peer_best_connection(const struct peer *peer);

// These run callbacks. Removing a connection also closes its streams.
void peer_add_connection(struct connection *connection);
void peer_remove_connection(struct connection *connection);
void peer_report_identified(struct host *host, struct peer *peer);
void peers_report_own_change(struct host *host);
