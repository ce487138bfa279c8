#include "exchange/bitswap/unpacker.h"
#include "exchange/delta/reuse.h"
#include "tests/exchange/bitswap/fixture.h"
#include "tests/support/old_bytes.h"
#include "tests/support/random.h"

TestSuite(rebuild, .timeout = 120);

static struct blob *random_text(struct random *random, size_t length)
{
    struct blob *text = blob_new(length);
    random_fill(random, text->data, length);
    for (size_t i = 0; i < length; i++)
        text->data[i] = (uint8_t)('a' + text->data[i] % 16);
    return text;
}

// The second half of `old`, with that many insertions and deletions.
static struct block *edited(struct random *random, struct view old, size_t edits)
{
    struct buffer data = { 0 };
    const size_t step = old.length / 2 / (edits + 1);
    for (size_t i = 0, at = old.length / 2; i <= edits; i++, at += step) {
        buffer_append(&data, view_of(old.data + at, step - random_below(random, 9)));
        if (i < edits)
            buffer_printf(&data, "%ju", (uintmax_t)random_next(random));
    }
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, buffer_view(&data));
    struct block *block = block_new(&cid, buffer_view(&data), NULL);
    buffer_fini(&data);
    return block;
}

// The values that docs/internals/delta.md gives.
Test(rebuild, the_hashes_are_those_of_the_specification)
{
    uint8_t bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)i;
    cr_assert_eq(piece_hash(view_of(bytes, sizeof bytes)), UINT64_C(0xc318a72c5df28d80));
    const struct anchor anchor = anchor_lowest(view_of(bytes, sizeof bytes), 0, sizeof bytes);
    cr_assert_eq(anchor.end, 255);
    cr_assert_eq(anchor.key, 0x6c3f3307);
}

Test(rebuild, an_edit_costs_a_few_hundred_bytes_and_a_lie_only_the_block)
{
    size_t done = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct random random = { seed };
        struct blob *text = random_text(&random, (size_t)16000 << random_below(&random, 6));
        const size_t edits = random_below(&random, 6);
        const size_t spoiled_round = seed % 2 == 1 ? random_below(&random, 3) : SIZE_MAX;
        struct block *block = edited(&random, blob_view(text), edits);
        struct indexed_bytes old;
        indexed_bytes_init(&old, blob_view(text));
        struct rebuild rebuild = { .cid = block->cid };
        struct buffer answer = { 0 };
        size_t bytes = 0;
        for (size_t round = 0; rebuild.state == REBUILD_ASKING; round++) {
            cr_assert_lt(round, 5, "seed %ju", seed);
            bytes += answer_rebuild(&rebuild, block, &answer);
            if (round == spoiled_round && answer.length > 0)
                answer.data[random_below(&random, answer.length)] ^= 0x41;
            rebuild_from(&rebuild, &old, buffer_view(&answer));
        }
        if (rebuild.state == REBUILD_DONE)
            cr_assert(view_equal(rebuild.block->data, block->data), "seed %ju", seed);
        if (rebuild.state == REBUILD_DONE && spoiled_round == SIZE_MAX) {
            cr_assert_lt(bytes, 600 + 700 * edits, "seed %ju: %zu bytes", seed, bytes);
            done++;
        }
        buffer_fini(&answer);
        rebuild_fini(&rebuild);
        indexed_bytes_fini(&old);
        block_release(block);
        blob_release(text);
    }
    cr_assert_geq(done, 49); // a short hash may collide
}

// One want, from a fetch's old data through the engine to a peer that the test plays.
static struct {
    struct blob *old;
    struct block *block;
    struct source *source;
    struct reuse *reuse;
    struct buffer query;
    size_t whole_wants;
} trade;

static void on_must_fetch(void *context, const struct cid *cid)
{
    (void)context;
    trade.source->kind->ask(trade.source, cid, QUESTION_BLOCK);
}

static bool names_all(void *context, const struct source *source)
{
    (void)context, (void)source;
    return true;
}

static void on_entry(void *context, const struct wantlist_entry *entry)
{
    (void)context;
    buffer_append(&trade.query, entry->query);
    trade.whole_wants += entry->query.length == 0;
}

// Returns whether a query has come.
static bool hear(void)
{
    virtual_runtime_advance(fixture.runtime, 0);
    trade.query.length = 0;
    struct view rest = buffer_view(&fixture.outbounds[OUTBOUND_CONTROL]);
    for (struct view message; view_take_prefixed(&rest, &message);)
        cr_assert(message_visit(message, &(struct message_visitor){ .entry = on_entry }, NULL));
    fixture.outbounds[OUTBOUND_CONTROL].length = 0;
    return trade.query.length > 0;
}

static void answer_about(const struct block *block)
{
    struct buffer answer = { 0 };
    struct buffer message = { 0 };
    cr_assert(query_answer(block, buffer_view(&trade.query), true, &answer));
    message_add_extension(&message, EXTENSION_ANSWER, buffer_view(&answer));
    buffer_fini(&answer);
    cr_assert(fixture_say(&message));
}

static void start_trade(void)
{
    fixture_set_up();
    struct random random = { 1 };
    trade.old = random_text(&random, 100000);
    trade.block = edited(&random, blob_view(trade.old), 2);
    trade.source = bitswap_peer_source(&fixture.peer, "peer");
    fixture.peer.speaks_delta = true;
    trade.reuse = reuse_new(
        &(struct reuse_options){ .old = old_bytes_new(fixture.runtime, blob_view(trade.old)),
                                 .offers = &fixture.engine.offers },
        &(struct reuse_events){ .must_fetch = on_must_fetch, .names = names_all }, NULL);
    reuse_want(trade.reuse, &trade.block->cid, trade.block->data.length);
    cr_assert(hear());
}

static void end_trade(void)
{
    reuse_free(trade.reuse);
    source_release(trade.source);
    fixture_tear_down();
    buffer_fini(&trade.query);
    block_release(trade.block);
    blob_release(trade.old);
}

TestSuite(pieces, .init = start_trade, .fini = end_trade, .timeout = 60);

Test(pieces, honest_answers_need_no_whole_block)
{
    do
        answer_about(trade.block);
    while (hear());
    cr_assert_eq(trade.whole_wants, 0);
    cr_assert_eq(trade.source->limits.unpaced_bytes, 0);
    cr_assert_gt(trade.source->saved_bytes, 48000);
}

Test(pieces, after_false_lists_the_block_is_asked_for_whole_and_soon_at_once)
{
    struct block *other = edited(&(struct random){ 2 }, blob_view(trade.old), 2);
    for (size_t lies = 1; lies <= 4; lies++) {
        do
            answer_about(other);
        while (hear());
        cr_assert_eq(trade.whole_wants, lies);
        on_must_fetch(NULL, &trade.block->cid);
        cr_assert_eq(hear(), lies < 4);
    }
    cr_assert_eq(trade.source->saved_bytes, 0);
    block_release(other);
}

Test(pieces, old_data_that_changes_underfoot_costs_the_block)
{
    memset(trade.old->data, 'x', trade.old->length);
    do
        answer_about(trade.block);
    while (hear());
    cr_assert_eq(trade.whole_wants, 1);
    cr_assert_null(fixture.ban_reason);
}

Test(pieces, a_query_that_stays_unanswered_becomes_a_want_for_the_block)
{
    virtual_runtime_advance(fixture.runtime, 1000);
    trade.source->kind->remind(trade.source, &trade.block->cid, QUESTION_BLOCK);
    cr_assert(!hear() && trade.whole_wants == 0);
    virtual_runtime_advance(fixture.runtime, 4000);
    trade.source->kind->remind(trade.source, &trade.block->cid, QUESTION_BLOCK);
    cr_assert(!hear() && trade.whole_wants == 1);
}

Test(pieces, the_fetch_may_end_while_old_data_is_being_read)
{
    answer_about(trade.block);
    reuse_free(trade.reuse);
    trade.reuse = NULL;
    cr_assert(!hear() && trade.whole_wants == 1);
}

Test(pieces, after_2_mib_of_new_data_large_leaves_are_outlined_only_on_a_slow_link)
{
    struct blob *text = random_text(&(struct random){ 3 }, BLOCK_MAX_BYTES);
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, blob_view(text));
    struct block *new_leaf = block_new(&cid, blob_view(text), text);
    reuse_want(trade.reuse, &cid, text->length);
    cr_assert(hear());
    reuse_end_want(trade.reuse, &cid, new_leaf);
    on_must_fetch(NULL, &trade.block->cid);
    cr_assert(!hear() && trade.whole_wants == 1);

    fixture.round_trip_us = 50000;
    unpacker_clear(&fixture.peer);
    on_must_fetch(NULL, &trade.block->cid);
    cr_assert(!hear());
    on_must_fetch(NULL, &trade.block->cid);
    cr_assert(hear());
    block_release(new_leaf);
    blob_release(text);
}
