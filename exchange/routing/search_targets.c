#include "exchange/routing/search_targets.h"

struct search_targets search_targets_of(const struct routing_options *node,
                                        const struct routing_scope *scope)
{
    const struct routing_scope *daemon = node->daemon_scope;
    const bool node_is_private = daemon != NULL ? !daemon->public_network : node->private_mdns;
    const bool is_public = scope->public_network && !scope->only_named;
    // Even a public daemon's LAN DHT holds peers that a private request never named.
    const bool shares_node = is_public || (node_is_private && !scope->only_named);
    struct search_targets targets = {
        .public_network = is_public && (daemon == NULL || daemon->public_network),
        .daemon_dhts = daemon != NULL && shares_node,
        .mdns = node->mdns && shares_node,
        .only_named = scope->only_named,
    };
    for (size_t i = 0; i < scope->bootstrap.count; i++) {
        const char *peer = scope->bootstrap.items[i];
        if (!targets.daemon_dhts || !string_list_contains(&daemon->bootstrap, peer))
            string_list_add(&targets.bootstrap, view_of_string(peer));
    }
    string_list_merge(&targets.routers, &scope->routers);
    if (scope->gateways != NULL)
        string_list_merge(&targets.gateways, scope->gateways);
    string_list_merge(&targets.peers, &scope->bootstrap);
    if (scope->peers != NULL)
        string_list_merge(&targets.peers, scope->peers);
    proxies_inherit(&targets.proxies, &scope->proxies);
    return targets;
}

void search_targets_fini(struct search_targets *targets)
{
    string_list_fini(&targets->bootstrap);
    string_list_fini(&targets->routers);
    string_list_fini(&targets->gateways);
    string_list_fini(&targets->peers);
    proxies_fini(&targets->proxies);
}
