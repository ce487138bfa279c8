#include "tests/simulation/world.h"

#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { ROOT_BYTES = 2000, DRAIN_MS = 120000 };

struct sim_block {
    struct table_entry entry;
    struct block *block;
};

struct world *world_new(uint64_t seed, size_t block_count, size_t min_bytes, size_t max_bytes)
{
    struct world *world = NEW(struct world);
    world->runtime = virtual_runtime_new();
    world->random.state = seed;
    world->block_count = block_count;
    world->contents = memory_zeroed(block_count, sizeof *world->contents);
    // Blocks are overlapping slices of one blob, which makes large content cheap.
    struct blob *noise = blob_new(max_bytes + ROOT_BYTES + block_count);
    random_fill(&world->random, noise->data, noise->length);
    for (size_t i = 0; i < block_count; i++) {
        const size_t size = min_bytes + random_below(&world->random, max_bytes - min_bytes + 1);
        const struct view data = view_of(noise->data + i, i == 0 ? ROOT_BYTES : size);
        const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, data);
        struct sim_block *content = &world->contents[i];
        content->block = block_new(&cid, data, noise);
        table_add(&world->numbers, &content->entry, cid_bytes(&content->block->cid));
    }
    blob_release(noise);
    return world;
}

void world_free(struct world *world)
{
    for (size_t i = 0; i < world->node_count; i++) {
        cr_assert_eq(scheduler_stats(world->nodes[i]->scheduler).wants, 0);
        cr_assert_eq(scheduler_stats(world->nodes[i]->scheduler).requests, 0);
        sim_set_stalled(world->nodes[i], false);
    }
    virtual_runtime_advance(world->runtime, DRAIN_MS);
    for (size_t i = 0; i < world->node_count; i++) {
        const struct sim_node *node = world->nodes[i];
        cr_assert_eq(node->engine.queued_bytes, 0);
        if (node->options.loss_percent == 0)
            cr_assert_eq(node->engine.want_count, 0, "node %zu holds wants that are over", i);
    }
    for (size_t i = 0; i < world->node_count; i++)
        sim_disconnect_all(world->nodes[i]);
    virtual_runtime_advance(world->runtime, DRAIN_MS);
    for (size_t i = 0; i < world->node_count; i++) {
        cr_assert_eq(world->nodes[i]->channels.count, 0);
        swarms_free(world->nodes[i]->swarms);
        scheduler_free(world->nodes[i]->scheduler);
    }
    for (size_t i = 0; i < world->node_count; i++) {
        struct sim_node *node = world->nodes[i];
        cr_assert_eq(node->engine.want_count + table_count(&node->engine.awaited), 0);
        engine_fini(&node->engine);
        free(node->holds);
        free(node->served);
        free(node);
    }
    for (size_t i = 0; i < world->block_count; i++) {
        table_remove(&world->numbers, &world->contents[i].entry);
        block_release(world->contents[i].block);
    }
    virtual_runtime_free(world->runtime);
    free(world->contents);
    free(world);
}

uint64_t world_now_ms(const struct world *world)
{
    return runtime_now_ms(world->runtime);
}

struct block *world_block(const struct world *world, size_t number)
{
    return world->contents[number].block;
}

size_t world_number_of(const struct world *world, const struct cid *cid)
{
    const struct sim_block *content =
        TABLE_FIND(&world->numbers, cid_bytes(cid), struct sim_block, entry);
    cr_assert_not_null(content);
    return (size_t)(content - world->contents);
}

static enum store_result stat_held(void *context, struct task *task, const struct cid *cid,
                                   struct store_entry *entry)
{
    struct sim_node *node = context;
    if (!async_mutex_acquire(&node->store_mutex, task))
        return STORE_LATER;
    async_mutex_release(&node->store_mutex);
    const size_t number = world_number_of(node->world, cid);
    entry->size = (uint32_t)world_block(node->world, number)->data.length;
    return node->holds[number] ? STORE_DONE : STORE_MISSING;
}

static enum store_result get_held(void *context, struct task *task, const struct cid *cid,
                                  struct block **block, struct store_op **op)
{
    (void)op;
    struct sim_node *node = context;
    struct store_entry entry;
    const enum store_result result = stat_held(node, task, cid, &entry);
    if (result != STORE_DONE)
        return result;
    const size_t number = world_number_of(node->world, cid);
    struct block *held = world_block(node->world, number);
    node->served[number]++;
    *block = node->options.lies
                 ? block_new(cid, view_of(held->data.data, held->data.length - 1), held->backing)
                 : block_retain(held);
    return STORE_DONE;
}

struct sim_node *world_add_node(struct world *world, struct sim_options options)
{
    struct sim_node *node = NEW(struct sim_node);
    node->world = world;
    node->index = world->node_count;
    node->options = options;
    node->scheduler = scheduler_new(world->runtime, options.download_rate);
    node->holds = memory_zeroed(world->block_count, sizeof *node->holds);
    node->served = memory_zeroed(world->block_count, sizeof *node->served);
    node->uplink.bytes_per_second = options.upload_rate;
    engine_init(&node->engine, world->runtime, &sim_transport,
                (struct block_reader){ stat_held, get_held, node });
    timer_init(&node->transmit, world->runtime, sim_transmit);
    cr_assert_lt(world->node_count, WORLD_MAX_NODES);
    world->nodes[world->node_count++] = node;
    sim_start_swarms(node);
    return node;
}

struct sim_node *world_add_seeder(struct world *world, struct sim_options options)
{
    struct sim_node *node = world_add_node(world, options);
    for (size_t i = 0; i < world->block_count; i++)
        node->holds[i] = true;
    return node;
}

void sim_store(struct sim_node *node, size_t number)
{
    node->holds[number] = true;
    engine_block_added(&node->engine, world_block(node->world, number));
    if (!node->options.only_takes)
        swarms_block_stored(node->swarms, &world_block(node->world, number)->cid);
}
