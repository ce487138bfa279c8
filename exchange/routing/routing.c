#include "exchange/routing/routing.h"

#include "exchange/routing/public_network.h"
#include "exchange/routing/routing_state.h"
#include "exchange/routing/search_targets.h"
#include "runtime/base/log.h"

#include <stdlib.h>

enum { FIRST_REJOIN_MS = 3000, REJOIN_INTERVAL_MS = 60000, MAX_SEEDS = 256 };

static void add_seed(struct dht *dht, const char *address, enum reach reach)
{
    struct contact seed;
    struct error error;
    if (!contact_parse(address, &seed, &error)) {
        log_warn("bootstrap peer: %s", error.message);
        return;
    }
    seed.reach = reach;
    dht_add_seed(dht, &seed);
}

static void add_named_seed(struct dht *dht, struct dns *dns, const char *text)
{
    struct multiaddr address;
    struct peer_id id;
    struct error ignored;
    if (multiaddr_parse(view_of_string(text), &address, &ignored) &&
        !multiaddr_take_peer(&address, &id) && multiaddr_is_dnsaddr(&address))
        dht_add_seed_name(dht, dns, &address);
    else
        add_seed(dht, text, REACH_ANYWHERE);
}

void dht_pair_init(struct dht_pair *pair, const struct routing *routing, bool is_public,
                   const struct string_list *bootstrap)
{
    struct host *host = routing->options.host;
    for (enum dht_kind kind = DHT_PUBLIC; kind <= DHT_LAN; kind++) {
        struct host_transport *transport = &pair->transports[kind];
        host_transport_init(transport, routing->runtime, host, kind, is_public && kind == DHT_LAN);
        dht_init(&pair->dhts[kind], routing->runtime, &transport->transport, kind, host_id(host));
        for (size_t i = 0; i < bootstrap->count; i++)
            add_named_seed(&pair->dhts[kind], routing->options.dns, bootstrap->items[i]);
    }
}

void dht_pair_fini(struct dht_pair *pair)
{
    for (size_t kind = 0; kind < DHT_KINDS; kind++)
        dht_fini(&pair->dhts[kind]);
}

void routing_join_public_network(struct routing *routing)
{
    if (routing->known_peers != NULL)
        return;
    struct dht *dht = &routing->own.dhts[DHT_PUBLIC];
    for (const char *const *address = public_bootstrap_peers; *address != NULL; address++)
        add_seed(dht, *address, REACH_PUBLIC_ONLY);
    routing->known_peers = known_peers_new(dht, routing->options.store);
}

const struct router *routing_public_routers(const struct routing *routing)
{
    return routing->autoconf.urls.count > 0 ? routing->autoconf.routers : public_routers;
}

void routing_adopt_autoconf(struct routing *routing, struct view document)
{
    struct dht *dht = &routing->own.dhts[DHT_PUBLIC];
    autoconf_fini(&routing->autoconf);
    routing->autoconf = autoconf_parse(document);
    for (size_t i = 0; i < routing->autoconf.bootstrap.count && dht->seed_count < MAX_SEEDS; i++)
        add_seed(dht, routing->autoconf.bootstrap.items[i], REACH_PUBLIC_ONLY);
}

static void on_rejoin_ended(void *routing, const char *report, bool has_no_network)
{
    (void)report, (void)has_no_network;
    ((struct routing *)routing)->rejoining = NULL;
}

// Any search finds other ways into the public DHT, and a daemon needs one to announce.
static void rejoin(struct timer *timer)
{
    static const struct provider_events events = { .ended = on_rejoin_ended };
    struct routing *routing = CONTAINER_OF(timer, struct routing, rejoin);
    timer_start(timer, REJOIN_INTERVAL_MS);
    if (routing->own.dhts[DHT_PUBLIC].table.proven_count == 0 && routing->rejoining == NULL)
        routing->rejoining =
            routing_find_peer(routing, &routing->daemon_scope, host_id(routing->options.host),
                              REJOIN_INTERVAL_MS / 2, &events, routing);
}

struct mdns *routing_mdns(struct routing *routing)
{
    if (routing->mdns != NULL)
        return routing->mdns;
    struct error error;
    routing->mdns = mdns_open(routing->runtime, routing->options.host,
                              routing->options.daemon_scope != NULL, &error);
    if (routing->mdns == NULL)
        log_warn("%s", error.message);
    return routing->mdns;
}

static size_t own_addresses(void *host, struct multiaddr *out, size_t capacity)
{
    return host_addresses(host, out, capacity);
}

static void on_own_change(struct host_observer *observer)
{
    const struct routing *routing = CONTAINER_OF(observer, struct routing, observer);
    for (size_t kind = 0; kind < DHT_KINDS; kind++)
        if (routing->announcers[kind] != NULL)
            announcer_wake(routing->announcers[kind]);
}

void routing_serve_public_dht(struct routing *routing, bool is_on)
{
    if (is_on && routing->public_server == NULL && routing->daemon_scope.public_network) {
        routing->public_server =
            dht_server_new(&routing->own.dhts[DHT_PUBLIC], &routing->options, false);
    } else if (!is_on && routing->public_server != NULL) {
        dht_server_free(routing->public_server);
        routing->public_server = NULL;
    }
}

static void start_daemon(struct routing *routing)
{
    const struct routing_options *options = &routing->options;
    const bool is_public = routing->daemon_scope.public_network;
    if (is_public) {
        routing_join_public_network(routing);
        timer_init(&routing->rejoin, routing->runtime, rejoin);
        timer_start(&routing->rejoin, FIRST_REJOIN_MS);
    }
    if (options->mdns)
        routing_mdns(routing);
    routing->observer.own_change = on_own_change;
    host_observe(options->host, &routing->observer);
    routing->server = dht_server_new(&routing->own.dhts[DHT_LAN], options, is_public);
    for (size_t kind = 0; kind < DHT_KINDS; kind++) {
        struct dht *dht = &routing->own.dhts[kind];
        if (kind == DHT_PUBLIC && dht->seed_count + dht->seed_name_count == 0)
            continue;
        refresher_start(&routing->refreshers[kind], dht);
        const struct announcer_options announcing = {
            dht, options->store, options->provide, own_addresses, options->host, options->audience
        };
        if (options->provide != PROVIDE_OFF)
            routing->announcers[kind] = announcer_new(&announcing);
    }
}

struct routing *routing_new(struct runtime *runtime, const struct routing_options *options)
{
    struct routing *routing = NEW(struct routing);
    routing->runtime = runtime;
    routing->options = *options;
    const struct routing_scope *given = options->daemon_scope;
    struct routing_scope *scope = &routing->daemon_scope;
    if (given != NULL) {
        scope->public_network = given->public_network;
        string_list_merge(&scope->bootstrap, &given->bootstrap);
        string_list_merge(&scope->routers, &given->routers);
        proxies_inherit(&scope->proxies, &given->proxies);
        routing->options.daemon_scope = scope;
    }
    dht_pair_init(&routing->own, routing, scope->public_network, &scope->bootstrap);
    if (given != NULL)
        start_daemon(routing);
    return routing;
}

void routing_close(struct routing *routing)
{
    timer_stop(&routing->rejoin);
    if (routing->rejoining != NULL)
        routing_cancel(routing->rejoining);
    for (size_t kind = 0; kind < DHT_KINDS; kind++) {
        refresher_stop(&routing->refreshers[kind]);
        if (routing->announcers[kind] != NULL)
            announcer_free(routing->announcers[kind]);
    }
    list_remove(&routing->observer.link);
    routing_serve_public_dht(routing, false);
    if (routing->server != NULL)
        dht_server_free(routing->server);
    if (routing->mdns != NULL)
        mdns_close(routing->mdns);
    if (routing->known_peers != NULL)
        known_peers_free(routing->known_peers);
    dht_pair_fini(&routing->own);
    router_backoff_fini(&routing->router_backoff);
    string_list_fini(&routing->daemon_scope.bootstrap);
    string_list_fini(&routing->daemon_scope.routers);
    proxies_fini(&routing->daemon_scope.proxies);
    autoconf_fini(&routing->autoconf);
    free(routing);
}

bool routing_can_search(const struct routing *routing, const struct routing_scope *scope)
{
    struct search_targets targets = search_targets_of(&routing->options, scope);
    const bool can = targets.public_network || targets.mdns || targets.bootstrap.count > 0 ||
                     targets.routers.count > 0 ||
                     (targets.daemon_dhts && dht_has_entry_point(&routing->own.dhts[DHT_LAN]));
    search_targets_fini(&targets);
    return can;
}

void routing_pinned(struct routing *routing, const struct cid *root, enum audience audience)
{
    for (size_t kind = 0; kind < DHT_KINDS; kind++) {
        if (routing->announcers[kind] != NULL && audience >= routing->options.audience)
            announcer_add(routing->announcers[kind], root);
    }
}

struct routing_stats routing_stats(const struct routing *routing)
{
    struct routing_stats stats = {
        .public_peers = (uint32_t)routing->own.dhts[DHT_PUBLIC].table.proven_count,
        .lan_peers = (uint32_t)routing->own.dhts[DHT_LAN].table.proven_count,
        .records_held = routing->server != NULL ? dht_server_record_count(routing->server) : 0,
    };
    stats.serves_public_dht = routing->public_server != NULL;
    if (stats.serves_public_dht)
        stats.records_held += dht_server_record_count(routing->public_server);
    struct multiaddr addresses[PEER_RECORD_MAX_ADDRESSES];
    const size_t count = host_addresses(routing->options.host, addresses, COUNT_OF(addresses));
    for (size_t i = 0; i < count; i++)
        stats.public_addresses += !address_is_local(&addresses[i]);
    for (size_t kind = 0; kind < DHT_KINDS; kind++) {
        if (routing->announcers[kind] != NULL)
            announcer_add_stats(routing->announcers[kind], &stats);
    }
    return stats;
}
