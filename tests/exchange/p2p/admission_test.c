// Who gets a connection, and who loses one to make room.
#include "exchange/p2p/host/admission.h"

#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/nodes.h"
#include "tests/support/samples.h"
#include "tests/support/sockets.h"

#include <sys/resource.h>
#include <unistd.h>

TestSuite(admission, .init = hosts_enter_on_stopped_clock, .fini = hosts_leave, .timeout = 60);

static struct test_host *host_with_room_for(uint32_t connections)
{
    return test_host_new((struct host_options){ .max_connections = connections });
}

Test(admission, a_stranger_displaces_only_a_connection_that_was_idle_for_10_s)
{
    struct test_host *server = host_with_room_for(1), *stranger = host_with_room_for(1);
    const struct test_host *idle = test_client_of(server);
    hosts_skip_time(9999);
    test_dial_host(stranger, server);
    AWAIT(host_peer(stranger->host, &server->id) == NULL);
    cr_assert(server->connects == 1 && server->disconnects == 0);
    hosts_skip_time(1);
    test_connect(stranger, server);
    AWAIT(idle->disconnects == 1);
}

Test(admission, a_peer_that_we_dial_displaces_any_but_the_kept_and_a_kept_one_always_gets_in)
{
    struct test_host *server = host_with_room_for(1), *dialled = host_with_room_for(1);
    struct test_host *kept[] = { host_with_room_for(1), host_with_room_for(1) };
    const struct test_host *first = test_client_of(server);
    test_connect(server, dialled);
    AWAIT(first->disconnects == 1);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        host_keep(server->host, &kept[i]->id);
        test_connect(kept[i], server);
    }
    AWAIT(dialled->disconnects == 1);
    cr_assert_eq(server->host->connections.count, 2);
    assert_contains(test_dial_host(server, first), "connections are in use");
}

Test(admission, a_daemon_takes_its_bound_from_max_connections)
{
    struct multiaddr address =
        multiaddr_of(blockfetch_start("repo", "--max-connections 1").address);
    struct peer_id id;
    cr_assert(multiaddr_take_peer(&address, &id));
    struct test_host *peers[] = { host_with_room_for(1), host_with_room_for(1) };
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        test_dial(peers[i], &id, multiaddr_format(&address).text, REACH_ANYWHERE);
    AWAIT(host_peer(peers[0]->host, &id) == NULL || host_peer(peers[1]->host, &id) == NULL);
}

Test(admission, a_message_is_use_for_60_s_and_pings_and_identify_are_none)
{
    static const char *const pings[] = { "/ipfs/ping/1.0.0", NULL };
    static const char *const identify[] = { "/ipfs/id/1.0.0", NULL };
    static const uint8_t ping[31]; // 32 bytes with its length
    struct test_host *server = host_with_room_for(4);
    for (size_t i = 0; i < 3; i++)
        host_keep(server->host, &test_client_of(server)->id);
    struct test_host *client = test_client_of(server);
    hosts_pass_time(10000);
    test_send(test_open(client, &server->id, NULL), view_of_string("use"));
    AWAIT(test_accepted(server, 0)->messages == 1);

    hosts_pass_time(50000);
    struct recorder *echoed = test_open(client, &server->id, pings);
    test_send(echoed, view_of(ping, sizeof ping));
    const struct recorder *described = test_open(client, &server->id, identify);
    test_claim_agent(client, &server->id, "pushed");
    AWAIT(echoed->messages == 1 && described->messages == 1);
    hosts_pass_time(9000);
    cr_assert_eq(server->host->connections.count, 4);
    hosts_skip_time(1000);
    cr_assert_eq(server->host->connections.count, 3);
}

// Over a socket pair, so the address is only a label.
static bool admits(struct host *host, const char *ip6)
{
    const struct multiaddr address = multiaddr_of(sandbox_printf("/ip6/%s/tcp/1", ip6));
    if (!admission_allows_handshake(host, &address))
        return false;
    int ends[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    connection_over_pipe(host, tcp_pipe_new(test_runtime, ends[0], false), &address, NULL);
    return true;
}

Test(admission, a_public_ipv6_network_counts_as_one_address_and_a_private_one_is_not_bounded)
{
    struct host *host = host_with_room_for(512)->host;
    for (unsigned i = 0; i <= 64; i++) {
        cr_assert_eq(admits(host, sandbox_printf("2a00:1:2:3:%x00::1", i + 1)), i < 64);
        cr_assert(admits(host, "fd00::1"));
    }
    cr_assert(admits(host, "2a00:1:2:4::1"));
}

Test(admission, without_descriptors_an_idle_connection_goes_and_accepting_pauses_for_100_ms)
{
    struct test_host *server = host_with_room_for(512);
    test_client_of(server);
    hosts_skip_time(10000);
    const int lowest_free = dup(socket_connected_to(server->address, 0));
    close(lowest_free);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)lowest_free, usual.rlim_max }),
                 0);
    AWAIT(server->disconnects == 1);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_contains(server->last_disconnect.message, "make room");

    hosts_skip_time(99);
    hosts_turn();
    cr_assert_eq(server->host->inbound_handshakes.count, 0);
    hosts_skip_time(1);
    AWAIT(server->host->inbound_handshakes.count == 1);
}
