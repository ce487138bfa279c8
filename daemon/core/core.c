#include "daemon/core/core.h"

enum { MAX_SHOWN_ADDRESSES = 64 };

const char *core_control_group(const struct core *core)
{
    return core->is_daemon ? core->config->control_group : NULL;
}

const char *core_network(const struct core *core)
{
    const bool is_public =
        core->config->network == NETWORK_PUBLIC && !core->exchange->has_swarm_key;
    return is_public ? "public" : "private";
}

json_t *core_addresses(const struct core *core)
{
    const struct host *host = core->exchange->host;
    struct multiaddr addresses[MAX_SHOWN_ADDRESSES];
    const size_t count = host_addresses(host, addresses, COUNT_OF(addresses));
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_sprintf("%s/p2p/%s", multiaddr_format(&addresses[i]).text,
                                                  peer_id_format(host_id(host)).text));
    return array;
}
