#include "exchange/routing/dht/announcement.h"
#include "exchange/routing/dht/dht_lookup.h"
#include "exchange/routing/dht/refresher.h"
#include "tests/exchange/routing/simulated_dht.h"
#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <sys/param.h>

static struct runtime *runtime;
static struct simulation *network;

static void set_up(void)
{
    runtime = virtual_runtime_new();
}

static void tear_down(void)
{
    simulation_free(network);
    virtual_runtime_free(runtime);
}

TestSuite(dht_simulation, .init = set_up, .fini = tear_down, .timeout = 180);

static void run_to_end(void)
{
    while (virtual_runtime_step(runtime)) {
    }
}

struct counts {
    size_t announced, failed;
};

static void on_announced(void *context, size_t announced, size_t failed)
{
    *(struct counts *)context = (struct counts){ announced, failed };
}

static struct announcement *start_announcing(struct dht *dht, struct counts *counts)
{
    struct key_batch batch = { 0 };
    for (uint32_t i = 0; i < network->options.keys; i++)
        key_batch_add(&batch, view_of(simulated_key(i).bytes, sizeof(struct simulated_key)));
    return announcement_start(dht, &batch, view_of_string("us"), on_announced, counts);
}

static struct counts announce_every_key(void)
{
    struct dht dht;
    struct counts counts = { 0 };
    simulation_join(network, &dht, DHT_PUBLIC, REACH_PUBLIC_ONLY);
    start_announcing(&dht, &counts);
    run_to_end();
    dht_fini(&dht);
    return counts;
}

struct search_outcome {
    uint64_t started_ms, found_after_ms, ended_after_ms; // 0 for never
    size_t answers, calls_at_start, calls_until_found;
};

static bool on_reply(void *context, const struct dht_message *reply, enum reach reach)
{
    (void)reach;
    struct search_outcome *outcome = context;
    if (reply->provider_count > 0 && outcome->found_after_ms == 0) {
        outcome->found_after_ms = runtime_now_ms(runtime) - outcome->started_ms;
        outcome->calls_until_found = network->calls - outcome->calls_at_start;
    }
    return true;
}

static void on_ended(void *context, const struct dht_lookup_result *result)
{
    struct search_outcome *outcome = context;
    outcome->ended_after_ms = runtime_now_ms(runtime) - outcome->started_ms;
    outcome->answers = result->count;
}

static const struct dht_lookup_events events = { on_reply, on_ended };

// As a command does: with nothing but a bootstrap peer.
static struct search_outcome look_up(uint32_t key, enum reach reach)
{
    struct dht dht;
    struct search_outcome outcome = { .started_ms = runtime_now_ms(runtime),
                                      .calls_at_start = network->calls };
    simulation_join(network, &dht, DHT_PUBLIC, reach);
    dht_lookup_start(&dht, DHT_GET_PROVIDERS,
                     view_of(simulated_key(key).bytes, sizeof(struct simulated_key)), &events,
                     &outcome);
    run_to_end();
    dht_fini(&dht);
    return outcome;
}

// The mean time to the first provider, on the virtual clock.
static uint64_t measure_lookups(unsigned dead_percent)
{
    enum { KEYS = 500 };
    network = simulation_new(runtime,
                             (struct simulation_options){ 10000, dead_percent, KEYS, .seed = 1 });
    cr_assert_eq(announce_every_key().announced, KEYS);
    network->most_open_calls = network->calls = 0;
    uint64_t found = 0, total_ms = 0, calls = 0, walks_ms = 0;
    for (uint32_t key = 0; key < KEYS; key++) {
        const struct search_outcome outcome = look_up(key, REACH_PUBLIC_ONLY);
        found += outcome.found_after_ms > 0;
        total_ms += outcome.found_after_ms;
        calls += outcome.calls_until_found;
        walks_ms += outcome.ended_after_ms;
    }
    cr_log_info("%u%% dead: %" PRIu64 " of %d found, after %" PRIu64 " ms and %" PRIu64
                " calls; a whole walk takes %" PRIu64 " ms and %zu calls",
                dead_percent, found, KEYS, total_ms / MAX(found, 1), calls / MAX(found, 1),
                walks_ms / KEYS, network->calls / KEYS);
    cr_assert_lt(walks_ms / KEYS, 10000, "walks wait for silent nodes");
    cr_assert_geq(found * 100, KEYS * 99);
    cr_assert_leq(network->most_open_calls, 48);
    return total_ms / found;
}

Test(dht_simulation, lookups_among_10000_nodes_are_not_held_up_by_30_percent_of_dead_ones)
{
    const uint64_t healthy_ms = measure_lookups(0);
    simulation_free(network);
    cr_assert_lt(measure_lookups(30), healthy_ms * 3 / 2);
}

Test(dht_simulation, a_batch_of_100000_keys_takes_one_lookup_for_each_region)
{
    enum { KEYS = 100000, SAMPLES = 400 };
    network = simulation_new(runtime, (struct simulation_options){ 10000, 30, KEYS, .seed = 2 });
    const uint64_t started_ms = runtime_now_ms(runtime);
    const struct counts counts = announce_every_key();
    cr_assert(counts.announced == KEYS && counts.failed == 0);
    cr_log_info("%zu queries and %zu streams in %" PRIu64 " s", network->queries,
                network->deliveries, (runtime_now_ms(runtime) - started_ms) / 1000);
    cr_assert_gt(network->records_received, KEYS * (DHT_BUCKET_SIZE - 1));
    // Key by key, each would be at least 20 times the number of keys.
    cr_assert_lt(network->queries, KEYS / 2);
    cr_assert_lt(network->deliveries, KEYS / 2);
    cr_assert_lt(runtime_now_ms(runtime) - started_ms, 3600 * 1000);

    size_t found = 0;
    for (uint32_t i = 0; i < SAMPLES; i++)
        found += look_up(i * (KEYS / SAMPLES), REACH_PUBLIC_ONLY).found_after_ms > 0;
    cr_log_info("%zu of %d found", found, SAMPLES);
    cr_assert_geq(found * 100, SAMPLES * 99);
}

Test(dht_simulation, in_a_small_network_every_node_gets_every_key)
{
    network = simulation_new(runtime, (struct simulation_options){ 5, 0, 3000, .seed = 3 });
    cr_assert_eq(announce_every_key().announced, 3000);
    for (size_t i = 0; i < 3000; i++)
        cr_assert_eq(network->holders[i].count, 5);
    cr_assert_leq(network->queries, 8 * 5);
}

Test(dht_simulation, a_dead_default_bootstrap_peer_is_not_awaited_by_a_node_that_has_joined)
{
    network = simulation_new(runtime, (struct simulation_options){ 4, 0, 1, .seed = 3 });
    struct dht dht;
    struct counts counts = { 0 };
    simulation_join(network, &dht, DHT_PUBLIC, REACH_PUBLIC_ONLY);
    dht_add_peer(&dht, &dht.seeds[0]);
    dht.seeds[0].id.bytes[dht.seeds[0].id.length - 1] ^= 1; // no node has that id
    start_announcing(&dht, &counts);
    run_to_end();
    cr_assert_eq(counts.announced, 1);
    cr_assert_eq(network->calls, 2 * 4); // a query and a delivery for each that lives
    dht_fini(&dht);
}

Test(dht_simulation, keys_that_reach_nobody_count_as_failed)
{
    network = simulation_new(runtime, (struct simulation_options){ 1, 0, 50, .seed = 4 });
    struct dht dht;
    struct counts counts = { 0 };
    simulation_join(network, &dht, DHT_PUBLIC, REACH_PUBLIC_ONLY);
    network->nodes[0].health = NODE_SILENT;
    start_announcing(&dht, &counts);
    run_to_end();
    cr_assert(counts.announced == 0 && counts.failed == 50);
    dht_fini(&dht);
}

Test(dht_simulation, an_announcement_can_be_cancelled_at_every_step)
{
    struct counts counts = { 0 };
    unsigned cancelled_with_calls = 0;
    for (unsigned steps = 0; counts.announced == 0; steps++) {
        if (steps > 0)
            simulation_free(network);
        network = simulation_new(runtime, (struct simulation_options){ 8, 30, 2, .seed = 5 });
        struct dht dht;
        simulation_join(network, &dht, DHT_PUBLIC, REACH_PUBLIC_ONLY);
        struct announcement *announcement = start_announcing(&dht, &counts);
        for (unsigned i = 0; i < steps; i++)
            virtual_runtime_step(runtime);
        const size_t announced = counts.announced;
        const size_t exchanges = network->queries + network->deliveries;
        cancelled_with_calls += network->open_calls > 0;
        if (announced == 0)
            announcement_cancel(announcement);
        cr_assert_eq(network->open_calls, 0, "after %u steps", steps);
        dht_fini(&dht);
        run_to_end();
        cr_assert_eq(network->queries + network->deliveries, exchanges, "after %u steps", steps);
        cr_assert(counts.announced == announced && counts.failed == 0, "after %u steps", steps);
    }
    cr_assert_eq(counts.announced, 2);
    cr_assert_gt(cancelled_with_calls, 10);
}

Test(dht_simulation, only_a_local_peer_that_we_named_leads_to_local_addresses)
{
    const struct simulation_options options = { 100, .address = "/ip4/192.168.1.7/tcp/4001" };
    network = simulation_new(runtime, options);
    cr_assert_eq(look_up(0, REACH_ANYWHERE).answers, 1);
    cr_assert_eq(look_up(0, REACH_PUBLIC_ONLY).answers, 1);
    network->options.is_local = true;
    cr_assert_eq(look_up(0, REACH_PUBLIC_ONLY).answers, 1);
    cr_assert_eq(network->queries, 3);
    cr_assert_geq(look_up(0, REACH_ANYWHERE).answers, DHT_BUCKET_SIZE);
}

Test(dht_simulation, a_daemon_fills_its_table_once_its_bootstrap_peer_comes_up)
{
    network = simulation_new(runtime, (struct simulation_options){ 1000, .seed = 6 });
    struct dht dht;
    struct refresher refresher;
    simulation_join(network, &dht, DHT_PUBLIC, REACH_PUBLIC_ONLY);
    for (size_t i = 0; i < 1000; i++)
        network->nodes[i].health = NODE_REFUSES;
    refresher_start(&refresher, &dht);
    virtual_runtime_advance(runtime, 5000);
    cr_assert_eq(dht.table.count, 0);
    for (size_t i = 0; i < 1000; i++)
        network->nodes[i].health = NODE_ALIVE;
    virtual_runtime_advance(runtime, 30000);
    cr_assert_gt(dht.table.proven_count, 2 * DHT_BUCKET_SIZE);
    refresher_stop(&refresher);
    dht_fini(&dht);
}
