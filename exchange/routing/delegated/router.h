// Asks a delegated router (IPFS specs, http-routing-v1) for providers, a peer or an IPNS record.
#pragma once

#include "exchange/routing/common/peer_record.h"
#include "exchange/routing/routing.h"

struct router_query;

enum router_question {
    ROUTER_PROVIDERS,
    ROUTER_PEERS,
    ROUTER_IPNS,
    ROUTER_CLOSEST_PEERS,
    ROUTER_PUT_IPNS,
    ROUTER_AUTOCONF, // of no router, but asked in the same way
};

#define SERVES(question) (1U << (question))
#define SERVES_ALL (SERVES(ROUTER_AUTOCONF) - 1)

struct router {
    const char *url;
    enum reach reach;   // ANYWHERE if the user named it
    unsigned questions; // a set, made with SERVES
    bool is_gateway;    // which has IPNS records under another path
};

struct router_peer {
    struct peer_record record;
    bool offers_bitswap, offers_http; // both, if the router does not say
    const char *other_protocol;       // one that we lack, or NULL
    enum reach reach;
};

// The query must not be cancelled from its own events. It is gone after `ended`, whose error is
// STATUS_NOT_FOUND only if the router could not be reached. `retry_after_ms` is how long it asked
// to be left alone, or 0.
struct router_events {
    void (*peer)(void *context, const struct router_peer *peer);
    void (*document)(void *context, struct view bytes); // an unverified IPNS record, or autoconf
    void (*ended)(void *context, const struct error *error, uint64_t retry_after_ms);
};

// `subject` is the CID, peer id or name, as text. `proxies` and what is put are borrowed until the
// query is gone. No event is raised inside this call.
struct router_query *router_ask(const struct routing_options *services,
                                const struct proxies *proxies, const struct router *router,
                                enum router_question question, const char *subject, struct view put,
                                const struct router_events *events, void *context);
// Whether the question is asked under that path, as "/routing/v1/peers".
bool router_question_has_path(enum router_question question, struct view path);
// Accepts NULL.
void router_cancel(struct router_query *query);
