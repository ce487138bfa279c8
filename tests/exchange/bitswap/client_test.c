// How the engine asks a peer for blocks, and judges what comes back.
#include "tests/exchange/bitswap/fixture.h"

TestSuite(bitswap_client, .init = fixture_set_up, .fini = fixture_tear_down, .timeout = 60);

static void hand_over_block(size_t number)
{
    struct block *block = fixture_block(number);
    struct buffer message = { 0 };
    message_add_block_header(&message, block, BITSWAP_1_2);
    buffer_append(&message, block->data);
    block_release(block);
    cr_assert(fixture_say(&message));
}

static void say_block(size_t number)
{
    hand_over_block(number);
    virtual_runtime_advance(fixture.runtime, 0);
}

Test(bitswap_client, an_entry_is_encoded_as_the_specification_says)
{
    struct buffer wantlist = { 0 };
    const struct wantlist_entry entry = {
        view_of("\x01\x55\x00\x00", 4), 300, false, true, true, { 0 }
    };
    wantlist_add_entry(&wantlist, &entry);
    const char expected[] = "\x0a\x0d\x0a\x04\x01\x55\x00\x00\x10\xac\x02\x20\x01\x28\x01";
    cr_assert(view_equal(buffer_view(&wantlist), view_of(expected, sizeof expected - 1)));
    buffer_fini(&wantlist);
}

Test(bitswap_client, a_block_over_two_mebibytes_gets_its_sender_banned)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    fixture.block_bytes = BLOCK_MAX_BYTES;
    source->kind->ask(source, fixture_cid(0), QUESTION_BLOCK);
    say_block(0);
    cr_assert_null(fixture.ban_reason);
    fixture.block_bytes++;
    say_block(0);
    assert_contains(fixture.ban_reason, "too large");
    source_release(source);
}

Test(bitswap_client, priorities_fall_and_cancels_leave_before_the_wants_they_make_room_for)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    source->kind->ask(source, fixture_cid(1), QUESTION_BLOCK);
    source->kind->ask(source, fixture_cid(2), QUESTION_HAVE);
    source->kind->cancel(source, fixture_cid(1));
    source->kind->ask(source, fixture_cid(3), QUESTION_BLOCK);
    source_release(source);
    assert_heard("want:1@0 has?:2@1 cancel:1 |want:3@2 |");
}

Test(bitswap_client, late_duplicates_are_forgiven_but_not_without_end)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    source->kind->ask(source, fixture_cid(1), QUESTION_BLOCK);
    source->kind->cancel(source, fixture_cid(1));
    for (int i = 0; i < 20; i++)
        say_block(1);
    cr_assert_null(fixture.ban_reason);
    cr_assert_eq(engine_stats(&fixture.engine, &fixture.peer).duplicate_bytes,
                 20 * fixture.block_bytes);
    for (int i = 0; i < 100; i++)
        say_block(1);
    assert_contains(fixture.ban_reason, "not asked for");
    source_release(source);
}

Test(bitswap_client, a_peer_may_send_64_blocks_more_than_were_asked_for)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    source->kind->ask(source, fixture_cid(1), QUESTION_BLOCK);
    for (int i = 0; i < 1 + 64; i++)
        say_block(1);
    cr_assert_null(fixture.ban_reason);
    say_block(1);
    assert_contains(fixture.ban_reason, "not asked for");
    source_release(source);
}

Test(bitswap_client, the_third_stray_is_banned_if_each_came_within_2_minutes_of_the_last)
{
    static const uint64_t pauses_ms[] = { 0, 120000, 120001, 120000, 120000 };
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    for (size_t i = 0; i < COUNT_OF(pauses_ms); i++) {
        cr_assert_null(fixture.ban_reason);
        virtual_runtime_advance(fixture.runtime, pauses_ms[i]);
        say_block(i);
    }
    assert_contains(fixture.ban_reason, "wrong data");
    source_release(source);
}

Test(bitswap_client, a_stall_5_s_after_a_stray_is_not_held_against_the_peer)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    say_block(2);
    virtual_runtime_advance(fixture.runtime, 5000);
    source->kind->remind(source, fixture_cid(1), QUESTION_BLOCK);
    virtual_runtime_advance(fixture.runtime, 0);
    cr_assert_null(fixture.ban_reason);
    source_release(source);
}

Test(bitswap_client, a_stray_block_is_wrong_data_if_a_question_then_goes_unanswered)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    source->kind->ask(source, fixture_cid(1), QUESTION_BLOCK);
    say_block(2);
    virtual_runtime_advance(fixture.runtime, 1000);
    cr_assert_null(fixture.ban_reason);
    source->kind->remind(source, fixture_cid(1), QUESTION_BLOCK);
    virtual_runtime_advance(fixture.runtime, 0);
    assert_contains(fixture.ban_reason, "wrong data");
    source_release(source);
}

Test(bitswap_client, rare_strays_never_add_up_to_a_ban)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    for (size_t i = 0; i < 10; i++) {
        say_block(i);
        virtual_runtime_advance(fixture.runtime, 60 * 60 * 1000);
    }
    cr_assert_null(fixture.ban_reason);
    source_release(source);
}

static void ask_others(struct source *source, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        source->kind->ask(source, fixture_cid(10), QUESTION_HAVE);
        virtual_runtime_advance(fixture.runtime, 0);
    }
}

static void say_thrice(size_t number)
{
    for (int i = 0; i < 3; i++)
        say_block(number);
}

Test(bitswap_client, a_block_is_no_stray_while_the_question_for_it_may_have_been_forgotten)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    ask_others(source, 8191); // so that it is forgotten as soon as any is
    source->kind->ask(source, fixture_cid(0), QUESTION_BLOCK);
    ask_others(source, 8192);
    virtual_runtime_advance(fixture.runtime, 10 * 60 * 1000);
    say_thrice(0);
    cr_assert_null(fixture.ban_reason);

    ask_others(source, 1);
    virtual_runtime_advance(fixture.runtime, 120000 - 1);
    say_thrice(0);
    cr_assert_null(fixture.ban_reason);
    virtual_runtime_advance(fixture.runtime, 1);
    say_thrice(0);
    assert_contains(fixture.ban_reason, "wrong data");
    source_release(source);
}

static bool take_as_useful_once(struct source_observer *observer,
                                const struct source_report *report)
{
    (void)observer, (void)report;
    static bool is_useful;
    return is_useful = !is_useful;
}

Test(bitswap_client, a_useful_block_ends_the_excuse_for_strays)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    ask_others(source, 20000);
    say_thrice(0);
    cr_assert_null(fixture.ban_reason);
    source->observer = &(struct source_observer){ .report = take_as_useful_once };
    say_block(10);
    source->observer = NULL;
    say_thrice(0);
    assert_contains(fixture.ban_reason, "wrong data");
    source_release(source);
}

Test(bitswap_client, a_peer_that_repeats_useful_blocks_is_not_banned_in_the_long_run)
{
    struct source_observer observer = { .report = take_as_useful_once };
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    source->observer = &observer;
    for (size_t i = 0; i < 200; i++) {
        source->kind->ask(source, fixture_cid(i), QUESTION_BLOCK);
        say_block(i);
        say_block(i);
    }
    cr_assert_null(fixture.ban_reason);
    source_release(source);
}

Test(bitswap_client, a_peer_starts_afresh_when_its_ban_is_over)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    source->kind->ask(source, fixture_cid(1), QUESTION_BLOCK);
    while (fixture.ban_reason == NULL)
        say_block(1);
    bitswap_peer_disconnected(&fixture.peer, fixture.ban_reason);
    fixture.ban_reason = NULL;
    bitswap_peer_connected(&fixture.peer);
    say_block(1);
    cr_assert_null(fixture.ban_reason);
    source_release(source);
}

Test(bitswap_client, blocks_are_dropped_while_too_many_wait_to_be_hashed)
{
    enum { WAITING = 48, SENT = WAITING + 2 };
    fixture.block_bytes = MIB;
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    for (size_t i = 0; i < SENT; i++)
        source->kind->ask(source, fixture_cid(0), QUESTION_BLOCK);
    for (size_t i = 0; i < SENT; i++)
        hand_over_block(0);
    cr_assert_eq(source->unchecked_bytes / MIB, WAITING);
    virtual_runtime_advance(fixture.runtime, 0);
    hand_over_block(0);
    cr_assert_eq(source->unchecked_bytes / MIB, 1);
    cr_assert_null(fixture.ban_reason);
    source_release(source);
    virtual_runtime_advance(fixture.runtime, 0);
}

static void receive_for(size_t seconds, size_t bytes_per_second)
{
    for (size_t i = 0; i < seconds; i++) {
        fixture.wire_bytes += bytes_per_second;
        virtual_runtime_advance(fixture.runtime, 1000);
    }
}

Test(bitswap_client, a_peer_whose_new_stream_crawls_is_hung_up_on_once_and_asked_for_less)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    const uint64_t usual_bytes = source->limits.max_bytes;
    receive_for(6, 20 * KIB); // on a stream that has brought messages before
    bitswap_peer_message_begun(&fixture.peer, false);
    receive_for(6, 60 * KIB);
    receive_for(6, 0);
    for (size_t i = 0; i < 6; i++) {
        receive_for(1, 20 * KIB);
        fixture_want(i, 1);
    }
    cr_assert(fixture.disconnects == 0 && source->limits.max_bytes == usual_bytes);

    receive_for(4, 20 * KIB);
    cr_assert(fixture.disconnects == 1 && source->limits.max_bytes == 128 * KIB);
    receive_for(5, 0);
    cr_assert(source->kind->is_receiving(source));
    receive_for(55, 20 * KIB);
    bitswap_peer_message_ended(&fixture.peer);
    receive_for(6, 100 * KIB);
    cr_assert(fixture.disconnects == 1 && source->limits.max_bytes == 128 * KIB);
    receive_for(3, 120 * KIB);
    cr_assert_eq(source->limits.max_bytes, usual_bytes);
    source_release(source);
}

Test(bitswap_client, a_peer_is_not_blamed_for_what_we_were_too_late_to_read)
{
    struct source *source = bitswap_peer_source(&fixture.peer, "peer");
    const uint64_t usual_bytes = source->limits.max_bytes;
    bitswap_peer_message_begun(&fixture.peer, false);
    receive_for(1, 20 * KIB);
    receive_for(2, 0); // timers run before the first read after a suspension
    receive_for(6, 256 * KIB);
    cr_assert(fixture.disconnects == 0 && source->limits.max_bytes == usual_bytes);
    source_release(source);
}
