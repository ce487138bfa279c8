#include "exchange/fetch_scope.h"

void fetch_scope_copy(struct fetch_scope *copy, const struct fetch_scope *scope)
{
    *copy = (struct fetch_scope){
        .offline = scope->offline,
        .exclusive = scope->exclusive,
        .asker = scope->asker,
        .names_files = scope->names_files,
        .is_by_name = scope->is_by_name,
        .swarm = scope->swarm,
        .timeout_ms = scope->timeout_ms,
        .routing.public_network = scope->routing.public_network,
    };
    string_list_merge(&copy->peers, &scope->peers);
    string_list_merge(&copy->gateways, &scope->gateways);
    string_list_merge(&copy->routing.bootstrap, &scope->routing.bootstrap);
    string_list_merge(&copy->routing.routers, &scope->routing.routers);
    proxies_inherit(&copy->routing.proxies, &scope->routing.proxies);
}

void fetch_scope_fini(struct fetch_scope *scope)
{
    string_list_fini(&scope->peers);
    string_list_fini(&scope->gateways);
    string_list_fini(&scope->routing.bootstrap);
    string_list_fini(&scope->routing.routers);
    proxies_fini(&scope->routing.proxies);
}

bool peer_address_parse(const char *text, struct peer_address *peer, struct error *error)
{
    if (!multiaddr_parse(view_of_string(text), &peer->address, error))
        return false;
    peer->id.length = 0;
    if (!multiaddr_take_peer(&peer->address, &peer->id) && !multiaddr_is_dnsaddr(&peer->address))
        return FAIL(error, STATUS_USAGE,
                    "%s does not end in /p2p/ID, as the addresses from `id` do", text);
    if (peer->address.length == 0)
        return FAIL(error, STATUS_USAGE, "%s has no address in front, such as /ip4/IP/tcp/PORT",
                    text);
    const char *transport = multiaddr_missing_transport(&peer->address);
    return transport == NULL || transport_why_off(&peer->address) != NULL || // the node decides

           FAIL(error, STATUS_USAGE,
                "%s needs %s, which blockfetch lacks: use the peer's TCP address", text, transport);
}
