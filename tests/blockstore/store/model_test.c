// Random puts, claims, pins, unpins, gcs and reopenings, against a model of who holds what. The
// executor gets a random number of turns in between, so calls meet writes and commits in flight.
#include "tests/blockstore/store/fixture.h"

#include "tests/support/random.h"

TestSuite(store_model, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

enum { BLOCKS = 48, CLAIMS = 3, PINS = 4, ACTIONS = 400 };

static const char *const names[PINS] = { "a", "b", "c", "d" };

// Sets of blocks are bit masks.
struct model {
    struct fixture fixture;
    struct random random;
    uint64_t seed;
    struct store_claim *claims[CLAIMS];
    uint64_t claimed[CLAIMS], pinned[PINS];
    bool has_pin[PINS];
};

static struct sample sample_of(size_t block)
{
    static const size_t sizes[] = { 16, 700, 1500, 4096, 9000, 30000 };
    return (struct sample){ block, sizes[block % COUNT_OF(sizes)] };
}

static uint64_t union_of(const uint64_t *sets, size_t count)
{
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++)
        all |= sets[i];
    return all;
}

static uint64_t held(const struct model *model)
{
    return union_of(model->claimed, CLAIMS) | union_of(model->pinned, PINS);
}

static uint64_t bytes_of(uint64_t set)
{
    uint64_t bytes = 0;
    for (size_t block = 0; block < BLOCKS; block++)
        bytes += set >> block & 1 ? sample_of(block).size : 0;
    return bytes;
}

static uint64_t readable(struct model *model)
{
    uint64_t set = 0;
    for (size_t block = 0; block < BLOCKS; block++)
        set |= (uint64_t)fixture_reads(&model->fixture, sample_of(block)) << block;
    return set;
}

#define CHECK(model, condition) cr_assert(condition, "seed %lu: %s", (model)->seed, #condition)

static struct store_claim *claim_at(struct model *model, size_t slot)
{
    if (model->claims[slot] == NULL)
        model->claims[slot] = store_claim_open(model->fixture.store, AUDIENCE_PRIVATE);
    return model->claims[slot];
}

static void close_claim(struct model *model, size_t slot)
{
    store_claim_close(model->claims[slot]);
    model->claims[slot] = NULL;
    model->claimed[slot] = 0;
}

static void pin(struct model *model, size_t slot, size_t name)
{
    const struct sample root = sample_of(random_below(&model->random, 2));
    struct store_claim *claim = claim_at(model, slot);
    CHECK(model, fixture_pin(&model->fixture, claim, root, names[name], true) == STORE_DONE);
    CHECK(model, store_claim_bytes(claim) == bytes_of(model->claimed[slot]));
    model->pinned[name] = model->claimed[slot];
    model->has_pin[name] = true;
    close_claim(model, slot);
}

static void check_at_rest(struct model *model)
{
    fixture_assert_sound(&model->fixture);
    const uint64_t present = readable(model);
    const struct store_usage usage = store_usage(model->fixture.store);
    CHECK(model, (held(model) & ~present) == 0);
    CHECK(model, usage.pinned_bytes + usage.claimed_bytes == bytes_of(held(model)));
    CHECK(model, union_of(model->claimed, CLAIMS) != 0 || usage.claimed_bytes == 0);
    CHECK(model, usage.cached_bytes == bytes_of(present & ~held(model)));
    CHECK(model, usage.cached_bytes <= model->fixture.options.cache_bytes);
    CHECK(model, usage.blocks == (uint64_t)__builtin_popcountll(present));
    CHECK(model, usage.damaged_blocks == 0);
}

static void close_claims(struct model *model)
{
    for (size_t slot = 0; slot < CLAIMS; slot++)
        close_claim(model, slot);
}

static void act(struct model *model)
{
    struct fixture *fixture = &model->fixture;
    const size_t block = random_below(&model->random, BLOCKS);
    const size_t slot = random_below(&model->random, CLAIMS);
    const size_t name = random_below(&model->random, PINS);
    const uint64_t bit = (uint64_t)1 << block;
    const uint64_t dice = random_below(&model->random, 100);
    if (dice < 35) {
        fixture_put(fixture, sample_of(block), NULL);
    } else if (dice < 50) {
        CHECK(model, fixture_put(fixture, sample_of(block), claim_at(model, slot)) == STORE_DONE);
        model->claimed[slot] |= bit;
    } else if (dice < 65) {
        if (fixture_claim(fixture, sample_of(block), claim_at(model, slot)) == STORE_DONE)
            model->claimed[slot] |= bit;
        else
            CHECK(model, (held(model) & bit) == 0);
    } else if (dice < 83) {
        CHECK(model, fixture_reads(fixture, sample_of(block)) || (held(model) & bit) == 0);
    } else if (dice < 89) {
        close_claim(model, slot);
    } else if (dice < 93) {
        pin(model, slot, name);
    } else if (dice < 96) {
        CHECK(model, fixture_unpin(fixture, names[name]) ==
                         (model->has_pin[name] ? STORE_DONE : STORE_MISSING));
        model->pinned[name] = 0;
        model->has_pin[name] = false;
    } else if (dice < 97) {
        CHECK(model, fixture_gc(fixture) == STORE_DONE);
        CHECK(model, readable(model) == held(model));
    } else if (dice < 99) {
        check_at_rest(model);
    } else {
        close_claims(model);
        fixture->options.cache_bytes = random_below(&model->random, 150000);
        fixture_close(fixture);
        if (random_chance(&model->random, 50))
            fixture_rebuild(fixture);
        fixture_open(fixture);
    }
}

static void run_model(uint64_t seed, bool uses_threads)
{
    struct model model = { .fixture = { .directory = sandbox_printf("repo%lu", seed),
                                        .options.cache_bytes = 60000,
                                        .uses_threads = uses_threads },
                           .random = { seed },
                           .seed = seed };
    fixture_open(&model.fixture);
    for (size_t i = 0; i < ACTIONS; i++) {
        act(&model);
        // A record that somebody waited for starts a commit without the linger.
        struct store_op *op = NULL;
        if (random_chance(&model.random, 15))
            store_set_record(model.fixture.store, fixture_task(&model.fixture), STORE_TABLE_JOBS,
                             view_of_string("absent"), view_of("", 0), &op);
        store_op_drop(op);
        for (uint64_t turns = random_below(&model.random, 3); turns > 0; turns--) {
            task_wake(&model.fixture.task);
            fixture_turn(&model.fixture);
        }
    }
    close_claims(&model);
    check_at_rest(&model);
    fixture_close(&model.fixture);
}

Test(store_model, on_virtual_time)
{
    for (uint64_t seed = 1; seed <= 10; seed++)
        run_model(seed, false);
}

Test(store_model, on_real_threads)
{
    for (uint64_t seed = 101; seed <= 102; seed++)
        run_model(seed, true);
}
