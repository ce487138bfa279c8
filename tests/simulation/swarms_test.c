// Seeded swarms in which everything goes wrong for a while. Each fetch must end, with every block
// that an honest source of its own can give it, and nothing may be left over.
#include "tests/simulation/download.h"
#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>

TestSuite(swarms, .timeout = 120);

enum { MAX_SEEDERS = 7, MAX_DOWNLOADS = 4, TROUBLE_MS = 12000, SEEDS_PER_TEST = 100 };

struct swarm {
    struct world *world;
    struct random *random;
    size_t seeder_count, download_count;
    bool is_dead[MAX_SEEDERS]; // for good, from the start
    struct sim_download downloads[MAX_DOWNLOADS];
    bool uses[MAX_DOWNLOADS][MAX_SEEDERS];
    bool was_stopped[MAX_DOWNLOADS];
};

static void add_seeder(struct swarm *swarm)
{
    struct random *random = swarm->random;
    struct sim_options options = { .delay_ms = random_below(random, 150) };
    options.upload_rate = (300 * KIB) << random_below(random, 7);
    options.lies = random_chance(random, 15);
    options.is_old = random_chance(random, 10);
    options.loss_percent = random_chance(random, 15) ? 10 : 0;
    struct sim_node *node = world_add_node(swarm->world, options);
    const unsigned share = random_chance(random, 40) ? 100 : (unsigned)random_below(random, 100);
    for (size_t i = 0; i < swarm->world->block_count; i++)
        node->holds[i] = random_chance(random, share);
    swarm->is_dead[node->index] = random_chance(random, 10);
    sim_set_down(node, swarm->is_dead[node->index]);
}

// Some share a node, and so its sources and wants; the others also fetch from each other.
static void add_download(struct swarm *swarm, size_t index)
{
    struct world *world = swarm->world;
    struct random *random = swarm->random;
    struct sim_download *download = &swarm->downloads[index];
    struct sim_options options = { .delay_ms = random_below(random, 30) };
    options.download_rate = random_chance(random, 15) ? 500 * KIB : 0;
    struct sim_node *node = index > 0 && random_chance(random, 50)
                                ? swarm->downloads[index - 1].node
                                : world_add_node(world, options);
    const size_t first = random_below(random, world->block_count / 2);
    sim_download_start(download, node, first, world->block_count - first);
    for (size_t i = 0; i < world->node_count; i++) {
        if (i == node->index || !random_chance(random, 75))
            continue;
        sim_download_add_source(download, world->nodes[i]);
        if (i < swarm->seeder_count)
            swarm->uses[index][i] = true;
    }
    virtual_runtime_advance(world->runtime, random_below(random, 200));
}

static void make_trouble(struct swarm *swarm)
{
    struct random *random = swarm->random;
    struct sim_node *node = swarm->world->nodes[random_below(random, swarm->seeder_count)];
    const size_t index = random_below(random, swarm->download_count);
    struct sim_download *download = &swarm->downloads[index];
    const uint64_t kind = random_below(random, 40);
    if (kind < 10) {
        sim_set_stalled(node, !node->is_stalled);
    } else if (kind < 18) {
        sim_disconnect_all(node);
    } else if (kind < 26) {
        sim_set_down(node, swarm->is_dead[node->index] || !node->is_down);
    } else if (kind < 39 && download->fetch != NULL) {
        fetch_pause(download->fetch, random_chance(random, 50));
    } else if (download->fetch != NULL) {
        swarm->was_stopped[index] = true;
        sim_download_stop(download);
    }
}

static void end_trouble(struct swarm *swarm)
{
    for (size_t i = 0; i < swarm->seeder_count; i++) {
        sim_set_stalled(swarm->world->nodes[i], false);
        sim_set_down(swarm->world->nodes[i], swarm->is_dead[i]);
    }
    for (size_t i = 0; i < swarm->download_count; i++) {
        if (swarm->downloads[i].fetch != NULL)
            fetch_pause(swarm->downloads[i].fetch, false);
    }
}

static bool is_obtainable(const struct swarm *swarm, size_t index, size_t number)
{
    for (size_t i = 0; i < swarm->seeder_count; i++) {
        const struct sim_node *node = swarm->world->nodes[i];
        if (swarm->uses[index][i] && !swarm->is_dead[i] && !node->options.lies &&
            node->holds[number])
            return true;
    }
    return false;
}

static void check_download(const struct swarm *swarm, size_t index, uint64_t seed)
{
    const struct sim_download *download = &swarm->downloads[index];
    if (swarm->was_stopped[index])
        return;
    cr_assert_eq(download->arrived + download->failed, download->end - download->first);
    for (size_t number = download->first; number < download->end; number++) {
        if (is_obtainable(swarm, index, number) && !download->node->holds[number])
            cr_assert_fail("seed %ju, fetch %zu: block %zu is lacking after %ju ms; %s", seed,
                           index, number, download->elapsed_ms, download->first_error.message);
    }
    if (download->failed > 0)
        cr_assert_eq(download->first_error.status, STATUS_NOT_FOUND);
    cr_assert_lt(download->elapsed_ms, TROUBLE_MS + 4 * SIM_TIMEOUT_MS, "seed %ju", seed);
}

static void run_swarm(uint64_t seed)
{
    const bool is_tiny = seed % 20 == 0; // blocks, and more of them than a peer takes wants
    struct world *world = is_tiny ? world_new(seed, 1500, 16, 300) : world_new(seed, 40, 16, 40000);
    struct swarm swarm = { .world = world, .random = &world->random };
    swarm.seeder_count = 1 + random_below(swarm.random, MAX_SEEDERS);
    swarm.download_count = 1 + random_below(swarm.random, MAX_DOWNLOADS);
    for (size_t i = 0; i < swarm.seeder_count; i++)
        add_seeder(&swarm);
    for (size_t i = 0; i < swarm.download_count; i++)
        add_download(&swarm, i);
    // A source that is down when first dialled may end the fetch at once, so all are dialled first.
    virtual_runtime_advance(world->runtime, 0);
    for (size_t i = 0; i < swarm.seeder_count; i++)
        sim_set_stalled(world->nodes[i], true);
    virtual_runtime_advance(world->runtime, 1200);
    end_trouble(&swarm);

    const uint64_t calm_ms = world_now_ms(world) + random_below(swarm.random, TROUBLE_MS);
    while (world_now_ms(world) < calm_ms) {
        make_trouble(&swarm);
        virtual_runtime_advance(world->runtime, random_below(swarm.random, 400));
    }
    end_trouble(&swarm);
    for (size_t i = 0; i < swarm.download_count; i++) {
        sim_download_await(&swarm.downloads[i]);
        check_download(&swarm, i, seed);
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
