// Finds the providers of a CID: merges what DHTs, routers and mDNS say, filters the addresses,
// looks up providers that came without a usable one, and says how far it got.
#include "exchange/routing/search.h"
#include "runtime/base/table.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    // Usable ones from the routers, and as many from the DHTs: either may list only dead ones.
    ENOUGH_PROVIDERS = 48,
    MAX_PEERS = 1024,        // later ones are ignored
    MAX_INQUIRIES = 16,      // over it, lookups of providers without addresses wait
    MAX_UNUSABLE_SOUGHT = 8, // providers looked up although they came with addresses
    MAX_GATEWAYS = 4,        // HTTP addresses of one provider
    MAX_NAMED_TRANSPORTS = 8,
    MDNS_WAIT_MS = 1000,
};

// A peer that is said to provide, or a neighbour.
struct found_peer {
    struct table_entry entry;
    struct link unlocated;
    struct contact contact; // every address that the caller has had
    struct string_list gateways;
    const char *found_by;
    bool is_provider, was_sought, was_guessed;
};

struct http_address {
    int rank; // 0 for none
    struct multiaddr_text url;
    char ip[INET6_ADDRSTRLEN]; // if the URL has the name of an /sni in its place
};

// On its way to the caller.
struct finding {
    struct link link;
    struct contact contact;
    struct http_address gateway;
    const char *found_by;
    bool is_guess, is_repeat;
};

struct provider_search {
    struct routing_search search;
    const struct provider_events *events;
    void *context;
    struct table peers;
    struct list unlocated, unusable, findings;
    bool is_for_a_peer; // whose addresses are all wanted, since the first may be stale
    struct mdns_listener listener;
    struct timer mdns_wait;
    size_t providers, usable, usable_by_router, neighbours, unusable_sought;
    struct string_list missing_transports;
    bool saw_local_address;
};

static const char by_router[] = "router";

static struct provider_search *provider_search_of(struct routing_search *search)
{
    return CONTAINER_OF(search, struct provider_search, search);
}

static struct found_peer *find_found_peer(const struct provider_search *self,
                                          const struct peer_id *id)
{
    return TABLE_FIND(&self->peers, peer_id_bytes(id), struct found_peer, entry);
}

static struct found_peer *add_found_peer(struct provider_search *self, const struct peer_id *id)
{
    struct found_peer *found = find_found_peer(self, id);
    if (found != NULL || table_count(&self->peers) == MAX_PEERS ||
        peer_id_equal(id, host_id(self->search.routing->options.host)))
        return found;
    found = NEW(struct found_peer);
    found->contact = (struct contact){ .id = *id, .reach = REACH_ANYWHERE };
    table_add(&self->peers, &found->entry, peer_id_bytes(&found->contact.id));
    return found;
}

static void queue_finding(struct provider_search *self, const struct finding *finding)
{
    struct finding *queued = NEW(struct finding);
    *queued = *finding;
    list_append(&self->findings, &queued->link);
    task_wake(&self->search.task);
}

static void note_missing_transport(struct provider_search *self, const char *name)
{
    if (name != NULL && self->missing_transports.count < MAX_NAMED_TRANSPORTS &&
        !string_list_contains(&self->missing_transports, name))
        string_list_add(&self->missing_transports, view_of_string(name));
}

// A name may have addresses of both families, and comes with a certificate more often than an IP.
static int gateway_rank(const char *url, const struct endpoint *endpoint)
{
    return 1 + 4 * (strncmp(url, "https:", strlen("https:")) == 0) +
           2 * (endpoint->kind == ENDPOINT_DNS) + (endpoint->family != AF_INET6);
}

// Keeps the best, best first.
static void offer_gateway(struct http_address best[static MAX_GATEWAYS + 1],
                          const struct multiaddr_text *url, const struct endpoint *endpoint)
{
    struct http_address offered = { .rank = gateway_rank(url->text, endpoint), .url = *url };
    if (endpoint->kind == ENDPOINT_IP && strstr(url->text, endpoint->name) == NULL)
        snprintf(offered.ip, sizeof offered.ip, "%.*s", (int)sizeof offered.ip - 1, endpoint->name);
    size_t place = MAX_GATEWAYS;
    for (; place > 0 && best[place - 1].rank < offered.rank; place--)
        best[place] = best[place - 1];
    best[place] = offered;
}

static void sort_address(struct provider_search *self, const struct router_peer *peer,
                         struct multiaddr address, struct contact *contact,
                         struct http_address *gateways)
{
    struct peer_id named;
    struct multiaddr_text url;
    struct endpoint endpoint;
    multiaddr_take_peer(&address, &named);
    if (multiaddr_http_url(&address, &url) && multiaddr_endpoint(&address, &endpoint)) {
        if (endpoint.kind == ENDPOINT_IP &&
            !reach_allows(peer->reach, (const struct sockaddr *)&endpoint.socket))
            self->saw_local_address = true;
        else if (peer->offers_http)
            offer_gateway(gateways, &url, &endpoint);
    } else if (peer->offers_bitswap) {
        const enum address_verdict verdict = contact_add_address(contact, &address);
        self->saw_local_address |= verdict == ADDRESS_OUT_OF_REACH;
        if (verdict == ADDRESS_LACKS_TRANSPORT)
            note_missing_transport(self, multiaddr_missing_transport(&address));
    }
}

// The next that the caller has not had, if there is one.
static bool take_gateway(struct found_peer *found, const struct http_address *best,
                         struct http_address *out)
{
    for (size_t i = 0; i < MAX_GATEWAYS && best[i].rank > 0; i++) {
        const char *url = best[i].url.text;
        if (found->gateways.count < MAX_GATEWAYS && !string_list_contains(&found->gateways, url)) {
            string_list_add(&found->gateways, view_of_string(url));
            *out = best[i];
            return true;
        }
    }
    return false;
}

// Hands the provider over if this description adds a way to reach it.
static void consider(struct provider_search *self, struct found_peer *found,
                     const struct router_peer *peer)
{
    struct finding finding = { .contact = { .id = found->contact.id, .reach = peer->reach },
                               .found_by = found->found_by };
    struct http_address gateways[MAX_GATEWAYS + 1] = { 0 };
    for (size_t i = 0; i < peer->record.address_count; i++) {
        struct multiaddr address;
        struct error ignored;
        if (multiaddr_decode(peer->record.addresses[i], &address, &ignored))
            sort_address(self, peer, address, &finding.contact, gateways);
    }
    note_missing_transport(self, peer->other_protocol);
    const struct peer_info *connected =
        peer->offers_bitswap ? host_peer(self->search.routing->options.host, &found->contact.id)
                             : NULL;
    if (connected != NULL && finding.contact.length == 0)
        finding.contact = contact_of_peer(connected, peer->reach);

    finding.is_repeat = found->contact.length > 0 || found->gateways.count > 0;
    const bool adds_gateway = take_gateway(found, gateways, &finding.gateway);
    if (contact_merge(&found->contact, &finding.contact) || adds_gateway) {
        self->usable += !finding.is_repeat;
        self->usable_by_router += !finding.is_repeat && found->found_by == by_router;
        self->search.has_result = found->was_sought = true;
        list_remove(&found->unlocated);
        do {
            queue_finding(self, &finding);
            finding.contact.length = 0;
            finding.is_repeat = true;
        } while (take_gateway(found, gateways, &finding.gateway));
    } else if (peer->offers_bitswap && !found->was_sought) {
        found->was_sought = true;
        list_append(peer->record.address_count == 0 ? &self->unlocated : &self->unusable,
                    &found->unlocated);
        task_wake(&self->search.task);
    }
}

static bool has_enough(const struct provider_search *self, const char *source)
{
    return (source == by_router ? self->usable_by_router : self->usable - self->usable_by_router) >=
           ENOUGH_PROVIDERS;
}

static void on_provider(struct provider_search *self, const struct router_peer *peer,
                        const char *source)
{
    struct found_peer *found = add_found_peer(self, &peer->record.id);
    if (found == NULL || (!found->is_provider && has_enough(self, source)))
        return;
    self->providers += !found->is_provider;
    found->is_provider = true;
    found->found_by = source;
    consider(self, found, peer);
}

static bool on_dht_reply(struct routing_search *search, enum dht_message_type type, struct view key,
                         const struct dht_message *reply, enum reach reach, const char *source)
{
    struct provider_search *self = provider_search_of(search);
    struct router_peer peer = { .offers_bitswap = true, .offers_http = true, .reach = reach };
    if (type == DHT_GET_PROVIDERS) {
        for (size_t i = 0; i < reply->provider_count; i++) {
            if (peer_record_decode(reply->providers[i], &peer.record))
                on_provider(self, &peer, source);
        }
        return !has_enough(self, source);
    }
    struct found_peer *sought = TABLE_FIND(&self->peers, key, struct found_peer, entry);
    if (sought == NULL) // it is ourselves
        return true;
    for (size_t i = 0; i < reply->closer_count; i++) {
        if (peer_record_decode(reply->closer[i], &peer.record) &&
            peer_id_equal(&peer.record.id, &sought->contact.id))
            consider(self, sought, &peer);
    }
    return self->is_for_a_peer || sought->contact.length == 0;
}

static void on_router_peer(struct routing_search *search, enum router_question question,
                           const struct router_peer *peer)
{
    struct provider_search *self = provider_search_of(search);
    struct found_peer *sought = find_found_peer(self, &peer->record.id);
    if (question == ROUTER_PROVIDERS)
        on_provider(self, peer, by_router);
    else if (sought != NULL && sought->is_provider)
        consider(self, sought, peer);
}

static void on_neighbour(struct mdns_listener *listener, const struct contact *neighbour)
{
    struct provider_search *self = CONTAINER_OF(listener, struct provider_search, listener);
    struct found_peer *found = add_found_peer(self, &neighbour->id);
    if (found == NULL || found->was_guessed || found->contact.length > 0)
        return;
    found->was_guessed = true;
    self->neighbours++;
    queue_finding(self,
                  &(struct finding){ .contact = *neighbour, .found_by = "mdns", .is_guess = true });
}

static void describe(const struct provider_search *self, struct buffer *out)
{
    const size_t count = self->usable > 0 ? self->usable : self->providers;
    if (count > 0)
        buffer_printf(out, "found %zu provider%s", count, count == 1 ? "" : "s");
    else if (self->neighbours > 0 && self->search.peers_answered == 0)
        buffer_printf(out, "no provider found");
    else
        search_describe_miss(&self->search, "no provider found", out);

    if (self->usable == 0 && count > 0) {
        const struct string_list *missing = &self->missing_transports;
        buffer_printf(out, ", but %s",
                      missing->count > 0 || self->saw_local_address ? "only"
                                                                    : "with no known address");
        for (size_t i = 0; i < missing->count; i++)
            buffer_printf(out, "%s%.64s", i == 0 ? " on transports that blockfetch lacks: " : ", ",
                          missing->items[i]);
        if (self->saw_local_address)
            buffer_printf(out, "%s at local addresses, which a public source may not send us to",
                          missing->count > 0 ? "; or" : "");
    }
    if (self->search.targets.mdns)
        buffer_printf(out, "; mDNS neighbours: %zu", self->neighbours);
    search_describe_failures(&self->search, out);
}

static void finding_free(struct finding *finding)
{
    list_remove(&finding->link);
    free(finding);
}

// The caller may cancel the search, which is therefore not touched afterwards.
static void deliver(struct provider_search *self, struct finding *finding)
{
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    const struct provider provider = {
        .id = finding->contact.id,
        .addresses = addresses,
        .address_count = contact_addresses(&finding->contact, addresses),
        .gateway_url = finding->gateway.rank > 0 ? finding->gateway.url.text : NULL,
        .gateway_ip = finding->gateway.ip[0] != '\0' ? finding->gateway.ip : NULL,
        .reach = finding->contact.reach,
        .found_by = finding->found_by,
        .is_guess = finding->is_guess,
        .is_repeat = finding->is_repeat,
    };
    task_wake(&self->search.task);
    self->events->found(self->context, &provider);
    finding_free(finding);
}

static struct search_question question_about(const struct peer_id *id, struct peer_id_text *text)
{
    *text = peer_id_format(id);
    return (struct search_question){ DHT_FIND_NODE, peer_id_bytes(id), .for_routers = ROUTER_PEERS,
                                     .subject = text->text };
}

static void locate_next(struct provider_search *self, struct list *peers)
{
    const struct found_peer *sought = LIST_POP(peers, struct found_peer, unlocated);
    struct peer_id_text text;
    const struct search_question question = question_about(&sought->contact.id, &text);
    search_ask_aside(&self->search, &question);
}

// Most that list only addresses of no use have no others, so a lookup is worth its cost only while
// there is nobody else. Otherwise it is left to the caller.
static void handle_unusable(struct provider_search *self)
{
    if (self->usable == 0 && self->unusable_sought++ < MAX_UNUSABLE_SOUGHT) {
        locate_next(self, &self->unusable);
        return;
    }
    const struct found_peer *found = LIST_POP(&self->unusable, struct found_peer, unlocated);
    queue_finding(self, &(struct finding){ .contact = found->contact,
                                           .found_by = found->found_by,
                                           .is_guess = true });
}

static void step(struct routing_search *search)
{
    struct provider_search *self = provider_search_of(search);
    if (self->findings.count > 0) {
        deliver(self, LIST_POP(&self->findings, struct finding, link));
        return;
    }
    if (!search->is_out_of_time) {
        if (self->unlocated.count > 0 && self->usable < ENOUGH_PROVIDERS &&
            search->inquiries.count < MAX_INQUIRIES) {
            locate_next(self, &self->unlocated);
            return;
        }
        if (self->unusable.count > 0) {
            handle_unusable(self);
            return;
        }
        if (search->inquiries.count > 0 || timer_is_running(&self->mdns_wait))
            return;
    }
    struct buffer report = { 0 };
    describe(self, &report);
    const struct provider_events *events = self->events;
    void *context = self->context;
    const bool has_no_network =
        search_has_no_network(search) && self->providers + self->neighbours == 0;
    routing_cancel(search);
    events->ended(context, buffer_string(&report), has_no_network);
    buffer_fini(&report);
}

static void on_mdns_wait_over(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct provider_search, mdns_wait)->search.task);
}

static void provider_search_free(struct routing_search *search)
{
    struct provider_search *self = provider_search_of(search);
    list_remove(&self->listener.link);
    timer_stop(&self->mdns_wait);
    LIST_EACH (struct finding, finding, &self->findings, link)
        finding_free(finding);
    TABLE_EACH (struct found_peer, found, &self->peers, entry) {
        table_remove(&self->peers, &found->entry);
        string_list_fini(&found->gateways);
        free(found);
    }
    string_list_fini(&self->missing_transports);
    free(self);
}

static struct provider_search *
provider_search_new(struct routing *routing, const struct routing_scope *scope, uint64_t timeout_ms,
                    const struct provider_events *events, void *context)
{
    static const struct search_kind kind = {
        .dht_reply = on_dht_reply,
        .router_peer = on_router_peer,
        .step = step,
        .free = provider_search_free,
    };
    struct provider_search *self = NEW(struct provider_search);
    self->events = events;
    self->context = context;
    self->listener.heard = on_neighbour;
    timer_init(&self->mdns_wait, routing->runtime, on_mdns_wait_over);
    search_init(&self->search, &kind, routing, scope, timeout_ms);
    return self;
}

struct routing_search *routing_find_peer(struct routing *routing, const struct routing_scope *scope,
                                         const struct peer_id *id, uint64_t timeout_ms,
                                         const struct provider_events *events, void *context)
{
    struct provider_search *self = provider_search_new(routing, scope, timeout_ms, events, context);
    self->is_for_a_peer = true;
    struct found_peer *sought = add_found_peer(self, id);
    if (sought != NULL)
        sought->is_provider = sought->was_sought = true;
    struct peer_id_text text;
    const struct search_question question = question_about(id, &text);
    search_ask(&self->search, &question);
    return &self->search;
}

struct routing_search *routing_find_providers(struct routing *routing,
                                              const struct routing_scope *scope,
                                              const struct cid *cid, uint64_t timeout_ms,
                                              const struct provider_events *events, void *context)
{
    struct provider_search *self = provider_search_new(routing, scope, timeout_ms, events, context);
    const struct cid for_routers = cid_with_codec(cid, cid->codec); // their API has version 1 only
    search_ask(&self->search,
               &(struct search_question){ DHT_GET_PROVIDERS, cid_multihash(cid),
                                          .for_routers = ROUTER_PROVIDERS,
                                          .subject = cid_format(&for_routers).text });
    struct mdns *mdns = self->search.targets.mdns ? routing_mdns(routing) : NULL;
    if (mdns != NULL) {
        mdns_ask(mdns, &self->listener);
        timer_start(&self->mdns_wait, MDNS_WAIT_MS);
    }
    return &self->search;
}
