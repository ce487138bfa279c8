// Finding content, peers and names, and being found: the public and LAN DHTs, delegated routers,
// mDNS, IPNS and DNSLink.
//
// No callback runs inside a call to this interface, and any callback may call any of it.
#pragma once

#include "blockstore/store.h"
#include "blockstore/store/audience.h"
#include "exchange/p2p/host.h"
#include "runtime/net/proxy.h"

struct routing;
struct routing_search;
struct http_client;

// Whom one request may ask. It is copied, and never widened.
struct routing_scope {
    bool public_network;          // the standard bootstrap peers and routers, and mDNS
    struct string_list bootstrap; // multiaddrs
    struct string_list routers;   // URLs
    struct proxies proxies;       // for routers, and for a fetch's gateways too
    bool only_named;              // and none of the node's own DHTs or neighbours
    const struct string_list *gateways, *peers; // asked for IPNS records alone; may be NULL
};

enum provide { PROVIDE_ROOTS, PROVIDE_ALL, PROVIDE_OFF };

struct routing_options {
    struct host *host;
    struct dns *dns;
    struct http_client *http;
    struct store *store;
    // A daemon joins this scope at once, serves the LAN DHT and announces. A helper has NULL here:
    // it sends nothing until a search needs it, and never serves or announces.
    const struct routing_scope *daemon_scope;
    enum audience audience; // only what is for it is announced
    enum provide provide;
    bool mdns;
    // For a helper that was started on the private network: its mDNS serves private scopes too.
    bool private_mdns;
};

struct routing *routing_new(struct runtime *runtime, const struct routing_options *options);
// Every search must have ended or been cancelled.
void routing_close(struct routing *routing);

// Whether a search in that scope has anyone to ask.
bool routing_can_search(const struct routing *routing, const struct routing_scope *scope);

struct provider {
    struct peer_id id;
    const struct multiaddr *addresses; // for Bitswap; only ones that we can dial
    size_t address_count;
    const char *gateway_url; // NULL unless it offers trustless HTTP
    const char *gateway_ip;  // where that URL's host is, if the address says; else NULL
    enum reach reach;
    const char *found_by; // "dht", "lan-dht", "router" or "mdns"
    // A neighbour, which never said that it has the block; or a provider with no usable address.
    bool is_guess;
    bool is_repeat; // found before, and now with more addresses
};

struct provider_events {
    void (*found)(void *context, const struct provider *provider);
    // The last event. The report says how far it got: no network, no provider, providers only on
    // transports that we lack (named), or how many were found. There is no network if some were
    // asked and none could be reached.
    void (*ended)(void *context, const char *report, bool has_no_network);
};

struct routing_search *routing_find_providers(struct routing *routing,
                                              const struct routing_scope *scope,
                                              const struct cid *cid, uint64_t timeout_ms,
                                              const struct provider_events *events, void *context);

// Every address that the network has for one peer, reported as if it were a provider.
struct routing_search *routing_find_peer(struct routing *routing, const struct routing_scope *scope,
                                         const struct peer_id *id, uint64_t timeout_ms,
                                         const struct provider_events *events, void *context);

// Called once. `path` is "/ipfs/CID[/path]", or NULL with an error. It may be cached for
// `ttl_ms`, the least along the way.
typedef void name_callback(void *context, const char *path, uint64_t ttl_ms,
                           const struct error *error);

// Follows an IPNS name or a DNSLink domain, through any further names.
struct routing_search *routing_resolve_name(struct routing *routing,
                                            const struct routing_scope *scope, const char *name,
                                            uint64_t timeout_ms, name_callback *done,
                                            void *context);
// Called once. The record is empty if there is an error.
typedef void record_callback(void *context, struct view record, uint64_t ttl_ms,
                             const struct error *error);

// The newest valid record of one IPNS name, as it was signed.
struct routing_search *routing_find_record(struct routing *routing,
                                           const struct routing_scope *scope,
                                           const struct peer_id *name, uint64_t timeout_ms,
                                           record_callback *found, void *context);

struct record_receipt {
    size_t peers, routers; // that took the record
    const char *failures;  // "", or "; a router failed: ..." and the like
};

// Called once.
typedef void delivery_callback(void *context, const struct record_receipt *delivery);

// Gives a signed record to the scope's DHTs and routers.
struct routing_search *routing_deliver_record(struct routing *routing,
                                              const struct routing_scope *scope,
                                              const struct peer_id *name, struct view record,
                                              uint64_t timeout_ms, delivery_callback *done,
                                              void *context);
// Answers for it from now on, and pushes it to followers. False unless this is a daemon, and
// private or given a public scope.
bool routing_serve_record(struct routing *routing, const struct routing_scope *scope,
                          const struct peer_id *name, struct view record);

// No callback follows.
void routing_cancel(struct routing_search *search);

// A pin was made: announces it now. Announcing again later is routing's own business.
void routing_pinned(struct routing *routing, const struct cid *root, enum audience audience);

// Does nothing unless this is a public daemon.
void routing_serve_public_dht(struct routing *routing, bool is_on);

struct routing_stats {
    bool serves_public_dht;
    uint32_t public_peers, lan_peers; // in the routing tables
    uint32_t public_addresses;        // of ours; with none, nothing is announced to the public DHT
    uint64_t announced, announcements_waiting;
    uint64_t records_held;
};

struct routing_stats routing_stats(const struct routing *routing);
