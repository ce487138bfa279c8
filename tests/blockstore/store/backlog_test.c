// Random bursts of thousands of changes, so that commits pass, against a model of who holds what.
// Pins are overtaken by later blocks, disk calls fail, and the store crashes.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/format.h"
#include "blockstore/store/state.h"
#include "tests/support/random.h"

#include <stdio.h>

TestSuite(store_backlog, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

enum {
    BLOCKS = 5000,
    LONGEST_BURST = 4000,
    HOLDERS = 3, // so many claims, and so many pins
    ACTIONS = 30,
    EXTENT_TREE_BYTES = 16 * PAGE_BYTES,
};

struct set {
    bool has[BLOCKS];
};

struct model_pin {
    struct pin pin;
    struct set blocks, next_blocks;
    struct store_op *op; // if it succeeds, the pin has the next blocks
};

static struct fixture f;
static struct block *blocks[BLOCKS];
static struct model {
    uint64_t seed;
    struct random random;
    unsigned failing_percent;
    bool has_failed;
    struct store_claim *claims[HOLDERS];
    struct set claimed[HOLDERS];
    struct model_pin pins[HOLDERS];
} model;

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            cr_assert_fail("seed %lu: %s", model.seed, #condition);                                \
    } while (false)

static int fail_at_random(struct fault_hooks *hooks, enum disk_call call, uint64_t at,
                          uint64_t length)
{
    (void)hooks, (void)at, (void)length;
    const bool fails = call != DISK_FREE && random_chance(&model.random, model.failing_percent);
    model.has_failed |= fails;
    return fails ? EIO : 0;
}

static bool is_stored(size_t block)
{
    struct store_entry entry;
    return store_stat(f.store, fixture_task(&f), &blocks[block]->cid, AUDIENCE_OWNER, &entry) ==
           STORE_DONE;
}

static bool is_held(size_t block)
{
    bool is_held = false;
    for (size_t i = 0; i < HOLDERS; i++)
        is_held |= model.claimed[i].has[block] || model.pins[i].blocks.has[block];
    return is_held;
}

static void close_claim(size_t slot)
{
    store_claim_close(model.claims[slot]);
    model.claims[slot] = store_claim_open(f.store, AUDIENCE_PRIVATE);
    model.claimed[slot] = (struct set){ 0 };
}

static bool has_succeeded(enum store_result result)
{
    CHECK(result != STORE_FAILED || model.has_failed);
    return result == STORE_DONE;
}

static void burst(void)
{
    const size_t first = random_below(&model.random, BLOCKS);
    const size_t count = 1 + random_below(&model.random, LONGEST_BURST);
    for (size_t i = 0; i < count; i++) {
        // Some blocks come again while their first change still waits.
        const size_t again = random_below(&model.random, i + 1);
        const size_t block = (first + (random_chance(&model.random, 25) ? again : i)) % BLOCKS;
        const size_t slot = random_below(&model.random, HOLDERS + 2);
        struct store_claim *claim = slot < HOLDERS ? model.claims[slot] : NULL;
        const bool only_claims = claim != NULL && random_chance(&model.random, 30);
        enum store_result result;
        FIXTURE_CALL(&f, result,
                     only_claims ? store_claim_add(claim, fixture_task(&f), &blocks[block]->cid,
                                                   AUDIENCE_OWNER, NULL)
                                 : store_put(f.store, fixture_task(&f), blocks[block], claim,
                                             AUDIENCE_PRIVATE, &f.error));
        if (has_succeeded(result) && claim != NULL)
            model.claimed[slot].has[block] = true;
        else if (result == STORE_FAILED)
            close_claim(slot);
    }
}

static void await_pin(struct model_pin *pin)
{
    if (pin->op != NULL && has_succeeded(fixture_await(&f, pin->op)))
        pin->blocks = pin->next_blocks;
    pin->op = NULL;
    for (size_t block = 0; block < BLOCKS; block++)
        CHECK(!pin->blocks.has[block] || is_stored(block));
}

static void start_pin(struct model_pin *pin, size_t slot)
{
    await_pin(pin);
    enum store_result result;
    FIXTURE_CALL(&f, result,
                 store_pin(model.claims[slot], fixture_task(&f), &pin->pin, true, &pin->op));
    pin->next_blocks = model.claimed[slot];
    close_claim(slot);
}

static void start_unpin(struct model_pin *pin)
{
    await_pin(pin);
    enum store_result result;
    FIXTURE_CALL(&f, result, store_unpin(f.store, fixture_task(&f), &pin->pin, &pin->op));
    pin->next_blocks = (struct set){ 0 };
}

static void await_pins(void)
{
    for (size_t i = 0; i < HOLDERS; i++)
        await_pin(&model.pins[i]);
}

static void collect_garbage(void)
{
    await_pins();
    const bool is_collected = has_succeeded(fixture_gc(&f));
    for (size_t block = 0; is_collected && !model.has_failed && block < BLOCKS; block++)
        CHECK(is_stored(block) == is_held(block));
}

static void open_store(void)
{
    model.failing_percent = 0;
    model.has_failed = false;
    f.options.cache_bytes = random_below(&model.random, 8 * MIB);
    fixture_open(&f);
    for (size_t slot = 0; slot < HOLDERS; slot++) {
        model.claims[slot] = NULL;
        close_claim(slot);
    }
    fixture_assert_sound(&f); // which reads every block
    struct amount held = { 0 };
    struct amount cached = { 0 };
    uint64_t pages = 0;
    for (size_t block = 0; block < BLOCKS; block++) {
        const uint32_t size = (uint32_t)blocks[block]->data.length;
        CHECK(is_stored(block) || !is_held(block));
        if (is_stored(block)) {
            const struct block_record entry = { .size = size, .place = place_for_copy(size) };
            amount_add(is_held(block) ? &held : &cached, &entry);
            pages += entry.place == PLACE_SEGMENT ? footprint_of(&entry) / PAGE_BYTES : 0;
        }
    }
    const struct store_usage usage = store_usage(f.store);
    CHECK(usage.pinned_bytes == held.bytes && usage.claimed_bytes == 0);
    CHECK(usage.cached_bytes == cached.bytes && amount_charge(cached) <= f.options.cache_bytes);
    CHECK(fixture_segment_bytes(&f) <= pages * PAGE_BYTES + EXTENT_TREE_BYTES);
}

static void take_turns(void)
{
    for (uint64_t turns = random_below(&model.random, 12); turns > 0; turns--) {
        task_wake(&f.task);
        fixture_turn(&f);
    }
}

static void reopen(bool crashes)
{
    await_pins();
    burst();
    // Until the next commit, which may be in the middle of a pass.
    struct store_op *op = NULL;
    enum store_result result;
    FIXTURE_CALL(&f, result, store_sync(model.claims[0], fixture_task(&f), &op));
    for (const uint64_t steps = f.store->commits;
         f.store->commits == steps && store_op_poll(op, &f.error) == STORE_STARTED;)
        fixture_turn(&f);
    store_op_drop(op);
    if (crashes)
        run_ok("cp -r repo crashed");
    fixture_close(&f);
    if (crashes)
        run_ok("rm -r repo && mv crashed repo");
    open_store();
}

static void act(void)
{
    const size_t slot = random_below(&model.random, HOLDERS);
    struct model_pin *pin = &model.pins[random_below(&model.random, HOLDERS)];
    const uint64_t dice = random_below(&model.random, 100);
    if (dice < 40)
        burst();
    else if (dice < 62)
        start_pin(pin, slot);
    else if (dice < 70)
        start_unpin(pin);
    else if (dice < 77)
        close_claim(slot);
    else if (dice < 85)
        model.failing_percent = model.failing_percent == 0 ? 8 : 0;
    else if (dice < 92)
        collect_garbage();
    else
        reopen(dice < 98);
    take_turns();
}

Test(store_backlog, keeps_what_is_held_and_nothing_else)
{
    // Mostly inline, since punching single pages is slow.
    static const size_t sizes[] = { 16, 700, 1500, 40, 24, 90, 300, 5000, 32, 64, 8 };
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = sample_block((struct sample){ i, sizes[i % COUNT_OF(sizes)] });
    f.options.hooks = &(struct fault_hooks){ fail_at_random };
    for (uint64_t seed = 1; seed <= 3; seed++) {
        model = (struct model){ .seed = seed, .random = { seed } };
        for (size_t i = 0; i < HOLDERS; i++) {
            model.pins[i].pin.root = blocks[0]->cid;
            snprintf(model.pins[i].pin.name, sizeof model.pins[i].pin.name, "%zu", i);
        }
        open_store();
        for (size_t i = 0; i < ACTIONS; i++)
            act();
        reopen(true);
        fixture_close(&f);
        run_ok("rm -r repo");
    }
    for (size_t i = 0; i < BLOCKS; i++)
        block_release(blocks[i]);
}
