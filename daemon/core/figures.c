#include "daemon/core/figures.h"

#include "exchange/bitswap/bitswap.h"
#include "exchange/p2p/nat/nat.h"
#include "exchange/scheduler.h"

#include <unistd.h>

static uint64_t count_peers(const struct host *host)
{
    uint64_t count = 0;
    for (const struct peer_info *peer = NULL; (peer = host_next_peer(host, peer)) != NULL;)
        count++;
    return count;
}

void figures_each(const struct core *core,
                  void (*visit)(void *context, const struct figure *figure), void *context)
{
    const struct exchange *exchange = core->exchange;
    const struct store_usage usage = store_usage(core->store);
    const struct scheduler_stats fetching = scheduler_stats(exchange->scheduler);
    const struct bitswap_stats bitswap = bitswap_stats(exchange->bitswap, NULL);
    const struct routing_stats routing = routing_stats(exchange->routing);
    const struct nat_status nat =
        core->nat != NULL ? nat_status(core->nat) : (struct nat_status){ 0 };
    const struct runtime_stats *runtime = &core->runtime->stats;
    // clang-format off
    const struct figure figures[] = {
        { "pid", (uint64_t)getpid(), NULL, NULL },
        { "uptime_ms", runtime_now_ms(core->runtime) - core->started_ms, "uptime_seconds", "Time since the daemon started." },
        { "peers", count_peers(exchange->host), "peers", "Connected peers." },
        { "blocks", usage.blocks, "store_blocks", "Stored blocks." },
        { "pins", usage.pins, "store_pins", "Pins." },
        { "pinned_bytes", usage.pinned_bytes, "store_pinned_bytes", "Size of the pinned blocks." },
        { "claimed_bytes", usage.claimed_bytes, "store_claimed_bytes", "Size of the blocks of puts and pins in progress." },
        { "cached_bytes", usage.cached_bytes, "store_cached_bytes", "Size of the other blocks." },
        { "referenced_bytes", usage.referenced_bytes, "store_referenced_bytes", "Size of the blocks that lie in users' files." },
        { "cache_size", core->config->cache_bytes, "store_cache_limit_bytes", "The cache-size setting." },
        { "disk_bytes", usage.disk_bytes, "store_disk_bytes", "Disk space that the store takes." },
        { "evicted_blocks", usage.evicted_blocks, "store_evicted_blocks_total", "Blocks evicted from the cache." },
        { "damaged_blocks", usage.damaged_blocks, "store_damaged_blocks_total", "Blocks dropped for a wrong checksum." },
        { "wants", fetching.wants, "wants", "Blocks wanted from the network." },
        { "lookups", fetching.lookups, "lookups_total", "Blocks looked for on the network." },
        { "timeouts", fetching.timeouts, "lookup_timeouts_total", "Lookups that timed out." },
        { "fetched_blocks", fetching.useful_blocks, "fetched_blocks_total", "Wanted blocks that arrived." },
        { "fetched_bytes", fetching.useful_bytes, "fetched_bytes_total", "Size of the wanted blocks that arrived." },
        { "duplicate_blocks", fetching.duplicate_blocks, "duplicate_blocks_total", "Blocks that arrived when no longer wanted." },
        { "duplicate_bytes", fetching.duplicate_bytes, "duplicate_bytes_total", "Size of the duplicate blocks." },
        { "served_bytes", bitswap.sent_bytes, "served_bytes_total", "Size of the blocks sent by Bitswap." },
        { "send_rate", bitswap.send_rate, "send_bytes_per_second", "Recent rate of blocks sent by Bitswap." },
        { "receive_rate", bitswap.receive_rate, "receive_bytes_per_second", "Recent rate of blocks received by Bitswap." },
        { "peer_wants", bitswap.wants_held, "peer_wants", "Wants of peers that are held." },
        { "public_dht_peers", routing.public_peers, "dht_public_peers", "Peers in the public routing table." },
        { "lan_dht_peers", routing.lan_peers, "dht_lan_peers", "Peers in the LAN routing table." },
        { "public_addresses", routing.public_addresses, NULL, NULL },
        { "announced", routing.announced, "announcements_total", "Announcements made." },
        { "announcements_waiting", routing.announcements_waiting, "announcements_waiting", "Announcements still to be made." },
        { "provider_records", routing.records_held, "dht_provider_records", "Provider records held for others." },
        { "relays", nat.relays, "relays", "Relays through which the daemon can be reached." },
        { "relay_reservations", nat.service.reservations, "relay_reservations", "Peers that can be reached through this relay." },
        { "relay_circuits", nat.service.circuits, "relay_circuits", "Connections that this relay carries." },
        { "relayed_bytes", nat.service.relayed_bytes, "relayed_bytes_total", "Bytes that this relay has carried." },
        { "acquires", runtime->acquires, "store_acquires_total", "Acquires of the store's mutex." },
        { "budget_yields", runtime->budget_yields, "budget_yields_total", "Turns that a task gave up with its budget spent." },
        { "loop_lag_us", runtime->loop_lag_us, "loop_lag_seconds", "How late the last timer fired." },
    };
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        visit(context, &figures[i]);
}
