// Connected peers, and the events that observers get about them.
#pragma once

#include "exchange/p2p/host/connection.h"

struct peer {
    struct peer_info info;
    struct table_entry entry;
    struct list connections; // oldest first
    // What `info` points to.
    struct buffer agent;
    struct multiaddr *listen_addresses;
};

struct peer *peer_find(const struct host *host, const struct peer_id *id);
// The one for new streams: if the peer has restarted, the older ones are dead.
struct connection *peer_newest_connection(const struct peer *peer);

// These three run callbacks. Removing a connection also closes its streams.
void peer_add_connection(struct connection *connection);
void peer_remove_connection(struct connection *connection);
void peer_report_identified(struct host *host, struct peer *peer);
