// What the engine's verdicts do to streams and connections, on a clock that the test moves.
#include "exchange/bitswap/engine.h"
#include "exchange/p2p/host/host_state.h"
#include "tests/exchange/p2p/test_hosts.h"

static const char *const current[] = { "/ipfs/bitswap/1.2.0", NULL };

static struct test_host *ours, *peer;
static struct bitswap *bitswap;
static struct source *source; // the peer

static void set_up(void)
{
    hosts_enter_on_stopped_clock();
    ours = test_host_new((struct host_options){ 0 });
    peer = test_host_new((struct host_options){ 0 });
    peer->handler.protocol = current[0];
    bitswap = bitswap_new(test_runtime, ours->host, NULL, AUDIENCE_PRIVATE);
    source = bitswap_source(bitswap, &peer->id, &peer->address, 1, REACH_ANYWHERE, NULL);
    test_connect(ours, peer);
}

static void tear_down(void)
{
    source_release(source);
    bitswap_close(bitswap);
    hosts_leave();
}

TestSuite(bitswap_transport, .init = set_up, .fini = tear_down, .timeout = 60);

static void crawl_until_slow(void)
{
    static const uint8_t start_of_256_kib[16 * KIB] = { 0x80, 0x80, 0x10 };
    struct recorder *blocks = test_open(peer, &ours->id, current);
    AWAIT(blocks->opened);
    stream_write(blocks->stream, view_of(start_of_256_kib, sizeof start_of_256_kib));
    AWAIT(host_peer(ours->host, &peer->id)->bytes_received > sizeof start_of_256_kib);
    hosts_pass_time(4000);
    cr_assert_eq(source->limits.max_bytes, 128 * KIB);
}

Test(bitswap_transport, a_blockfetch_peer_on_a_slow_link_stays_connected)
{
    crawl_until_slow();
    cr_assert_eq(ours->host->connections.count, 1);
}

Test(bitswap_transport, any_other_peer_on_a_slow_link_is_hung_up_on)
{
    test_claim_agent(peer, &ours->id, "kubo/0.40.1");
    crawl_until_slow();
    cr_assert_eq(ours->host->connections.count, 0);
}

static void ask_for(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, view_of(&i, sizeof i));
        source->kind->ask(source, &cid, QUESTION_HAVE);
    }
}

Test(bitswap_transport, our_stream_is_ended_when_idle_and_reset_when_it_is_not_read)
{
    ask_for(1);
    const struct recorder *idle = test_accepted(peer, 0);
    AWAIT(idle->messages == 1);
    hosts_pass_time(3000);
    AWAIT(idle->finished);

    ask_for(1);
    const struct recorder *unread = test_accepted(peer, 1);
    stream_pause(unread->stream, true);
    ask_for(8000); // more than its window
    AWAIT(host_peer(peer->host, &ours->id)->bytes_received > 256 * KIB);
    hosts_pass_time(29000);
    cr_assert_not(unread->closed);
    for (size_t seconds = 0; seconds < 25 && !unread->closed; seconds++)
        hosts_pass_time(1000);
    AWAIT(unread->closed);
    assert_contains(unread->error.message, "reset");
    cr_assert_eq(ours->disconnects, 0);
}

static void ask_on_connecting(struct host_observer *observer, const struct peer_info *info)
{
    (void)observer, (void)info;
    ask_for(1);
}

static void reconnect_and_ask(void)
{
    struct host_observer observer = { .connected = ask_on_connecting };
    host_disconnect(ours->host, &peer->id, "to start again");
    AWAIT(ours->disconnects == 1 && peer->disconnects == 1);
    host_observe(ours->host, &observer);
    cr_assert_str_empty(test_dial_host(ours, peer));
    list_remove(&observer.link);
}

Test(bitswap_transport, the_first_want_leaves_with_its_proposal)
{
    reconnect_and_ask();
    cr_assert_eq(test_accepted(peer, 0)->messages, 1);
}

Test(bitswap_transport, a_peer_that_refuses_the_presumed_version_is_asked_in_its_own)
{
    peer->handler.protocol = "/ipfs/bitswap/1.1.0";
    reconnect_and_ask();
    for (; peer->accepted.count == 0; hosts_turn())
        ask_for(1);
    AWAIT(test_accepted(peer, 0)->messages > 0);
}

Test(bitswap_transport, each_version_has_256_streams)
{
    static const char *const older[] = { "/ipfs/bitswap/1.1.0", NULL };
    const struct recorder *last = NULL;
    for (size_t i = 0; i < 256; i++)
        last = test_open(peer, &ours->id, current);
    const struct recorder *other = test_open(peer, &ours->id, older);
    const struct recorder *excess = test_open(peer, &ours->id, current);
    AWAIT(excess->closed);
    cr_assert(!last->closed && other->opened && !other->closed);
}

Test(bitswap_transport, a_banned_peer_is_disconnected_and_refused_for_10_minutes)
{
    struct buffer message = { 0 };
    for (size_t i = 0; i < 3; i++)
        buffer_append(&message, view_of_string("\x12\x05stray"));
    test_send(test_open(peer, &ours->id, current), buffer_view(&message));
    buffer_fini(&message);
    AWAIT(peer->disconnects == 1);
    hosts_skip_time(10 * 60 * 1000 - 1);
    assert_contains(test_dial_host(ours, peer), "banned: sent wrong data");
    hosts_skip_time(1);
    test_connect(peer, ours);
}
