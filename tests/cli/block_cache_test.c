#include "cli/files/mount/block_cache.h"

#include "tests/support/memory_blocks.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

static struct memory_blocks *blocks;
static struct block_cache cache;

static void set_up(void)
{
    blocks = memory_blocks_new(1);
    cache = (struct block_cache){ .upstream = &blocks->source };
}

static void tear_down(void)
{
    block_cache_fini(&cache);
    memory_blocks_free(blocks);
}

TestSuite(block_cache, .init = set_up, .fini = tear_down, .timeout = 120);

static struct cid add_block(uint32_t number, size_t size)
{
    uint32_t *data = memory_zeroed(1, size);
    data[0] = number;
    const struct cid cid = memory_blocks_add(blocks, CODEC_RAW, view_of(data, size));
    free(data);
    return cid;
}

enum { BLOCK_COUNT = 40 };
static struct cid cids[BLOCK_COUNT];

struct counting_user {
    struct cache_user user;
    unsigned open[BLOCK_COUNT]; // wants without a delivery, by tag
};

static void take_all(struct cache_user *user)
{
    struct counting_user *self = CONTAINER_OF(user, struct counting_user, user);
    for (struct delivery delivery; user->source.take(&user->source, &delivery);) {
        cr_assert_gt(self->open[delivery.tag]--, 0);
        cr_assert_eq(delivery.error != NULL,
                     memory_blocks_find(blocks, &cids[delivery.tag]) == NULL);
        cr_assert(delivery.error != NULL || cid_equal(&delivery.block->cid, &cids[delivery.tag]));
        block_release(delivery.block);
    }
}

static void want(struct counting_user *self, uint64_t tag)
{
    self->open[tag]++;
    self->user.source.want(&self->user.source,
                           &(struct want){ .cid = cids[tag], .tag = tag, .size_hint = 1 });
}

static void settle(void)
{
    while (block_cache_step(&cache) || cache.asked.count > 0)
        continue;
}

static void assert_all_delivered(const struct counting_user *self)
{
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        cr_assert_eq(self->open[i], 0);
}

Test(block_cache, every_want_gets_one_delivery_whatever_the_others_do)
{
    blocks->shuffle = true;
    blocks->stall_percent = 70;
    for (uint32_t seed = 0; seed < 50; seed++) {
        struct random random = { seed };
        for (uint32_t i = 0; i < BLOCK_COUNT; i++)
            cids[i] = add_block(seed * BLOCK_COUNT + i, 100);
        cids[0] = cid_of_sha2_256(1, CODEC_RAW, view_of(&seed, sizeof seed));
        struct counting_user users[4] = { 0 };
        for (size_t i = 0; i < COUNT_OF(users); i++) {
            cache_user_init(&users[i].user, &cache, take_all);
            users[i].user.reads_ahead = i % 2 == 0;
            users[i].user.source.window_bytes = 300;
        }
        for (int i = 0; i < 200; i++) {
            struct counting_user *user = &users[random_below(&random, COUNT_OF(users))];
            if (random_chance(&random, 15)) {
                user->user.source.cancel(&user->user.source);
                memset(user->open, 0, sizeof user->open);
            } else if (random_chance(&random, 5)) {
                block_cache_prefetch(&cache, &cids[random_below(&random, BLOCK_COUNT)], 0);
            } else if (random_chance(&random, 30)) {
                block_cache_step(&cache);
            } else {
                want(user, random_below(&random, BLOCK_COUNT));
                cache_user_wake(&user->user);
            }
        }
        settle();
        for (size_t i = 0; i < COUNT_OF(users); i++) {
            assert_all_delivered(&users[i]);
            cache_user_fini(&users[i].user);
        }
    }
}

static void take_nothing(struct cache_user *user)
{
    (void)user;
}

Test(block_cache, blocks_larger_than_their_hints_fill_neither_a_user_nor_the_cache)
{
    struct counting_user self = { 0 };
    cache_user_init(&self.user, &cache, take_nothing);
    for (uint32_t i = 0; i < BLOCK_COUNT; i++) {
        cids[i] = add_block(i, MIB);
        want(&self, i);
    }
    settle();
    cr_assert_leq(self.user.ready_bytes, source_window(&self.user.source) + MIB);
    cr_assert_leq(cache.kept_bytes, 32 * MIB);
    self.user.step = take_all;
    cache_user_wake(&self.user);
    settle();
    assert_all_delivered(&self);
    cache_user_fini(&self.user);
}
