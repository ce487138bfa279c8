#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/random.h"

#include <blockfetch_version.h>

TestSuite(host, .init = hosts_enter, .fini = hosts_leave, .timeout = 60);

static struct test_host *a, *b;

static void connect_pair(struct host_options options)
{
    a = test_host_new(options);
    b = test_host_new(options);
    test_connect(a, b);
}

// Messages of all sizes on an ordinary and a bulk stream, in both directions at once.
static void exchange_messages(void)
{
    struct random random = { 7 };
    for (size_t index = 0; index < 2; index++) {
        a->bulk = b->bulk = index == 1;
        struct recorder *ends[] = { test_open(a, &b->id, NULL), test_accepted(b, index) };
        struct buffer sent[2] = { 0 };
        for (uint64_t i = 0; i < 80; i++) {
            const size_t length = i < 4 ? i / 2 * TEST_MAX_MESSAGE_BYTES
                                        : random_below(&random, 2ULL << random_below(&random, 19));
            struct blob *blob = test_send_random(ends[i % 2], length, i);
            buffer_append(&sent[i % 2], blob_view(blob));
            blob_release(blob);
        }
        stream_finish(ends[0]->stream);
        stream_finish(ends[1]->stream);
        AWAIT(ends[0]->closed && ends[1]->closed);
        for (size_t i = 0; i < 2; i++) {
            cr_assert_eq(ends[i]->error.status, STATUS_OK, "%s", ends[i]->error.message);
            cr_assert_eq(ends[i]->messages, 40);
            cr_assert(view_equal(buffer_view(&ends[i]->received), buffer_view(&sent[1 - i])));
            buffer_fini(&sent[1 - i]);
        }
    }
}

Test(host, prefers_tls_and_carries_messages)
{
    connect_pair((struct host_options){ 0 });
    cr_assert_eq(host_peer(a->host, &b->id)->security, SECURITY_TLS);
    exchange_messages();
}

Test(host, falls_back_to_noise_and_carries_messages)
{
    a = test_host_new((struct host_options){ 0 });
    b = test_host_new((struct host_options){ .security = SECURITY_NOISE });
    test_connect(a, b);
    cr_assert_eq(host_peer(a->host, &b->id)->security, SECURITY_NOISE);
    exchange_messages();
}

Test(host, carries_messages_in_a_private_swarm)
{
    static const uint8_t key[SWARM_KEY_BYTES] = { 1 };
    connect_pair((struct host_options){ .swarm_key = key });
    exchange_messages();
}

Test(host, peers_describe_themselves_and_push_changes)
{
    connect_pair((struct host_options){ 0 });
    const struct peer_info *peer = host_peer(b->host, &a->id);
    cr_assert(peer->inbound && !host_peer(a->host, &b->id)->inbound);
    cr_assert_str_eq(peer->agent, "blockfetch/" BLOCKFETCH_VERSION);
    cr_assert(string_list_contains(&peer->protocols, TEST_PROTOCOL));
    cr_assert_eq(peer->listen_address_count, 1);
    cr_assert(view_equal(multiaddr_bytes(peer->listen_addresses), multiaddr_bytes(&a->address)));
    cr_assert(peer->bytes_received > 0);
    cr_assert_eq(host_next_peer(b->host, NULL), peer);
    cr_assert_null(host_next_peer(b->host, peer));
    AWAIT(peer->round_trip_us > 0);

    struct multiaddr forwarded;
    struct error error;
    cr_assert(multiaddr_parse(view_of_string("/dns4/node.test/tcp/1"), &forwarded, &error));
    host_add_announced_address(a->host, &forwarded);
    AWAIT(b->identifies == 2);
    cr_assert_eq(peer->listen_address_count, 2);
    cr_assert(view_equal(multiaddr_bytes(peer->listen_addresses), multiaddr_bytes(&forwarded)));
}

Test(host, says_why_it_cannot_listen)
{
    a = test_host_new((struct host_options){ 0 });
    struct error error;
    cr_assert_not(host_listen(a->host, &a->address, &error));
    assert_contains(error.message, "Address already in use");
    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    cr_assert(multiaddr_parse(view_of_string("/dns4/localhost/tcp/0"), addresses, &error));
    cr_assert_not(host_listen(a->host, addresses, &error));
    cr_assert_eq(error.status, STATUS_USAGE);
}

Test(host, writes_wait_for_a_protocol_that_was_not_listed)
{
    static const char *const protocols[] = { "/unknown/1", "/unknown/2", TEST_PROTOCOL, NULL };
    a = test_host_new((struct host_options){ 0 });
    b = test_host_new((struct host_options){ 0 });
    list_remove(&b->handler.link);
    test_connect(a, b);

    struct recorder *refused = test_open(a, &b->id, protocols);
    test_send(refused, view_of_string("lost"));
    AWAIT(refused->closed);
    assert_contains(refused->error.message, "does not support /unknown/1");

    struct recorder *agreed = test_open(a, &b->id, protocols);
    host_handle(b->host, &b->handler);
    test_send(agreed, view_of_string("kept"));
    stream_finish(agreed->stream);
    struct recorder *accepted = test_accepted(b, 0);
    AWAIT(accepted->finished);
    cr_assert(agreed->opened);
    cr_assert_str_eq(stream_protocol(agreed->stream), TEST_PROTOCOL);
    cr_assert_str_eq(buffer_string(&accepted->received), "kept");
}

Test(host, the_peers_fin_does_not_stop_our_writes)
{
    connect_pair((struct host_options){ 0 });
    struct recorder *ours = test_open(a, &b->id, NULL);
    struct recorder *theirs = test_accepted(b, 0);
    stream_finish(theirs->stream);
    AWAIT(ours->finished);
    blob_release(test_send_random(ours, MIB, 1));
    stream_release(ours->stream);
    ours->stream = NULL;
    AWAIT(theirs->closed);
    cr_assert_eq(theirs->error.status, STATUS_OK);
    cr_assert_eq(theirs->received.length, MIB);
    cr_assert_not(ours->closed);
}

Test(host, a_bad_message_resets_its_stream_alone)
{
    static const struct {
        const char *bytes, *reason;
    } cases[] = {
        { "\x81\x80\x80\x02", "over the limit" },
        { "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff", "malformed" },
        { "\5abc", "ended inside a message" },
    };
    connect_pair((struct host_options){ 0 });
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct recorder *sender = test_open(a, &b->id, NULL);
        stream_write(sender->stream, view_of_string(cases[i].bytes));
        stream_finish(sender->stream);
        AWAIT(sender->closed);
        assert_contains(sender->error.message, "reset");
        assert_contains(test_accepted(b, i)->error.message, cases[i].reason);
    }
    cr_assert_eq(b->disconnects, 0);
}

Test(host, a_paused_stream_holds_up_no_other)
{
    connect_pair((struct host_options){ 0 });
    struct recorder *sender = test_open(a, &b->id, NULL);
    struct recorder *paused = test_accepted(b, 0);
    stream_pause(paused->stream, true);
    blob_release(test_send_random(sender, MIB, 1));
    blob_release(test_send_random(test_open(a, &b->id, NULL), 2 * MIB, 2));
    AWAIT(test_accepted(b, 1)->messages == 1);
    cr_assert_geq(stream_queued_bytes(sender->stream), 768 * KIB);
    stream_pause(paused->stream, false);
    AWAIT(paused->messages == 1);
}

Test(host, closing_lets_what_is_queued_leave)
{
    connect_pair((struct host_options){ 0 });
    test_send(test_open(a, &b->id, NULL), view_of_string("last words"));
    test_host_close(a);
    AWAIT(b->disconnects == 1);
    cr_assert_str_eq(buffer_string(&test_accepted(b, 0)->received), "last words");
    cr_assert(test_accepted(b, 0)->closed);
    cr_assert_null(host_peer(b->host, &a->id));
}

static void close_b(void *context, struct stream *stream, struct blob *message)
{
    (void)context, (void)stream, (void)message;
    test_host_close(b);
}

Test(host, may_be_closed_from_its_own_callback)
{
    connect_pair((struct host_options){ 0 });
    struct recorder *sender = test_open(a, &b->id, NULL);
    test_accepted(b, 0)->events.message = close_b;
    test_send(sender, view_of_string("first"));
    test_send(sender, view_of_string("never delivered"));
    AWAIT(a->disconnects == 1);
}
