// Who may have a block, against a model of the rules.
#include "tests/blockstore/store/fixture.h"

#include "tests/support/random.h"

#include <sys/param.h>

TestSuite(store_audience, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

enum { BLOCKS = 12, PINS = 3, ACTIONS = 120 };

static struct fixture f = { .options.cache_bytes = GIB };
static const char *const names[PINS] = { "a", "b", "c" };

static struct {
    bool is_stored[BLOCKS];
    enum audience own[BLOCKS];
    unsigned pinned[PINS]; // a bit for each block
    enum audience of_pin[PINS];
} model;

static struct sample sample_of(size_t block)
{
    return (struct sample){ block, block % 2 == 0 ? 100 : 5000 };
}

static void put(size_t number, struct store_claim *claim, enum audience audience)
{
    struct block *block = sample_block(sample_of(number));
    enum store_result result;
    FIXTURE_CALL(&f, result,
                 store_put(f.store, fixture_task(&f), block, claim, audience, &f.error));
    cr_assert_eq(result, STORE_DONE);
    block_release(block);
    model.is_stored[number] = true;
    model.own[number] = MAX(model.own[number], audience);
}

static void forget_pin(size_t name)
{
    for (size_t block = 0; block < BLOCKS; block++) {
        if (model.pinned[name] >> block & 1)
            model.own[block] = AUDIENCE_OWNER;
    }
    model.pinned[name] = 0;
}

static void pin(size_t name, unsigned blocks, enum audience audience)
{
    struct store_claim *claim = store_claim_open(f.store, audience);
    for (size_t block = 0; block < BLOCKS; block++) {
        if (blocks >> block & 1)
            put(block, claim, AUDIENCE_OWNER);
    }
    cr_assert_eq(fixture_pin(&f, claim, sample_of(blocks % 2), names[name], true), STORE_DONE);
    store_claim_close(claim);
    forget_pin(name);
    model.pinned[name] = blocks;
    model.of_pin[name] = audience;
}

static bool is_for(size_t block, enum audience asker)
{
    enum audience widest = model.own[block];
    for (size_t name = 0; name < PINS; name++) {
        if (model.pinned[name] >> block & 1)
            widest = MAX(widest, model.of_pin[name]);
    }
    return model.is_stored[block] && widest >= asker;
}

static void check_view_of(enum audience asker)
{
    size_t blocks = 0, pins = 0;
    for (size_t number = 0; number < BLOCKS; number++) {
        const struct cid cid = sample_cid(sample_of(number));
        const enum store_result expected = is_for(number, asker) ? STORE_DONE : STORE_MISSING;
        struct store_entry entry;
        struct block *block = NULL;
        struct store_op *op = NULL;
        cr_assert_eq(store_stat(f.store, fixture_task(&f), &cid, asker, &entry), expected);
        cr_assert(expected == STORE_DONE || entry.size == 0);
        const enum store_result result =
            store_get(f.store, fixture_task(&f), &cid, asker, &block, &op);
        cr_assert_eq(result == STORE_STARTED ? fixture_await(&f, op) : result, expected);
        block_release(block);
        blocks += expected == STORE_DONE;
    }
    for (size_t name = 0; name < PINS; name++)
        pins += model.pinned[name] != 0 && model.of_pin[name] >= asker;

    struct store_cursor cursor = { 0 };
    struct pin listed;
    bool is_pinned = false;
    while (store_next_block(f.store, fixture_task(&f), asker, &cursor, &listed.root, &is_pinned) ==
           STORE_DONE)
        blocks--;
    cursor = (struct store_cursor){ 0 };
    while (store_next_pin(f.store, fixture_task(&f), NULL, asker, &cursor, &listed) == STORE_DONE)
        pins--;
    cr_assert(blocks == 0 && pins == 0);
}

static void act(struct random *random)
{
    const size_t name = random_below(random, PINS);
    const enum audience audience = random_chance(random, 50) ? AUDIENCE_PUBLIC : AUDIENCE_PRIVATE;
    const uint64_t dice = random_below(random, 100);
    if (dice < 35) {
        put(random_below(random, BLOCKS), NULL, audience);
    } else if (dice < 65) {
        pin(name, 1 + (unsigned)random_below(random, (1 << BLOCKS) - 1), audience);
    } else if (dice < 85) {
        cr_assert_neq(fixture_unpin(&f, names[name]), STORE_FAILED);
        forget_pin(name);
    } else if (dice < 95) { // a put that is given up publishes nothing
        struct store_claim *claim = store_claim_open(f.store, AUDIENCE_PUBLIC);
        put(random_below(random, BLOCKS), claim, AUDIENCE_OWNER);
        store_claim_close(claim);
    } else {
        fixture_close(&f);
        fixture_rebuild(&f);
        fixture_open(&f);
    }
}

Test(store_audience, a_block_is_for_the_widest_of_its_pins_and_its_arrival)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        struct random random = { seed };
        memset(&model, 0, sizeof model);
        f.directory = sandbox_printf("repo%lu", seed);
        fixture_open(&f);
        for (size_t i = 0; i < ACTIONS; i++) {
            act(&random);
            fixture_settle(&f);
            for (enum audience asker = AUDIENCE_OWNER; asker <= AUDIENCE_PUBLIC; asker++)
                check_view_of(asker);
        }
        fixture_close(&f);
    }
}

Test(store_audience, narrowing_has_taken_effect_when_it_is_reported)
{
    const struct sample first = { 0, 16 };
    fixture_open(&f);
    for (enum audience audience = AUDIENCE_PUBLIC; audience >= AUDIENCE_PRIVATE; audience--) {
        struct store_claim *claim = store_claim_open(f.store, audience);
        for (uint64_t i = 0; i < 2000; i++)
            fixture_put(&f, (struct sample){ i, first.size }, claim);
        cr_assert_eq(fixture_pin(&f, claim, first, "same", false), STORE_DONE);
        store_claim_close(claim);
    }
    for (uint64_t i = 0; i < 2000; i++) {
        const struct cid cid = sample_cid((struct sample){ i, first.size });
        struct store_entry entry;
        cr_assert_eq(store_stat(f.store, fixture_task(&f), &cid, AUDIENCE_PUBLIC, &entry),
                     STORE_MISSING);
    }
    fixture_close(&f);
}

Test(store_audience, a_private_block_is_hidden_before_it_is_committed)
{
    const struct cid cid = sample_cid(sample_of(1));
    struct store_entry entry;
    fixture_open(&f);
    put(1, NULL, AUDIENCE_PRIVATE);
    cr_assert_eq(store_stat(f.store, fixture_task(&f), &cid, AUDIENCE_PRIVATE, &entry), STORE_DONE);
    cr_assert_eq(store_stat(f.store, fixture_task(&f), &cid, AUDIENCE_PUBLIC, &entry),
                 STORE_MISSING);
    fixture_close(&f);
}
