// Seeded swarms in which everything goes wrong for a while. Each fetch must end, with every block
// that an honest source of its own can give it, and nothing may be left over.
#include "tests/simulation/download.h"
#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>

TestSuite(swarms, .timeout = 120);

enum { MAX_SEEDERS = 7, MAX_DOWNLOADS = 4, TROUBLE_MS = 12000, SEEDS_PER_TEST = 100 };

struct scenario {
    struct world *world;
    struct random *random;
    size_t seeder_count, download_count;
    bool is_dead[MAX_SEEDERS]; // for good, from the start
    struct sim_download downloads[MAX_DOWNLOADS];
    bool uses[MAX_DOWNLOADS][MAX_SEEDERS];
    bool was_stopped[MAX_DOWNLOADS];
};

static void add_seeder(struct scenario *scenario)
{
    struct random *random = scenario->random;
    struct sim_options options = { .delay_ms = random_below(random, 150) };
    options.upload_rate = (300 * KIB) << random_below(random, 7);
    options.lies = random_chance(random, 15);
    options.is_old = random_chance(random, 10);
    options.loss_percent = random_chance(random, 15) ? 10 : 0;
    struct sim_node *node = world_add_node(scenario->world, options);
    const unsigned share = random_chance(random, 40) ? 100 : (unsigned)random_below(random, 100);
    for (size_t i = 0; i < scenario->world->block_count; i++)
        node->holds[i] = random_chance(random, share);
    scenario->is_dead[node->index] = random_chance(random, 10);
    sim_set_down(node, scenario->is_dead[node->index]);
}

// Some share a node, and so its sources and wants; the others also fetch from each other.
static void add_download(struct scenario *scenario, size_t index)
{
    struct world *world = scenario->world;
    struct random *random = scenario->random;
    struct sim_download *download = &scenario->downloads[index];
    struct sim_options options = { .delay_ms = random_below(random, 30) };
    options.download_rate = random_chance(random, 15) ? 500 * KIB : 0;
    struct sim_node *node = index > 0 && random_chance(random, 50)
                                ? scenario->downloads[index - 1].node
                                : world_add_node(world, options);
    const size_t first = random_below(random, world->block_count / 2);
    sim_download_start(download, node, first, world->block_count - first);
    for (size_t i = 0; i < world->node_count; i++) {
        if (i == node->index || !random_chance(random, 75))
            continue;
        sim_download_add_source(download, world->nodes[i]);
        if (i < scenario->seeder_count)
            scenario->uses[index][i] = true;
    }
    virtual_runtime_advance(world->runtime, random_below(random, 200));
}

static void make_trouble(struct scenario *scenario)
{
    struct random *random = scenario->random;
    struct sim_node *node = scenario->world->nodes[random_below(random, scenario->seeder_count)];
    const size_t index = random_below(random, scenario->download_count);
    struct sim_download *download = &scenario->downloads[index];
    const uint64_t kind = random_below(random, 40);
    if (kind < 10) {
        sim_set_stalled(node, !node->is_stalled);
    } else if (kind < 18) {
        sim_disconnect_all(node);
    } else if (kind < 26) {
        sim_set_down(node, scenario->is_dead[node->index] || !node->is_down);
    } else if (kind < 39 && download->fetch != NULL) {
        fetch_pause(download->fetch, random_chance(random, 50));
    } else if (download->fetch != NULL) {
        scenario->was_stopped[index] = true;
        sim_download_stop(download);
    }
}

static void end_trouble(struct scenario *scenario)
{
    for (size_t i = 0; i < scenario->seeder_count; i++) {
        sim_set_stalled(scenario->world->nodes[i], false);
        sim_set_down(scenario->world->nodes[i], scenario->is_dead[i]);
    }
    for (size_t i = 0; i < scenario->download_count; i++) {
        if (scenario->downloads[i].fetch != NULL)
            fetch_pause(scenario->downloads[i].fetch, false);
    }
}

static bool is_obtainable(const struct scenario *scenario, size_t index, size_t number)
{
    for (size_t i = 0; i < scenario->seeder_count; i++) {
        const struct sim_node *node = scenario->world->nodes[i];
        if (scenario->uses[index][i] && !scenario->is_dead[i] && !node->options.lies &&
            node->holds[number])
            return true;
    }
    return false;
}

static void check_download(const struct scenario *scenario, size_t index, uint64_t seed)
{
    const struct sim_download *download = &scenario->downloads[index];
    if (scenario->was_stopped[index])
        return;
    cr_assert_eq(download->arrived + download->failed, download->end - download->first);
    for (size_t number = download->first; number < download->end; number++) {
        if (is_obtainable(scenario, index, number) && !download->node->holds[number])
            cr_assert_fail("seed %ju, fetch %zu: block %zu is lacking after %ju ms; %s", seed,
                           index, number, download->elapsed_ms, download->first_error.message);
    }
    if (download->failed > 0)
        cr_assert_eq(download->first_error.status, STATUS_NOT_FOUND);
    cr_assert_lt(download->elapsed_ms, TROUBLE_MS + 4 * SIM_TIMEOUT_MS,
                 "seed %ju: %ju ms, with %zu of %zu blocks failed, the first after %ju ms: %s",
                 seed, download->elapsed_ms, download->failed, download->end - download->first,
                 download->first_failure_ms, download->first_error.message);
}

static void run_swarm(uint64_t seed)
{
    const bool is_tiny = seed % 20 == 0; // blocks, and more of them than a peer takes wants
    struct world *world = is_tiny ? world_new(seed, 1500, 16, 300) : world_new(seed, 40, 16, 40000);
    struct scenario scenario = { .world = world, .random = &world->random };
    scenario.seeder_count = 1 + random_below(scenario.random, MAX_SEEDERS);
    scenario.download_count = 1 + random_below(scenario.random, MAX_DOWNLOADS);
    for (size_t i = 0; i < scenario.seeder_count; i++)
        add_seeder(&scenario);
    for (size_t i = 0; i < scenario.download_count; i++)
        add_download(&scenario, i);
    // A source that is down when first dialled may end the fetch at once, so all are dialled first.
    virtual_runtime_advance(world->runtime, 0);
    for (size_t i = 0; i < scenario.seeder_count; i++)
        sim_set_stalled(world->nodes[i], true);
    virtual_runtime_advance(world->runtime, 1200);
    end_trouble(&scenario);

    const uint64_t calm_ms = world_now_ms(world) + random_below(scenario.random, TROUBLE_MS);
    while (world_now_ms(world) < calm_ms) {
        make_trouble(&scenario);
        virtual_runtime_advance(world->runtime, random_below(scenario.random, 400));
    }
    end_trouble(&scenario);
    for (size_t i = 0; i < scenario.download_count; i++) {
        sim_download_await(&scenario.downloads[i]);
        check_download(&scenario, i, seed);
    }
    world_free(world);
}

static void run_swarms(uint64_t first_seed)
{
    for (uint64_t seed = first_seed; seed < first_seed + SEEDS_PER_TEST; seed++)
        run_swarm(seed);
}

Test(swarms, seeds_0_to_99)
{
    run_swarms(0);
}

Test(swarms, seeds_100_to_199)
{
    run_swarms(100);
}

Test(swarms, seeds_200_to_299)
{
    run_swarms(200);
}
