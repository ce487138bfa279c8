// What the scheduler gets out of its sources. Times are virtual, so they are exact and repeatable.
#include "tests/simulation/download.h"
#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>
#include <sys/param.h>

TestSuite(throughput, .timeout = 120);

enum { CHUNK = 256 << 10, FILE_BLOCKS = 309 }; // 77 MiB and a root

static const struct sim_options capped = { .delay_ms = 5, .upload_rate = 20 * MIB };

static uint64_t rate_of(const struct sim_download *download)
{
    return download->arrived_bytes * 1000 / download->elapsed_ms;
}

static void complete(struct sim_download *download)
{
    sim_download_await(download);
    cr_assert_eq(download->failed, 0, "%s", download->first_error.message);
}

static struct sim_download download_all(struct world *world, struct sim_options options)
{
    struct sim_download download;
    sim_download_all(&download, world_add_node(world, options));
    complete(&download);
    return download;
}

// Including those still on their way when the fetch ended.
static uint64_t duplicate_bytes(const struct sim_download *download)
{
    virtual_runtime_advance(download->node->world->runtime, 10000);
    return engine_stats(&download->node->engine, NULL).duplicate_bytes;
}

Test(throughput, a_long_link_fills_in_a_few_round_trips)
{
    struct world *world = world_new(1, FILE_BLOCKS, CHUNK, CHUNK);
    world_add_seeder(world, (struct sim_options){ .delay_ms = 25, .upload_rate = 500 * MIB });
    const struct sim_download download = download_all(world, (struct sim_options){ 0 });
    cr_assert_lt(download.elapsed_ms, 650);
    cr_assert_eq(duplicate_bytes(&download), 0);
    world_free(world);
}

Test(throughput, small_blocks_come_a_thousand_to_a_round_trip)
{
    struct world *world = world_new(1, 10000, 16, 2000);
    world_add_seeder(world, (struct sim_options){ .delay_ms = 25 });
    cr_assert_lt(download_all(world, (struct sim_options){ 0 }).elapsed_ms, 800);
    world_free(world);
}

static struct sim_download download_from_seeders(struct world *world, size_t fast, size_t slow)
{
    for (size_t i = 0; i < slow; i++)
        world_add_seeder(world, (struct sim_options){ .delay_ms = 5, .upload_rate = 1 * MIB });
    for (size_t i = 0; i < fast; i++)
        world_add_seeder(world, capped);
    return download_all(world, (struct sim_options){ 0 });
}

Test(throughput, four_capped_seeders_add_up)
{
    struct world *world = world_new(2, FILE_BLOCKS, CHUNK, CHUNK);
    const struct sim_download download = download_from_seeders(world, 4, 0);
    cr_assert_geq(rate_of(&download), 4 * capped.upload_rate * 85 / 100);
    cr_assert_lt(duplicate_bytes(&download), download.arrived_bytes * 2 / 100);
    world_free(world);
}

Test(throughput, every_seeder_is_asked_for_data_as_soon_as_the_root_is_here)
{
    struct world *world = world_new(13, 40, CHUNK, CHUNK);
    for (uint64_t i = 0; i < 3; i++)
        world_add_seeder(world, (struct sim_options){ .delay_ms = 50 + i });
    struct sim_download download;
    sim_download_all(&download, world_add_node(world, (struct sim_options){ 0 }));
    while (download.arrived == 0)
        virtual_runtime_step(world->runtime);
    virtual_runtime_advance(world->runtime, 90); // less than a round trip
    for (size_t i = 0; i < 3; i++)
        cr_assert_geq(engine_stats(&world->nodes[i]->engine, NULL).sent_bytes, CHUNK, "%zu", i);
    complete(&download);
    world_free(world);
}

// It answers each want-have with the block, long after that was cancelled.
Test(throughput, a_far_seeder_of_tiny_blocks_is_neither_banned_nor_asked_about_all)
{
    struct world *world = world_new(14, 20000, 16, 100);
    struct sim_node *far = world_add_seeder(world, (struct sim_options){ .delay_ms = 400 });
    struct sim_node *node = world_add_node(world, (struct sim_options){ 0 });
    struct sim_download download;
    sim_download_start(&download, node, 0, 1);
    sim_download_add_source(&download, far);
    complete(&download);
    sim_download_start(&download, node, 1, world->block_count - 1);
    sim_download_add_source(&download,
                            world_add_seeder(world, (struct sim_options){ .delay_ms = 1 }));
    sim_download_add_source(&download, far);
    struct source *kept = sim_source(node, far);
    complete(&download);
    cr_assert_lt(duplicate_bytes(&download), download.arrived_bytes / 10);
    source_release(kept);
    world_free(world);
}

Test(throughput, a_seeder_twenty_times_slower_costs_under_a_tenth)
{
    static const struct {
        size_t fast, blocks;
    } cases[] = { { 1, 80 }, { 2, 150 }, { 4, FILE_BLOCKS } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t elapsed_ms[2];
        for (size_t slow = 0; slow < 2; slow++) {
            struct world *world = world_new(3, cases[i].blocks, CHUNK, CHUNK);
            elapsed_ms[slow] = download_from_seeders(world, cases[i].fast, slow).elapsed_ms;
            world_free(world);
        }
        cr_assert_leq(elapsed_ms[1], elapsed_ms[0] * 110 / 100, "with %zu fast", cases[i].fast);
    }
}

Test(throughput, holders_of_a_third_each_add_up)
{
    struct world *world = world_new(4, FILE_BLOCKS, CHUNK, CHUNK);
    for (size_t i = 0; i < 3; i++) {
        struct sim_node *node = world_add_node(world, capped);
        for (size_t number = i; number < FILE_BLOCKS; number += 3)
            node->holds[number] = true;
    }
    const struct sim_download download = download_all(world, (struct sim_options){ 0 });
    cr_assert_geq(rate_of(&download), 3 * capped.upload_rate * 85 / 100);
    cr_assert_eq(duplicate_bytes(&download), 0);
    world_free(world);
}

Test(throughput, one_holder_is_found_among_two_hundred_peers)
{
    struct world *world = world_new(5, 2000, 2000, 4000);
    for (size_t i = 0; i < 200; i++)
        world_add_node(world, capped);
    world_add_seeder(world, capped);
    cr_assert_lt(download_all(world, (struct sim_options){ 0 }).elapsed_ms, 1000);
    world_free(world);
}

Test(throughput, a_search_for_many_blocks_among_many_peers_is_bounded_and_succeeds)
{
    struct world *world = world_new(15, 1500, 2000, 2000);
    for (size_t i = 0; i < 200; i++)
        world_add_node(world, capped)->holds[0] = true;
    struct sim_download download;
    sim_download_all(&download, world_add_node(world, (struct sim_options){ 0 }));
    virtual_runtime_advance(world->runtime, 500);
    cr_assert_lt(scheduler_stats(download.node->scheduler).requests, 80000);
    sim_download_add_source(&download, world_add_seeder(world, capped));
    complete(&download);
    cr_assert_lt(download.elapsed_ms, 1200); // once it has had one, it is asked for all
    world_free(world);
}

Test(throughput, losing_a_seeder_costs_little_while_another_remains)
{
    for (int is_killed = 0; is_killed < 2; is_killed++) {
        struct world *world = world_new(6, 160, CHUNK, CHUNK);
        struct sim_node *lost = world_add_seeder(world, capped);
        world_add_seeder(world, capped);
        struct sim_download download;
        sim_download_all(&download, world_add_node(world, (struct sim_options){ 0 }));
        virtual_runtime_advance(world->runtime, 400);
        (is_killed ? sim_set_down : sim_set_stalled)(lost, true);
        complete(&download);
        cr_assert_lt(download.elapsed_ms, 2000); // what the other would take alone
        world_free(world);
    }
}

Test(throughput, a_slow_seeder_is_hung_up_on_only_if_it_may_send_blocks_side_by_side)
{
    enum { RATE = 32 * KIB, BLOCKS = 4, IDEAL_MS = BLOCKS * CHUNK / RATE * 1000 };
    for (size_t is_foreign = 0; is_foreign < 2; is_foreign++) {
        struct world *world = world_new(18, 1 + BLOCKS, CHUNK, CHUNK);
        struct sim_node *seeder = world_add_seeder(
            world, (struct sim_options){ .upload_rate = RATE, .is_foreign = is_foreign });
        struct sim_download download;
        // Without the small root, so that the stream's first message is a long one.
        sim_download_start(&download, world_add_node(world, (struct sim_options){ .delay_ms = 5 }),
                           1, BLOCKS);
        sim_download_add_source(&download, seeder);
        while (download.arrived == 0)
            virtual_runtime_step(world->runtime);
        virtual_runtime_advance(world->runtime, 500);
        cr_assert_eq(scheduler_stats(download.node->scheduler).requests, 1);
        complete(&download);
        cr_assert_eq(download.node->disconnects, is_foreign, "%ju ms", download.elapsed_ms);
        cr_assert_float_eq((double)download.elapsed_ms, IDEAL_MS + 3000.0 * (double)is_foreign,
                           500);
        world_free(world);
    }
}

Test(throughput, a_liar_is_dropped_and_the_fetch_goes_on)
{
    struct world *world = world_new(7, 80, CHUNK, CHUNK);
    const struct sim_node *liar = world_add_seeder(world, (struct sim_options){ .lies = true });
    world_add_seeder(world, capped);
    const struct sim_download download = download_all(world, (struct sim_options){ 0 });
    cr_assert(download.node->has_banned[liar->index]);
    cr_assert_lt(download.elapsed_ms, 2500);
    world_free(world);
}

Test(throughput, a_small_fetch_is_not_stuck_behind_a_large_one)
{
    struct world *world = world_new(8, 200, CHUNK, CHUNK);
    struct sim_node *seeder = world_add_seeder(world, capped);
    struct sim_node *node = world_add_node(world, (struct sim_options){ 0 });
    struct sim_download large;
    struct sim_download small;
    sim_download_start(&large, node, 0, 190);
    sim_download_add_source(&large, seeder);
    virtual_runtime_advance(world->runtime, 500);
    sim_download_start(&small, node, 195, 5);
    sim_download_add_source(&small, seeder);
    complete(&small);
    cr_assert_lt(small.elapsed_ms, 450); // the large one has 24 MiB, or 1.2 s, wanted before it
    complete(&large);
    world_free(world);
}

Test(throughput, fetches_of_the_same_blocks_share_them)
{
    struct world *world = world_new(9, 60, CHUNK, CHUNK);
    const struct sim_node *seeders[] = { world_add_seeder(world, capped),
                                         world_add_seeder(world, capped) };
    struct sim_node *node = world_add_node(world, (struct sim_options){ 0 });
    struct sim_download downloads[3];
    for (size_t i = 0; i < COUNT_OF(downloads); i++)
        sim_download_all(&downloads[i], node);
    virtual_runtime_advance(world->runtime, 150);
    sim_download_stop(&downloads[0]);
    complete(&downloads[1]);
    complete(&downloads[2]);
    for (size_t number = 0; number < world->block_count; number++)
        cr_assert_eq(seeders[0]->served[number] + seeders[1]->served[number], 1);
    world_free(world);
}

Test(throughput, the_download_limit_holds_for_all_fetches_together)
{
    struct world *world = world_new(10, 120, CHUNK / 2, CHUNK);
    struct sim_node *seeders[] = { world_add_seeder(world, capped),
                                   world_add_seeder(world, capped) };
    struct sim_node *node = world_add_node(world, (struct sim_options){ .download_rate = 2 * MIB });
    struct sim_download downloads[2];
    for (size_t i = 0; i < 2; i++) {
        sim_download_start(&downloads[i], node, 60 * i, 60);
        sim_download_add_source(&downloads[i], seeders[i]);
    }
    for (size_t i = 0; i < 2; i++) {
        complete(&downloads[i]);
        cr_assert_float_eq((double)rate_of(&downloads[i]), 1.0 * MIB, 0.1 * MIB);
    }
    world_free(world);
}

Test(throughput, a_short_fetch_ends_no_more_than_one_block_ahead_of_the_download_limit)
{
    for (size_t chunks = 2; chunks < 10; chunks++) {
        struct world *world = world_new(16, 1 + chunks, CHUNK, CHUNK);
        world_add_seeder(world, capped);
        struct sim_download download;
        sim_download_all(&download,
                         world_add_node(world, (struct sim_options){ .download_rate = CHUNK }));
        complete(&download);
        cr_assert_float_eq((double)download.elapsed_ms, 1000.0 * (double)(chunks - 1), 200);
        world_free(world);
    }
}

Test(throughput, a_peer_holds_a_thousand_of_our_wants_and_250_that_it_denied)
{
    struct world *world = world_new(17, 3000, 100, 100);
    struct sim_node *peer = world_add_node(world, (struct sim_options){ .delay_ms = 20 });
    peer->holds[0] = true;
    struct sim_download download;
    sim_download_all(&download, world_add_node(world, (struct sim_options){ 0 }));
    size_t most = 0;
    for (size_t ms = 0; ms < 900; ms++) {
        virtual_runtime_advance(world->runtime, 1);
        most = MAX(most, peer->engine.want_count);
    }
    cr_assert_eq(most, 1000);
    cr_assert_eq(peer->engine.want_count, 250);
    for (size_t number = 1; number < world->block_count; number++)
        sim_store(peer, number);
    complete(&download);
    world_free(world);
}

Test(throughput, peers_wait_in_turn_for_the_last_of_the_room_to_queue_blocks)
{
    enum { PEERS = 4, QUEUED_FOR_OTHERS = 56 * MIB - 1 };
    struct world *world = world_new(19, 11, CHUNK, CHUNK);
    struct sim_node *seeder = world_add_seeder(world, capped);
    seeder->engine.queued_bytes += QUEUED_FOR_OTHERS;
    struct sim_download downloads[PEERS];
    for (size_t i = 0; i < PEERS; i++) {
        sim_download_start(&downloads[i], world_add_node(world, (struct sim_options){ 0 }), 0, 11);
        sim_download_add_source(&downloads[i], seeder);
    }
    while (downloads[0].fetch != NULL) {
        virtual_runtime_step(world->runtime);
        cr_assert_lt(seeder->engine.queued_bytes, QUEUED_FOR_OTHERS + CHUNK + KIB);
        for (size_t i = 1; i < PEERS; i++)
            cr_assert_float_eq((double)downloads[i].arrived, (double)downloads[0].arrived, 1);
    }
    for (size_t i = 0; i < PEERS; i++)
        complete(&downloads[i]);
    seeder->engine.queued_bytes -= QUEUED_FOR_OTHERS;
    world_free(world);
}

Test(throughput, two_hundred_peers_are_served_alike_within_the_bounds)
{
    enum { PEERS = 200, DEAF = 20 };
    struct world *world = world_new(12, 7, CHUNK, CHUNK);
    struct sim_node *seeder =
        world_add_seeder(world, (struct sim_options){ .delay_ms = 5, .upload_rate = 100 * MIB });
    static struct sim_download downloads[PEERS];
    for (size_t i = 0; i < PEERS; i++) {
        sim_download_start(&downloads[i], world_add_node(world, (struct sim_options){ 0 }), 0, 7);
        sim_download_add_source(&downloads[i], seeder);
    }
    while (downloads[PEERS - 1].arrived == 0)
        virtual_runtime_step(world->runtime);
    for (size_t i = 0; i < DEAF; i++)
        downloads[i].node->is_deaf = true;
    while (downloads[PEERS - 1].fetch != NULL) {
        virtual_runtime_advance(world->runtime, 10);
        cr_assert_lt(seeder->engine.queued_bytes, 60 * MIB);
    }
    const uint64_t fair_ms = (PEERS - DEAF) * 6 * (uint64_t)CHUNK * 1000 / (100 * MIB);
    for (size_t i = DEAF; i < PEERS; i++) {
        sim_download_await(&downloads[i]);
        cr_assert_eq(downloads[i].failed, 0);
        cr_assert_float_eq((double)downloads[i].elapsed_ms, (double)fair_ms, 0.15 * (double)fair_ms,
                           "%zu %ju %ju", i, downloads[i].elapsed_ms, fair_ms);
    }
    for (size_t i = 0; i < DEAF; i++) {
        downloads[i].node->is_deaf = false;
        sim_set_stalled(downloads[i].node, false);
        sim_download_stop(&downloads[i]);
    }
    world_free(world);
}
