// "status" and "peers": what the node is doing.
#include "daemon/core/figures.h"
#include "daemon/operations/operations.h"
#include "exchange/bitswap/bitswap.h"
#include "exchange/p2p/nat/nat.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <blockfetch_version.h>

static void add_figure(void *status, const struct figure *figure)
{
    field_set_number(status, figure->field, figure->value);
}

static void report_status(struct call *call)
{
    const struct core *core = call->core;
    const struct exchange *exchange = core->exchange;
    json_t *status =
        json_pack("{sb ss so ss sb so}", "daemon", core->is_daemon, "version", BLOCKFETCH_VERSION,
                  "repo", string_to_json(core->repository->path), "network", core_network(core),
                  "swarm_key", exchange->has_swarm_key, "addresses", core_addresses(core));
    if (core->is_daemon)
        json_object_set_new(status, "id",
                            json_string(peer_id_format(host_id(exchange->host)).text));
    if (core->nat != NULL) {
        const struct nat_status nat = nat_status(core->nat);
        json_object_set_new(status, "reachable", json_string(nat.reachable));
        json_object_set_new(status, "reachable_how", string_to_json(nat.explanation));
        json_object_set_new(status, "dht_server",
                            json_boolean(routing_stats(exchange->routing).serves_public_dht));
        json_object_set_new(status, "relay_service", json_boolean(core->config->relay_service));
    }
    if (core->gateway_url != NULL)
        json_object_set_new(status, "gateway", json_string(core->gateway_url));
    if (core->api_address != NULL)
        json_object_set_new(status, "api", string_to_json(core->api_address));
    figures_each(core, add_figure, status);
    call_finish(call, status);
}

const struct operation operation_status = { .name = "status", .step = report_status };

static json_t *describe_peer(const struct exchange *exchange, const struct peer_info *peer)
{
    const struct bitswap_stats stats = bitswap_stats(exchange->bitswap, &peer->id);
    json_t *item = json_pack("{ss so ss ss so}", "id", peer_id_format(&peer->id).text, "address",
                             string_to_json(multiaddr_format(&peer->address).text), "direction",
                             peer->inbound ? "inbound" : "outbound", "security",
                             peer->security == SECURITY_TLS ? "tls" : "noise", "agent",
                             string_to_json(peer->agent != NULL ? peer->agent : ""));
    field_set_number(item, "round_trip_us", peer->round_trip_us);
    field_set_number(item, "send_rate", stats.send_rate);
    field_set_number(item, "receive_rate", stats.receive_rate);
    field_set_number(item, "served_bytes", stats.sent_bytes);
    field_set_number(item, "useful_bytes", stats.useful_bytes);
    field_set_number(item, "duplicate_bytes", stats.duplicate_bytes);
    return item;
}

// A peer is valid only within one turn, so the list is taken whole and handed out in parts.
struct peer_listing {
    json_t *peers;
    size_t next;
};

static bool start_peers(struct call *call, const json_t *arguments, struct error *error)
{
    (void)arguments, (void)error;
    const struct exchange *exchange = call->core->exchange;
    struct peer_listing *listing = call->state;
    listing->peers = json_array();
    for (const struct peer_info *peer = NULL;
         (peer = host_next_peer(exchange->host, peer)) != NULL;)
        json_array_append_new(listing->peers, describe_peer(exchange, peer));
    return true;
}

static void list_peers(struct call *call)
{
    struct peer_listing *listing = call->state;
    for (; listing->next < json_array_size(listing->peers); listing->next++) {
        if (!call_has_room(call))
            return;
        call_add_item(call, json_incref(json_array_get(listing->peers, listing->next)));
    }
    call_finish(call, NULL);
}

static void fini_peers(struct call *call)
{
    json_decref(((struct peer_listing *)call->state)->peers);
}

const struct operation operation_peers = { "peers", sizeof(struct peer_listing), start_peers,
                                           list_peers, fini_peers };
