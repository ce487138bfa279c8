// In a network namespace of its own, and on the real clock, since the kernel keeps the time.
#include "exchange/p2p/host/connection.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/network_namespace.h"
#include "tests/support/samples.h"

TestSuite(dead_path, .init = hosts_enter, .fini = hosts_leave, .timeout = 60);

struct pair {
    struct test_host *server, *client;
    struct recorder *stream;
};

static struct pair connect_at(const char *ip)
{
    network_namespace_add_address(ip);
    struct pair pair = { test_host_new((struct host_options){ 0 }),
                         test_host_new((struct host_options){ 0 }), NULL };
    struct error error;
    pair.server->address = multiaddr_of(sandbox_printf("/ip4/%s/tcp/4101", ip));
    cr_assert(host_listen(pair.server->host, &pair.server->address, &error));
    test_connect(pair.client, pair.server);
    host_keep(pair.client->host, &pair.server->id);
    pair.client->bulk = pair.server->bulk = true;
    pair.stream = test_open(pair.client, &pair.server->id, NULL);
    AWAIT(pair.stream->opened);
    return pair;
}

Test(dead_path, is_noticed_when_waiting_or_sending_but_a_peer_that_only_pauses_is_kept)
{
    network_namespace_enter();
    const struct pair paused = connect_at("10.0.0.1"), silent = connect_at("11.0.0.1");
    const struct pair waiting = connect_at("12.0.0.1"), sending = connect_at("13.0.0.1");
    test_stop_reading(paused.server);
    test_stop_reading(silent.server);
    for (uint64_t i = 0; i < 2; i++) // more than the kernel's buffers hold
        blob_release(test_send_random(paused.stream, 4 * MIB - KIB, i));
    AWAIT(test_muxer_of(paused.client)->backlog != NULL);

    run_ok("ip address del 12.0.0.1/8 dev lo; ip address del 13.0.0.1/8 dev lo");
    test_send(sending.stream, view_of_string("want"));
    AWAIT(waiting.stream->closed && sending.stream->closed);
    assert_contains(waiting.stream->error.message, "path to the peer is gone");
    assert_contains(sending.stream->error.message, "path to the peer is gone");
    cr_assert_eq(paused.client->disconnects + silent.client->disconnects, 0);

    // The side that was dialled holds on until the peer is back by another way, and not for the 40
    // s of its keep-alives, in which its streams would lead nowhere.
    const struct recorder *stale = test_accepted(waiting.server, 0);
    cr_assert_not(stale->closed);
    test_send(test_accepted(waiting.server, 0), view_of_string("block"));
    cr_assert_eq(host_addresses(waiting.server->host, &waiting.server->address, 1), 1);
    test_connect(waiting.client, waiting.server);
    AWAIT(stale->closed);
    assert_contains(stale->error.message, "path to the peer is gone");
    cr_assert_eq(waiting.server->disconnects, 0);
}
