#include "exchange/exchange.h"

#include "exchange/bitswap/bitswap.h"
#include "exchange/http/client.h"
#include "exchange/kept_peers.h"
#include "exchange/scheduler.h"
#include "exchange/swarm/streams.h"
#include "runtime/base/log.h"

#include <stdlib.h>

void exchange_keep_peer(struct exchange *exchange, const char *address)
{
    struct peer_address peer;
    struct error error;
    if (!exchange->is_daemon || string_list_contains(&exchange->daemon_scope.peers, address) ||
        !peer_address_parse(address, &peer, &error))
        return;
    string_list_add(&exchange->daemon_scope.peers, view_of_string(address));
    kept_peers_add(&exchange->kept_peers, exchange->runtime, exchange->host, &peer);
}

static bool start_listening(struct host *host, const struct exchange_options *options,
                            struct error *error)
{
    struct multiaddr address;
    for (size_t i = 0; i < options->announce.count; i++) {
        struct peer_id own_id;
        if (!multiaddr_parse(view_of_string(options->announce.items[i]), &address, error))
            return false;
        multiaddr_take_peer(&address, &own_id);
        host_add_announced_address(host, &address);
    }
    for (size_t i = 0; i < options->listen.count; i++) {
        if (multiaddr_parse(view_of_string(options->listen.items[i]), &address, error) &&
            host_listen(host, &address, error))
            continue;
        if (!options->listen_is_default)
            return false;
        if (i == 0)
            return FAIL_WITHIN(error, "the default address cannot be used (--listen sets another)");
        log_info("%s", error->message);
    }
    return true;
}

static void adopt_daemon_scope(struct exchange *exchange, const struct fetch_scope *scope)
{
    exchange->is_daemon = true;
    fetch_scope_copy(&exchange->daemon_scope, scope);
    string_list_fini(&exchange->daemon_scope.peers);
    if (exchange->has_swarm_key)
        exchange->daemon_scope.routing.public_network = false;
    for (size_t i = 0; i < scope->peers.count && !scope->offline; i++)
        exchange_keep_peer(exchange, scope->peers.items[i]);
}

struct exchange *exchange_new(struct runtime *runtime, const struct exchange_options *options,
                              struct error *error)
{
    struct exchange *exchange = NEW(struct exchange);
    exchange->runtime = runtime;
    exchange->has_swarm_key = options->swarm_key != NULL;
    exchange->upload_limit.bytes_per_second = options->upload_rate;
    exchange->dns = dns_new(runtime, options->dns_server);
    const struct host_options host_options = {
        .identity = options->identity,
        .dns = exchange->dns,
        .security = options->security,
        .swarm_key = options->swarm_key,
        .max_connections = options->max_connections,
        .upload_limit = &exchange->upload_limit,
        .proxies = options->daemon_scope != NULL ? &options->daemon_scope->routing.proxies : NULL,
    };
    exchange->host = host_new(runtime, &host_options);

    const bool is_daemon = options->daemon_scope != NULL;
    if (is_daemon && !start_listening(exchange->host, options, error)) {
        host_close(exchange->host);
        dns_close(exchange->dns);
        free(exchange);
        return NULL;
    }
    if (is_daemon)
        adopt_daemon_scope(exchange, options->daemon_scope);

    const bool is_private =
        exchange->has_swarm_key || (is_daemon && !exchange->daemon_scope.routing.public_network);
    exchange->peers_audience = is_private ? AUDIENCE_PRIVATE : AUDIENCE_PUBLIC;

    exchange->http = http_client_new(runtime, exchange->dns);
    exchange->bitswap = bitswap_new(runtime, exchange->host, is_daemon ? options->store : NULL,
                                    exchange->peers_audience);
    exchange->scheduler = scheduler_new(runtime, options->download_rate);
    const struct swarm_streams_options swarm_options = {
        .host = exchange->host,
        .bitswap = exchange->bitswap,
        .store = options->store,
        .peers_audience = exchange->peers_audience,
        .is_daemon = is_daemon,
        .listen = options->listen_is_default ? NULL : &options->listen,
    };
    exchange->swarm_streams = swarm_streams_new(runtime, &swarm_options);
    exchange->swarms = swarm_streams_swarms(exchange->swarm_streams);
    const bool joins = is_daemon && !options->daemon_scope->offline;
    const struct routing_options routing_options = {
        .host = exchange->host,
        .dns = exchange->dns,
        .http = exchange->http,
        .store = options->store,
        .audience = exchange->peers_audience,
        .daemon_scope = joins ? &exchange->daemon_scope.routing : NULL,
        .provide = options->provide,
        .mdns = options->mdns,
        .private_mdns = options->private_mdns,
    };
    exchange->routing = routing_new(runtime, &routing_options);
    return exchange;
}

void exchange_close(struct exchange *exchange)
{
    kept_peers_fini(&exchange->kept_peers);
    routing_close(exchange->routing);
    swarm_streams_close(exchange->swarm_streams);
    scheduler_free(exchange->scheduler);
    bitswap_close(exchange->bitswap);
    http_client_close(exchange->http);
    host_close(exchange->host);
    dns_close(exchange->dns);
    fetch_scope_fini(&exchange->daemon_scope);
    free(exchange);
}

void exchange_complete_scope(const struct exchange *exchange, struct fetch_scope *scope)
{
    // A name tells as much as a CID, so --peer and --gateway keep it from everyone else too.
    scope->routing.only_named = scope->exclusive;
    scope->routing.gateways = &scope->gateways;
    scope->routing.peers = &scope->peers;
    if (exchange->has_swarm_key)
        scope->routing.public_network = false;
    if (!exchange->is_daemon)
        return;

    const struct fetch_scope *daemon = &exchange->daemon_scope;
    scope->offline |= daemon->offline;
    if (scope->swarm == SWARM_IF_PUBLIC && !scope->exclusive)
        scope->swarm = daemon->swarm;
    scope->routing.public_network &= daemon->routing.public_network;
    proxies_inherit(&scope->routing.proxies, &daemon->routing.proxies);
    if (scope->exclusive)
        return;
    string_list_merge(&scope->peers, &daemon->peers);
    string_list_merge(&scope->gateways, &daemon->gateways);
    // A public daemon's entry points lead to the public network, which a private fetch must avoid.
    if (scope->routing.public_network == daemon->routing.public_network) {
        string_list_merge(&scope->routing.bootstrap, &daemon->routing.bootstrap);
        string_list_merge(&scope->routing.routers, &daemon->routing.routers);
    }
}

enum audience exchange_audience(const struct exchange *exchange, const struct fetch_scope *scope)
{
    return scope->routing.public_network ? exchange->peers_audience : AUDIENCE_PRIVATE;
}

void exchange_block_added(struct exchange *exchange, struct block *block, enum audience audience)
{
    scheduler_supply(exchange->scheduler, block);
    swarms_block_stored(exchange->swarms, &block->cid);
    if (audience >= exchange->peers_audience) // a second DONT_HAVE would tell that it has come
        bitswap_block_added(exchange->bitswap, block);
}

void exchange_reference_added(struct exchange *exchange, const struct cid *cid,
                              enum audience audience)
{
    if (audience >= exchange->peers_audience) // Bitswap reads the data from the store
        bitswap_block_added(exchange->bitswap, &(struct block){ .cid = *cid });
}
