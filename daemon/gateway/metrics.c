#include "daemon/gateway/metrics.h"

#include "daemon/operations/operations.h"
#include "runtime/base/json_fields.h"

#include <inttypes.h>
#include <string.h>

// A name that ends in _total is a counter. A field that ends in _ms or _us is given in seconds.
// clang-format off
static const struct metric { const char *field, *name, *help; } node_metrics[] = {
    { "uptime_ms", "uptime_seconds", "Time since the daemon started." },
    { "peers", "peers", "Connected peers." },
    { "receive_rate", "receive_bytes_per_second", "Recent rate of blocks received by Bitswap." },
    { "send_rate", "send_bytes_per_second", "Recent rate of blocks sent by Bitswap." },
    { "fetched_blocks", "fetched_blocks_total", "Wanted blocks that arrived." },
    { "fetched_bytes", "fetched_bytes_total", "Size of the wanted blocks that arrived." },
    { "duplicate_blocks", "duplicate_blocks_total", "Blocks that arrived when no longer wanted." },
    { "duplicate_bytes", "duplicate_bytes_total", "Size of the duplicate blocks." },
    { "served_bytes", "served_bytes_total", "Size of the blocks sent by Bitswap." },
    { "wants", "wants", "Blocks wanted from the network." },
    { "peer_wants", "peer_wants", "Wants of peers that are held." },
    { "lookups", "lookups_total", "Blocks looked for on the network." },
    { "timeouts", "lookup_timeouts_total", "Lookups that timed out." },
    { "blocks", "store_blocks", "Stored blocks." },
    { "pins", "store_pins", "Pins." },
    { "pinned_bytes", "store_pinned_bytes", "Size of the pinned blocks." },
    { "claimed_bytes", "store_claimed_bytes", "Size of the blocks of puts and pins in progress." },
    { "cached_bytes", "store_cached_bytes", "Size of the other blocks." },
    { "cache_size", "store_cache_limit_bytes", "The cache-size setting." },
    { "disk_bytes", "store_disk_bytes", "Disk space that the store takes." },
    { "evicted_blocks", "store_evicted_blocks_total", "Blocks evicted from the cache." },
    { "damaged_blocks", "store_damaged_blocks_total", "Blocks dropped for a wrong checksum." },
    { "public_dht_peers", "dht_public_peers", "Peers in the public routing table." },
    { "lan_dht_peers", "dht_lan_peers", "Peers in the LAN routing table." },
    { "provider_records", "dht_provider_records", "Provider records held for others." },
    { "announced", "announcements_total", "Announcements made." },
    { "announcements_waiting", "announcements_waiting", "Announcements still to be made." },
    { "acquires", "store_acquires_total", "Acquires of the store's mutex." },
    { "budget_yields", "budget_yields_total", "Turns that a task gave up with its budget spent." },
    { "loop_lag_us", "loop_lag_seconds", "How late the last timer fired." },
};
// clang-format on

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void describe(struct buffer *out, const char *name, const char *help)
{
    buffer_printf(out, "# HELP blockfetch_%s %s\n# TYPE blockfetch_%s %s\n", name, help, name,
                  ends_with(name, "_total") ? "counter" : "gauge");
}

static void add_count(struct buffer *out, const char *name, const char *help, uint64_t value)
{
    describe(out, name, help);
    buffer_printf(out, "blockfetch_%s %" PRIu64 "\n", name, value);
}

static void add_node_metric(struct buffer *out, const struct metric *metric, const json_t *status)
{
    const uint64_t value = field_number(status, metric->field);
    if (!ends_with(metric->name, "_seconds")) {
        add_count(out, metric->name, metric->help, value);
        return;
    }
    describe(out, metric->name, metric->help);
    buffer_printf(out, "blockfetch_%s %.6f\n", metric->name,
                  (double)value / (ends_with(metric->field, "_ms") ? 1e3 : 1e6));
}

static void add_http_metrics(struct buffer *out, const struct server_stats *http)
{
    add_count(out, "http_connections", "Open connections to the gateway.", http->connections);
    add_count(out, "http_requests", "Requests in progress, this one included.", http->requests);
    add_count(out, "http_sent_bytes_total", "Content sent.", http->sent_bytes);
    add_count(out, "http_broken_responses_total", "Responses that failed after their headers.",
              http->broken);
    add_count(out, "http_dropped_connections_total", "Connections closed for being slow or idle.",
              http->dropped);
    describe(out, "http_responses_total", "Responses begun, by class of status.");
    for (size_t digit = HTTP_OK / 100; digit < COUNT_OF(http->responses); digit++)
        buffer_printf(out, "blockfetch_http_responses_total{code=\"%zuxx\"} %" PRIu64 "\n", digit,
                      http->responses[digit]);
}

void metrics_reply(const struct node *node, const struct server_stats *http,
                   struct http_reply *reply)
{
    struct buffer *out = &reply->text;
    describe(out, "build_info", "Always 1; the label has the version.");
    buffer_printf(out, "blockfetch_build_info{version=\"%s\"} 1\n", BLOCKFETCH_VERSION);
    json_t *status = node_status(node);
    for (size_t i = 0; i < COUNT_OF(node_metrics); i++)
        add_node_metric(out, &node_metrics[i], status);
    json_decref(status);
    add_http_metrics(out, http);
    reply_use_text(reply, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
}
