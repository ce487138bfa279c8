// "status" and "peers": what the node is doing.
#include "daemon/gateway/gateway.h"
#include "daemon/operations/operations.h"
#include "exchange/bitswap/bitswap.h"
#include "exchange/scheduler.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <unistd.h>

struct figure {
    const char *name;
    uint64_t value;
};

static void add_figures(json_t *object, const struct figure *figures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        field_set_number(object, figures[i].name, figures[i].value);
}

static uint64_t count_peers(const struct host *host)
{
    uint64_t count = 0;
    for (const struct peer_info *peer = NULL; (peer = host_next_peer(host, peer)) != NULL;)
        count++;
    return count;
}

json_t *node_status(const struct node *node)
{
    const struct exchange *exchange = node->exchange;
    const struct store_usage usage = store_usage(node->store);
    const struct scheduler_stats fetching = scheduler_stats(exchange->scheduler);
    const struct bitswap_stats bitswap = bitswap_stats(exchange->bitswap, NULL);
    const struct routing_stats routing = routing_stats(exchange->routing);
    const struct runtime_stats *runtime = &node->runtime->stats;
    const struct figure figures[] = {
        { "pid", (uint64_t)getpid() },
        { "uptime_ms", runtime_now_ms(node->runtime) - node->started_ms },
        { "peers", count_peers(exchange->host) },
        { "blocks", usage.blocks },
        { "pins", usage.pins },
        { "pinned_bytes", usage.pinned_bytes },
        { "claimed_bytes", usage.claimed_bytes },
        { "cached_bytes", usage.cached_bytes },
        { "cache_size", node->config->cache_bytes },
        { "disk_bytes", usage.disk_bytes },
        { "evicted_blocks", usage.evicted_blocks },
        { "damaged_blocks", usage.damaged_blocks },
        { "wants", fetching.wants },
        { "lookups", fetching.lookups },
        { "timeouts", fetching.timeouts },
        { "fetched_blocks", fetching.useful_blocks },
        { "fetched_bytes", fetching.useful_bytes },
        { "duplicate_blocks", fetching.duplicate_blocks },
        { "duplicate_bytes", fetching.duplicate_bytes },
        { "served_bytes", bitswap.sent_bytes },
        { "send_rate", bitswap.send_rate },
        { "receive_rate", bitswap.receive_rate },
        { "peer_wants", bitswap.wants_held },
        { "public_dht_peers", routing.public_peers },
        { "lan_dht_peers", routing.lan_peers },
        { "public_addresses", routing.public_addresses },
        { "announced", routing.announced },
        { "announcements_waiting", routing.announcements_waiting },
        { "provider_records", routing.records_held },
        { "acquires", runtime->acquires },
        { "budget_yields", runtime->budget_yields },
        { "loop_lag_us", runtime->loop_lag_us },
    };
    json_t *status = json_pack(
        "{sb ss so ss sb so}", "daemon", node->is_daemon, "version", BLOCKFETCH_VERSION, "repo",
        text_to_json(view_of_string(node->repository->path)), "network", node_network(node),
        "swarm_key", exchange->has_swarm_key, "addresses", node_addresses(node));
    if (node->is_daemon)
        json_object_set_new(status, "id",
                            json_string(peer_id_format(host_id(exchange->host)).text));
    if (node->gateway != NULL)
        json_object_set_new(status, "gateway", json_string(gateway_url(node->gateway)));
    add_figures(status, figures, COUNT_OF(figures));
    return status;
}

static void report_status(struct session *session)
{
    session_finish(session, node_status(session->node));
}

const struct operation operation_status = { .name = "status", .step = report_status };

static json_t *describe_peer(const struct exchange *exchange, const struct peer_info *peer)
{
    const struct bitswap_stats stats = bitswap_stats(exchange->bitswap, &peer->id);
    const struct figure figures[] = {
        { "round_trip_us", peer->round_trip_us }, { "send_rate", stats.send_rate },
        { "receive_rate", stats.receive_rate },   { "served_bytes", stats.sent_bytes },
        { "useful_bytes", stats.useful_bytes },   { "duplicate_bytes", stats.duplicate_bytes },
    };
    json_t *item = json_pack("{ss so ss ss so}", "id", peer_id_format(&peer->id).text, "address",
                             text_to_json(view_of_string(multiaddr_format(&peer->address).text)),
                             "direction", peer->inbound ? "inbound" : "outbound", "security",
                             peer->security == SECURITY_TLS ? "tls" : "noise", "agent",
                             text_to_json(view_of_string(peer->agent != NULL ? peer->agent : "")));
    add_figures(item, figures, COUNT_OF(figures));
    return item;
}

// A peer is valid only within one turn, so the list is taken whole and handed out in parts.
struct peer_listing {
    json_t *peers;
    size_t next;
};

static bool start_peers(struct session *session, const json_t *arguments, struct error *error)
{
    (void)arguments, (void)error;
    const struct exchange *exchange = session->node->exchange;
    struct peer_listing *listing = session->state;
    listing->peers = json_array();
    for (const struct peer_info *peer = NULL;
         (peer = host_next_peer(exchange->host, peer)) != NULL;)
        json_array_append_new(listing->peers, describe_peer(exchange, peer));
    return true;
}

static void list_peers(struct session *session)
{
    struct peer_listing *listing = session->state;
    for (; listing->next < json_array_size(listing->peers); listing->next++) {
        if (!session_has_room(session))
            return;
        session_add_item(session, json_incref(json_array_get(listing->peers, listing->next)));
    }
    session_finish(session, NULL);
}

static void fini_peers(struct session *session)
{
    json_decref(((struct peer_listing *)session->state)->peers);
}

const struct operation operation_peers = { "peers", sizeof(struct peer_listing), start_peers,
                                           list_peers, fini_peers };
