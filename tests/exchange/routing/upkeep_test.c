// What a daemon does over days, with a real store and a simulated network.
#include "exchange/routing/common/record_store.h"
#include "exchange/routing/dht/announcer.h"
#include "exchange/routing/dht/known_peers.h"
#include "exchange/routing/dht/refresher.h"
#include "tests/exchange/routing/simulated_dht.h"
#include "tests/support/shell.h"
#include "tests/support/virtual_runtime.h"

enum { MINUTE_MS = 60000, NODES = 30 };

static struct runtime *runtime;
static struct simulation *network;
static struct store *store;
static struct dht dht;
static struct refresher refresher;
static const char *own_address = "/ip4/11.0.0.2/tcp/4101";

static void open_node(void)
{
    struct error error;
    store = store_open(runtime, &(struct store_paths){ "repo", "repo", false },
                       &(struct store_options){ .cache_bytes = MIB }, &error);
    cr_assert_not_null(store, "%s", error.message);
    simulation_join(network, &dht, DHT_PUBLIC, REACH_PUBLIC_ONLY);
    refresher_start(&refresher, &dht);
}

static void close_node(void)
{
    refresher_stop(&refresher);
    dht_fini(&dht);
    store_close(store);
    while (virtual_runtime_step(runtime)) {
    }
}

static void set_up(void)
{
    sandbox_enter();
    run_ok("for text in a b c; do echo $text | blockfetch put -; done; echo d | "
           "blockfetch put --no-pin -");
    runtime = virtual_runtime_new();
    network = simulation_new(runtime, (struct simulation_options){ NODES, .seed = 1 });
    open_node();
}

static void tear_down(void)
{
    close_node();
    simulation_free(network);
    virtual_runtime_free(runtime);
    sandbox_leave();
}

TestSuite(dht_upkeep, .init = set_up, .fini = tear_down, .timeout = 120);

static size_t own_addresses(void *context, struct multiaddr *out, size_t capacity)
{
    (void)context, (void)capacity;
    struct error error;
    return multiaddr_parse(view_of_string(own_address), out, &error);
}

static struct announcer *start_announcer(void)
{
    return announcer_new(&(struct announcer_options){ &dht, store, PROVIDE_ROOTS, own_addresses,
                                                      NULL, AUDIENCE_PRIVATE });
}

static size_t keys_announced_within(uint64_t duration_ms)
{
    network->records_received = 0;
    virtual_runtime_advance(runtime, duration_ms);
    return network->records_received / DHT_BUCKET_SIZE;
}

static void set_health(enum node_health health)
{
    for (size_t i = 0; i < NODES; i++)
        network->nodes[i].health = health;
}

Test(dht_upkeep, pins_are_announced_again_well_before_they_expire)
{
    struct announcer *announcer = start_announcer();
    cr_assert_geq(keys_announced_within(MINUTE_MS), 3);
    cr_assert_eq(keys_announced_within(RECORD_LIFETIME_MS / 4), 0);
    cr_assert_eq(keys_announced_within(RECORD_LIFETIME_MS / 4), 3);
    announcer_free(announcer);
}

Test(dht_upkeep, an_announcement_that_fails_is_made_up_for)
{
    struct announcer *announcer = start_announcer();
    virtual_runtime_advance(runtime, MINUTE_MS);
    set_health(NODE_SILENT);
    const struct cid root = cid_of_sha2_256(1, CODEC_RAW, view_of_string("new"));
    announcer_add(announcer, &root);
    cr_assert_eq(keys_announced_within(5 * MINUTE_MS), 0);
    set_health(NODE_ALIVE);
    cr_assert_geq(keys_announced_within(15 * MINUTE_MS), 3);
    announcer_free(announcer);
}

Test(dht_upkeep, the_public_dht_is_told_nothing_until_we_have_a_public_address)
{
    own_address = "/ip4/192.168.1.2/tcp/4101";
    struct announcer *announcer = start_announcer();
    virtual_runtime_advance(runtime, 5 * MINUTE_MS);
    cr_assert_eq(network->deliveries, 0);
    own_address = "/ip4/11.0.0.2/tcp/4101";
    cr_assert_eq(keys_announced_within(2 * MINUTE_MS), 3);
    announcer_free(announcer);
}

Test(dht_upkeep, a_new_address_is_announced)
{
    struct announcer *announcer = start_announcer();
    virtual_runtime_advance(runtime, 5 * MINUTE_MS);
    own_address = "/ip4/11.0.0.3/tcp/4101";
    cr_assert_eq(keys_announced_within(2 * MINUTE_MS), 3);
    announcer_free(announcer);
}

static struct known_peers *restart_with_remembered_peers(void)
{
    struct known_peers *known = known_peers_new(&dht, store);
    virtual_runtime_advance(runtime, MINUTE_MS);
    known_peers_free(known);
    close_node();
    open_node();
    return known_peers_new(&dht, store);
}

static void silence_bootstrap_peer(void)
{
    for (size_t i = 0; i < NODES; i++) {
        if (peer_id_equal(&network->nodes[i].id, &dht.seeds[0].id))
            network->nodes[i].health = NODE_SILENT;
    }
}

Test(dht_upkeep, remembered_peers_stand_in_for_a_dead_bootstrap_peer)
{
    struct known_peers *known = restart_with_remembered_peers();
    silence_bootstrap_peer();
    virtual_runtime_advance(runtime, 2000);
    cr_assert_geq(dht.table.proven_count, DHT_BUCKET_SIZE / 2);
    known_peers_free(known);
}

Test(dht_upkeep, a_daemon_that_starts_before_its_network_joins_soon_after_it)
{
    struct known_peers *known = restart_with_remembered_peers();
    set_health(NODE_REFUSES);
    struct announcer *announcer = start_announcer();
    cr_assert_eq(keys_announced_within(60 * MINUTE_MS), 0);
    set_health(NODE_ALIVE);
    silence_bootstrap_peer();
    cr_assert_geq(keys_announced_within(MINUTE_MS), 2);
    announcer_free(announcer);
    known_peers_free(known);
}
