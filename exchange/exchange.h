// The network side of a node, put together: host, Bitswap, HTTP, routing and the scheduler.
#pragma once

#include "blockstore/store.h"
#include "exchange/fetch_scope.h"

struct exchange_options {
    struct store *store;
    const struct identity *identity;
    const uint8_t *swarm_key; // or NULL
    unsigned security;
    uint32_t max_connections;
    uint64_t upload_rate, download_rate;
    const char *dns_server;
    enum provide provide;
    bool mdns, private_mdns; // as in routing_options
    // What every fetch may use. NULL in a helper, which announces nothing, and listens and serves
    // only in a swarm.
    const struct fetch_scope *daemon_scope;
    struct string_list listen, announce;
    bool listen_is_default; // then it is enough that the first address works
};

struct exchange {
    struct runtime *runtime;
    struct dns *dns;
    struct host *host;
    struct http_client *http;
    struct bitswap *bitswap;
    struct routing *routing;
    struct scheduler *scheduler;
    struct swarm_streams *swarm_streams;
    struct swarms *swarms;

    bool is_daemon, has_swarm_key;
    enum audience peers_audience; // what peers count as: the public, unless the network is private
    struct fetch_scope daemon_scope; // its peers include those added by exchange_keep_peer
    struct rate_limit upload_limit;
    struct list kept_peers;
};

MUST_CHECK struct exchange *
exchange_new(struct runtime *runtime, const struct exchange_options *options, struct error *error);
// Every retrieval and search must be closed.
void exchange_close(struct exchange *exchange);

// Stays connected to the peer from now on, and lets every fetch use it. A helper ignores this.
void exchange_keep_peer(struct exchange *exchange, const char *address);
// Completes a request's scope with what the daemon offers, and narrows it to what the node allows.
// The scope then points into itself, and must stay where it is.
void exchange_complete_scope(const struct exchange *exchange, struct fetch_scope *scope);
// Who may have what a request with that scope puts or pins.
enum audience exchange_audience(const struct exchange *exchange, const struct fetch_scope *scope);
// The store now holds this block: whoever is waiting for it, here or at a peer, gets it if
// it is for them.
void exchange_block_added(struct exchange *exchange, struct block *block, enum audience audience);
// The same for a block that is not in memory, which only peers get.
void exchange_reference_added(struct exchange *exchange, const struct cid *cid,
                              enum audience audience);
