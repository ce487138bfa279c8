// One engine and one partner, whose side of the conversation the test speaks.
#include "blockstore/store/state.h"
#include "exchange/bitswap/engine.h"
#include "tests/support/random.h"
#include "tests/support/shell.h"
#include "tests/support/virtual_runtime.h"

#include <stdlib.h>
#include <sys/param.h>

// Block N is its number, padded to `block_bytes`. Those from `stored_count` on are missing.
enum { MAX_BLOCKS = 9000 };

static struct runtime *runtime;
static struct engine engine;
static struct partner partner;
static struct buffer lanes[LANE_COUNT];
static struct buffer heard; // a line of text for each thing that the engine said
static const char *ban_reason;
static size_t wire_bytes, hang_ups;
static size_t block_bytes = 2000, stored_count = 100;
static struct cid cids[MAX_BLOCKS];
static size_t cid_count;

static struct block *make_block(size_t number)
{
    struct buffer data = { 0 };
    buffer_printf(&data, "%-*zu", (int)block_bytes, number);
    const struct cid cid = cid_of_sha2_256(0, CODEC_DAG_PB, buffer_view(&data));
    struct block *block = block_new(&cid, buffer_view(&data), NULL);
    buffer_fini(&data);
    return block;
}

static const struct cid *cid_of(size_t number)
{
    for (; cid_count <= number; cid_count++) {
        struct block *block = make_block(cid_count);
        cids[cid_count] = block->cid;
        block_release(block);
    }
    return &cids[number];
}

// MAX_BLOCKS for a stranger.
static size_t number_of(struct view cid, size_t limit)
{
    for (size_t number = 0; number < limit && number < cid_count; number++) {
        if (view_equal(cid, cid_bytes(&cids[number])))
            return number;
    }
    return MAX_BLOCKS;
}

static enum store_result stat_block(void *context, struct task *task, const struct cid *cid,
                                    struct store_entry *entry)
{
    (void)context, (void)task;
    entry->size = (uint32_t)block_bytes;
    return number_of(cid_bytes(cid), stored_count) < stored_count ? STORE_DONE : STORE_MISSING;
}

static enum store_result get_block(void *context, struct task *task, const struct cid *cid,
                                   struct block **block, struct store_op **op)
{
    (void)context, (void)task, (void)op;
    const size_t number = number_of(cid_bytes(cid), stored_count);
    *block = number < stored_count ? make_block(number) : NULL;
    return *block != NULL ? STORE_DONE : STORE_MISSING;
}

static void write_lane(struct partner *to, enum lane lane, struct view bytes, struct blob *owner)
{
    (void)to;
    cr_assert(owner != NULL || bytes.length < 300 * KIB, "a large block was copied");
    buffer_append(&lanes[lane], bytes);
}

static size_t queued_bytes(const struct partner *to, enum lane lane)
{
    (void)to;
    return lanes[lane].length;
}

static void close_lane(struct partner *to, enum lane lane)
{
    (void)to;
    buffer_fini(&lanes[lane]);
}

static uint64_t received_bytes(const struct partner *from)
{
    (void)from;
    return wire_bytes;
}

static void hang_up(struct partner *on, const char *reason)
{
    (void)on, (void)reason;
    hang_ups++;
}

static void ban(struct partner *banned, const char *reason)
{
    (void)banned;
    ban_reason = reason;
}

static void ignore(struct partner *ignored)
{
    (void)ignored;
}

static void set_up(void)
{
    static const struct engine_transport transport = { ignore,     write_lane,     queued_bytes,
                                                       close_lane, received_bytes, ban,
                                                       ignore,     hang_up };
    runtime = virtual_runtime_new();
    engine_init(&engine, runtime, &transport, (struct engine_shelf){ stat_block, get_block, NULL });
    partner_init(&partner, &engine);
    partner_connected(&partner);
}

static void tear_down(void)
{
    partner_fini(&partner);
    cr_assert_eq(engine.want_count + engine.queued_bytes + table_count(&engine.awaited), 0);
    engine_fini(&engine);
    virtual_runtime_free(runtime);
    buffer_fini(&heard);
}

TestSuite(bitswap, .init = set_up, .fini = tear_down, .timeout = 60);

static void hear_full(void *context)
{
    buffer_printf(context, "full ");
}

static void hear_entry(void *context, const struct wantlist_entry *entry)
{
    buffer_printf(context, "%s:%zu",
                  entry->is_cancel    ? "cancel"
                  : entry->wants_have ? "has?"
                                      : "want",
                  number_of(entry->cid, MAX_BLOCKS));
    buffer_printf(context, entry->is_cancel ? " " : "@%d ", INT32_MAX - MAX(entry->priority, 0));
}

static void hear_block(void *context, struct cid_prefix prefix, struct view data)
{
    struct cid cid;
    struct error error;
    if (!cid_compute(prefix, data, &cid, &error))
        return;
    const size_t number = number_of(cid_bytes(&cid), MAX_BLOCKS);
    if (number < MAX_BLOCKS)
        buffer_printf(context, "%zu ", number);
    else
        buffer_printf(context, "%s ", cid_format(&cid).text);
}

static void hear_presence(void *context, const struct cid *cid, bool has)
{
    buffer_printf(context, "%s:%zu ", has ? "have" : "lack", number_of(cid_bytes(cid), MAX_BLOCKS));
}

static const struct message_visitor listener = { hear_full, hear_entry, hear_block, hear_presence };

// Reads until the engine has no more to say. A bar ends each message.
static const char *read_all(void)
{
    heard.length = 0;
    for (virtual_runtime_advance(runtime, 0); lanes[0].length + lanes[1].length > 0;) {
        for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
            struct view rest = buffer_view(&lanes[lane]);
            for (struct view message; view_take_prefixed(&rest, &message);) {
                cr_assert(message_visit(message, &listener, &heard));
                buffer_printf(&heard, "|");
            }
            lanes[lane].length = 0;
            partner_lane_drained(&partner, lane);
        }
        virtual_runtime_advance(runtime, 0);
    }
    return buffer_string(&heard);
}

#define assert_heard(expected)                                                                     \
    cr_assert_str_eq(read_all(), expected, "heard %s", buffer_string(&heard))

static bool say(struct buffer *message)
{
    struct blob *blob = blob_copy(buffer_view(message));
    const bool is_valid = partner_receive(&partner, blob);
    blob_release(blob);
    buffer_fini(message);
    return is_valid;
}

static void say_entry(const struct cid *cid, struct wantlist_entry entry, bool is_full)
{
    struct buffer wantlist = { 0 };
    struct buffer message = { 0 };
    entry.cid = cid_bytes(cid);
    wantlist_add_entry(&wantlist, &entry);
    if (is_full)
        buffer_append(&wantlist, view_of("\x10\x01", 2));
    message_add_wantlist(&message, buffer_view(&wantlist));
    buffer_fini(&wantlist);
    cr_assert(say(&message));
}

static void want(size_t number, int32_t priority)
{
    say_entry(cid_of(number), (struct wantlist_entry){ .priority = priority }, false);
}

static void hand_over_block(size_t number)
{
    struct block *block = make_block(number);
    struct buffer message = { 0 };
    message_add_block_header(&message, block, BITSWAP_1_2);
    buffer_append(&message, block->data);
    block_release(block);
    cr_assert(say(&message));
}

static void say_block(size_t number)
{
    hand_over_block(number);
    virtual_runtime_advance(runtime, 0);
}

static void add_next_block(void)
{
    struct block *block = make_block(stored_count++);
    engine_block_added(&engine, block);
    block_release(block);
}

Test(bitswap, an_entry_is_encoded_as_the_specification_says)
{
    struct buffer wantlist = { 0 };
    const struct wantlist_entry entry = { view_of("\x01\x55\x00\x00", 4), 300, false, true, true };
    wantlist_add_entry(&wantlist, &entry);
    const char expected[] = "\x0a\x0d\x0a\x04\x01\x55\x00\x00\x10\xac\x02\x20\x01\x28\x01";
    cr_assert(view_equal(buffer_view(&wantlist), view_of(expected, sizeof expected - 1)));
    buffer_fini(&wantlist);
}

Test(bitswap, small_blocks_go_by_priority_in_one_message_without_the_cancelled)
{
    want(1, 5);
    want(2, 9);
    want(3, 5);
    want(4, -1);
    want(5, 7);
    want(3, 1);
    say_entry(cid_of(5), (struct wantlist_entry){ .is_cancel = true }, false);
    assert_heard("2 1 3 4 |");
}

Test(bitswap, any_wants_and_cancels_are_answered_in_priority_order)
{
    struct random random = { 1 };
    block_bytes = 8;
    for (int round = 0; round < 50; round++) {
        int32_t priorities[100] = { 0 }; // by block; 0 when not wanted
        for (int32_t step = 0; step < 300; step++) {
            const size_t number = random_below(&random, COUNT_OF(priorities));
            const int32_t priority = (int32_t)(random_below(&random, 1000) * 100 + number + 1);
            const bool is_cancel = random_chance(&random, 30);
            say_entry(cid_of(number),
                      (struct wantlist_entry){ .priority = priority, .is_cancel = is_cancel },
                      false);
            priorities[number] = is_cancel ? 0 : MAX(priorities[number], priority);
        }
        int32_t previous = INT32_MAX;
        for (char *rest = (char *)read_all(); *rest != '|'; rest++) {
            int32_t *priority = &priorities[strtoul(rest, &rest, 10)];
            cr_assert(*priority > 0 && *priority < previous);
            previous = *priority;
            *priority = 0;
        }
        cr_assert_arr_eq(priorities, (int32_t[100]){ 0 }, sizeof priorities);
    }
}

Test(bitswap, a_miss_is_denied_only_on_request_and_is_served_when_it_turns_up)
{
    const struct wantlist_entry probe = { .wants_have = true, .wants_dont_have = true };
    say_entry(cid_of(1), probe, false);
    say_entry(cid_of(100), probe, false);
    want(101, 1);
    assert_heard("have:1 lack:100 |");
    cr_assert_eq(engine_stats(&engine, &partner).wants_held, 2);
    add_next_block();
    add_next_block();
    assert_heard("have:100 |101 |");
    cr_assert_eq(engine_stats(&engine, NULL).wants_held, 0);
}

Test(bitswap, a_want_repeated_while_its_block_is_leaving_is_not_answered_twice)
{
    want(1, 1);
    virtual_runtime_advance(runtime, 1000);
    want(1, 1);
    assert_heard("1 |");
    want(1, 1);
    assert_heard("1 |");
}

Test(bitswap, a_full_wantlist_replaces_the_earlier_ones)
{
    want(1, 1);
    say_entry(cid_of(2), (struct wantlist_entry){ 0 }, true);
    assert_heard("2 |");
}

Test(bitswap, identity_and_empty_blocks_are_served_without_being_stored)
{
    static const char *const names[] = {
        "bafkqabdbmjrwi", "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku"
    };
    for (size_t i = 0; i < 2 * COUNT_OF(names); i++) {
        struct cid cid;
        struct error error;
        cr_assert(cid_parse(view_of_string(names[i / 2]), &cid, &error));
        say_entry(&cid, (struct wantlist_entry){ .wants_have = i % 2 }, false);
        assert_contains(read_all(), names[i / 2]);
    }
}

Test(bitswap, without_a_shelf_everything_is_denied_and_nothing_kept)
{
    engine.shelf = (struct engine_shelf){ 0 };
    say_entry(cid_of(1), (struct wantlist_entry){ .wants_dont_have = true }, false);
    want(2, 1);
    assert_heard("lack:1 |");
    cr_assert_eq(engine.want_count, 0);
}

Test(bitswap, version_1_0_gets_bare_blocks)
{
    partner_speaks(&partner, BITSWAP_1_0);
    want(7, 1);
    virtual_runtime_advance(runtime, 0);
    cr_assert_arr_eq(lanes[LANE_BLOCKS].data,
                     "\xd3\x0f\x12\xd0\x0f"
                     "7 ",
                     7);
    assert_heard("7 |");
}

Test(bitswap, a_peer_that_never_reads_holds_little_and_not_for_ever)
{
    block_bytes = 512 * KIB;
    for (size_t i = 0; i < 20; i++)
        want(i, 1);
    virtual_runtime_advance(runtime, 29000);
    cr_assert(engine.queued_bytes > 0 && engine.queued_bytes < MIB);
    virtual_runtime_advance(runtime, 2000);
    cr_assert_eq(engine.queued_bytes + engine.want_count, 0);
}

Test(bitswap, a_peer_that_never_reads_goes_sooner_while_it_waits_in_turn_with_others)
{
    enum { QUEUED_FOR_OTHERS = 56 * MIB };
    engine.queued_bytes += QUEUED_FOR_OTHERS;
    want(1, 1);
    say_entry(cid_of(2), (struct wantlist_entry){ .wants_have = true }, false);
    virtual_runtime_advance(runtime, 4000);
    cr_assert(engine.starved.count == 1 && lanes[LANE_BLOCKS].length == 0);
    virtual_runtime_advance(runtime, 2000);
    cr_assert_eq(engine.want_count + lanes[LANE_CONTROL].length, 0);
    engine.queued_bytes -= QUEUED_FOR_OTHERS;
}

Test(bitswap, wants_wait_while_presences_are_not_read)
{
    enum { WANTS = 4000 };
    block_bytes = 8;
    engine.shelf = (struct engine_shelf){ 0 };
    for (size_t i = 0; i < WANTS; i++)
        say_entry(cid_of(i), (struct wantlist_entry){ .wants_dont_have = true }, false);
    virtual_runtime_advance(runtime, 1000);
    cr_assert(lanes[LANE_CONTROL].length >= 128 * KIB && lanes[LANE_CONTROL].length < 136 * KIB);
    cr_assert_gt(engine.want_count, 0);
    assert_contains(read_all(), "lack:3999 ");
}

Test(bitswap, an_idle_stream_is_closed_and_opened_again)
{
    want(1, 1);
    assert_heard("1 |");
    virtual_runtime_advance(runtime, 2900);
    cr_assert(partner.lanes[LANE_BLOCKS].is_open);
    virtual_runtime_advance(runtime, 200);
    cr_assert_not(partner.lanes[LANE_BLOCKS].is_open);
    want(2, 1);
    assert_heard("2 |");
}

Test(bitswap, a_block_over_two_mebibytes_gets_its_sender_banned)
{
    struct source *source = partner_source(&partner, "peer");
    block_bytes = BLOCK_MAX_BYTES;
    source->kind->ask(source, cid_of(0), QUESTION_BLOCK);
    say_block(0);
    cr_assert_null(ban_reason);
    block_bytes++;
    say_block(0);
    assert_contains(ban_reason, "too large");
    source_release(source);
}

Test(bitswap, past_its_bound_a_peers_oldest_misses_make_room)
{
    block_bytes = 8;
    stored_count = 1;
    for (size_t i = 1; i < MAX_BLOCKS; i++) {
        want(i, 1);
        virtual_runtime_advance(runtime, 0);
    }
    cr_assert_eq(engine.want_count, 8192);
    want(0, 1);
    add_next_block();
    assert_heard("0 |");
}

Test(bitswap, past_the_bound_on_all_wants_a_peer_keeps_a_few)
{
    enum { HELD_BY_OTHERS = 204800 };
    stored_count = 0;
    engine.want_count += HELD_BY_OTHERS;
    for (size_t i = 0; i < 100; i++) {
        want(i, 1);
        virtual_runtime_advance(runtime, 0);
    }
    engine.want_count -= HELD_BY_OTHERS;
    cr_assert_eq(engine.want_count, 64);
}

Test(bitswap, priorities_fall_and_cancels_leave_before_the_wants_they_make_room_for)
{
    struct source *source = partner_source(&partner, "peer");
    source->kind->ask(source, cid_of(1), QUESTION_BLOCK);
    source->kind->ask(source, cid_of(2), QUESTION_HAVE);
    source->kind->cancel(source, cid_of(1));
    source->kind->ask(source, cid_of(3), QUESTION_BLOCK);
    source_release(source);
    assert_heard("want:1@0 has?:2@1 cancel:1 |want:3@2 |");
}

Test(bitswap, late_duplicates_are_forgiven_but_not_without_end)
{
    struct source *source = partner_source(&partner, "peer");
    source->kind->ask(source, cid_of(1), QUESTION_BLOCK);
    source->kind->cancel(source, cid_of(1));
    for (int i = 0; i < 20; i++)
        say_block(1);
    cr_assert_null(ban_reason);
    cr_assert_eq(engine_stats(&engine, &partner).duplicate_bytes, 20 * block_bytes);
    for (int i = 0; i < 100; i++)
        say_block(1);
    assert_contains(ban_reason, "not asked for");
    source_release(source);
}

Test(bitswap, a_stray_block_is_wrong_data_if_a_question_then_goes_unanswered)
{
    struct source *source = partner_source(&partner, "peer");
    source->kind->ask(source, cid_of(1), QUESTION_BLOCK);
    say_block(2);
    virtual_runtime_advance(runtime, 1000);
    cr_assert_null(ban_reason);
    source->kind->remind(source, cid_of(1), QUESTION_BLOCK);
    virtual_runtime_advance(runtime, 0);
    assert_contains(ban_reason, "wrong data");
    source_release(source);
}

Test(bitswap, rare_strays_never_add_up_to_a_ban)
{
    struct source *source = partner_source(&partner, "peer");
    for (size_t i = 0; i < 10; i++) {
        say_block(i);
        virtual_runtime_advance(runtime, 60 * 60 * 1000);
    }
    cr_assert_null(ban_reason);
    source_release(source);
}

Test(bitswap, a_block_is_no_stray_while_the_question_for_it_may_have_been_forgotten)
{
    block_bytes = 8;
    struct source *source = partner_source(&partner, "peer");
    for (size_t i = 0; i < 10; i++)
        source->kind->ask(source, cid_of(i), QUESTION_BLOCK);
    for (size_t i = 0; i < 20000; i++) {
        source->kind->ask(source, cid_of(10), QUESTION_HAVE);
        virtual_runtime_advance(runtime, 0);
    }
    for (size_t i = 0; i < 10; i++)
        say_block(i);
    cr_assert_null(ban_reason);
    virtual_runtime_advance(runtime, 10 * 60 * 1000);
    for (size_t i = 0; i < 10; i++)
        say_block(i);
    assert_contains(ban_reason, "wrong data");
    source_release(source);
}

static bool take_as_useful_once(struct source_observer *observer,
                                const struct source_report *report)
{
    (void)observer, (void)report;
    static bool is_useful;
    return is_useful = !is_useful;
}

Test(bitswap, a_peer_that_repeats_useful_blocks_is_not_banned_in_the_long_run)
{
    struct source_observer observer = { take_as_useful_once };
    struct source *source = partner_source(&partner, "peer");
    source->observer = &observer;
    for (size_t i = 0; i < 200; i++) {
        source->kind->ask(source, cid_of(i), QUESTION_BLOCK);
        say_block(i);
        say_block(i);
    }
    cr_assert_null(ban_reason);
    source_release(source);
}

Test(bitswap, a_peer_starts_afresh_when_its_ban_is_over)
{
    struct source *source = partner_source(&partner, "peer");
    source->kind->ask(source, cid_of(1), QUESTION_BLOCK);
    while (ban_reason == NULL)
        say_block(1);
    partner_disconnected(&partner, ban_reason);
    ban_reason = NULL;
    partner_connected(&partner);
    say_block(1);
    cr_assert_null(ban_reason);
    source_release(source);
}

Test(bitswap, damaged_messages_are_refused_or_understood_but_never_crash)
{
    struct random random = { 2 };
    struct source *source = partner_source(&partner, "peer");
    block_bytes = 20;
    struct block *block = make_block(1);
    size_t refused = 0;
    for (int round = 0; round < 5000; round++) {
        struct buffer wantlist = { 0 };
        struct buffer message = { 0 };
        wantlist_add_entry(&wantlist, &(struct wantlist_entry){ .cid = cid_bytes(cid_of(2)) });
        message_add_wantlist(&message, buffer_view(&wantlist));
        buffer_fini(&wantlist);
        message_add_presence(&message, cid_bytes(cid_of(3)), true);
        message_add_block_header(&message, block, BITSWAP_1_2);
        buffer_append(&message, block->data);
        message.data[random_below(&random, message.length)] = (uint8_t)random_next(&random);
        message.length -= random_chance(&random, 20) ? random_below(&random, message.length) : 0;
        refused += !say(&message);
        read_all();
        partner.is_banned = false;
    }
    cr_assert(refused > 500 && refused < 4500);
    block_release(block);
    source_release(source);
}

// A wantlist of that one entry, over and over.
static bool say_repeated(struct view entry, size_t bytes)
{
    struct buffer wantlist = { 0 };
    struct buffer message = { 0 };
    while (wantlist.length + entry.length < bytes)
        buffer_append(&wantlist, entry);
    message_add_wantlist(&message, buffer_view(&wantlist));
    buffer_fini(&wantlist);
    return say(&message);
}

Test(bitswap, a_message_has_room_for_kubos_longest_wantlist_but_not_for_millions_of_fields)
{
    enum { KUBO_MESSAGE_BYTES = 2 * MIB };
    struct buffer entry = { 0 };
    wantlist_add_entry(&entry,
                       &(struct wantlist_entry){ cid_bytes(cid_of(1)), 1, false, true, true });
    cr_assert(say_repeated(buffer_view(&entry), KUBO_MESSAGE_BYTES));
    assert_heard("have:1 |");

    cr_assert_not(say_repeated(view_of("\x0a\x00", 2), BITSWAP_MAX_MESSAGE_BYTES));
    entry.length = 0;
    buffer_append(&entry, view_of_string("\x0a\x7e"));
    while (entry.length < 2 + 0x7e)
        buffer_append(&entry, view_of_string("\x78\x01")); // a field that we do not know
    cr_assert_not(say_repeated(buffer_view(&entry), BITSWAP_MAX_MESSAGE_BYTES));
    buffer_fini(&entry);
}

Test(bitswap, blocks_are_dropped_while_too_many_wait_to_be_hashed)
{
    enum { WAITING = 48, SENT = WAITING + 2 };
    block_bytes = MIB;
    struct source *source = partner_source(&partner, "peer");
    for (size_t i = 0; i < SENT; i++)
        source->kind->ask(source, cid_of(0), QUESTION_BLOCK);
    for (size_t i = 0; i < SENT; i++)
        hand_over_block(0);
    cr_assert_eq(source->unchecked_bytes / MIB, WAITING);
    virtual_runtime_advance(runtime, 0);
    hand_over_block(0);
    cr_assert_eq(source->unchecked_bytes / MIB, 1);
    cr_assert_null(ban_reason);
    source_release(source);
    virtual_runtime_advance(runtime, 0);
}

static struct store_op *reads[32];
static size_t read_count;

static enum store_result start_read(void *context, struct task *task, const struct cid *cid,
                                    struct block **block, struct store_op **op)
{
    cr_assert_lt(read_count, COUNT_OF(reads));
    *op = reads[read_count++] = op_new(task);
    get_block(context, task, cid, &(*op)->block, NULL);
    *block = NULL;
    return STORE_STARTED;
}

Test(bitswap, eight_blocks_are_read_at_once_even_if_their_wants_are_cancelled)
{
    engine.shelf.get = start_read;
    for (size_t i = 0; i < 10; i++)
        want(i, 1);
    assert_heard("");
    cr_assert_eq(read_count, 8);
    for (size_t i = 1; i < 8; i++)
        say_entry(cid_of(i), (struct wantlist_entry){ .is_cancel = true }, false);
    assert_heard("");
    cr_assert_eq(read_count, 8);

    op_finish(reads[0], STORE_DONE);
    assert_heard("0 |");
    cr_assert_eq(read_count, 9);
    for (size_t i = 1; i < 10; i++) {
        op_finish(reads[i], STORE_DONE);
        virtual_runtime_advance(runtime, 0);
    }
    assert_heard("8 |9 |");
    cr_assert_eq(engine.reading.count, 0);
}

static void receive_for(size_t seconds, size_t bytes_per_second)
{
    for (size_t i = 0; i < seconds; i++) {
        wire_bytes += bytes_per_second;
        virtual_runtime_advance(runtime, 1000);
    }
}

Test(bitswap, a_peer_whose_new_stream_crawls_is_hung_up_on_once_and_asked_for_less)
{
    struct source *source = partner_source(&partner, "peer");
    const uint64_t usual_bytes = source->limits.max_bytes;
    receive_for(6, 20 * KIB); // on a stream that has brought messages before
    partner_message_begun(&partner);
    receive_for(6, 60 * KIB);
    receive_for(6, 0);
    for (size_t i = 0; i < 6; i++) {
        receive_for(1, 20 * KIB);
        want(i, 1);
    }
    cr_assert(hang_ups == 0 && source->limits.max_bytes == usual_bytes);

    receive_for(4, 20 * KIB);
    cr_assert(hang_ups == 1 && source->limits.max_bytes == 128 * KIB);
    receive_for(5, 0);
    cr_assert(source->kind->is_trickling(source));
    receive_for(55, 20 * KIB);
    partner_message_ended(&partner);
    receive_for(6, 100 * KIB);
    cr_assert(hang_ups == 1 && source->limits.max_bytes == 128 * KIB);
    receive_for(3, 120 * KIB);
    cr_assert_eq(source->limits.max_bytes, usual_bytes);
    source_release(source);
}

Test(bitswap, a_peer_is_not_blamed_for_what_we_were_too_late_to_read)
{
    struct source *source = partner_source(&partner, "peer");
    const uint64_t usual_bytes = source->limits.max_bytes;
    partner_message_begun(&partner);
    receive_for(1, 20 * KIB);
    receive_for(2, 0); // timers run before the first read after a suspension
    receive_for(6, 256 * KIB);
    cr_assert(hang_ups == 0 && source->limits.max_bytes == usual_bytes);
    source_release(source);
}
