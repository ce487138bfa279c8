// In a network namespace of its own, whose loopback also has a private and a public address.
#include "exchange/p2p/host/connection.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/dns_server.h"
#include "tests/support/network_namespace.h"
#include "tests/support/samples.h"
#include "tests/support/sockets.h"

#define PRIVATE_IP "10.1.2.3"
#define PUBLIC_IP "11.1.2.3"

TestSuite(listen, .init = hosts_enter, .fini = hosts_leave, .timeout = 60);

static struct test_host *new_host_on_every_interface(void)
{
    network_namespace_enter();
    network_namespace_add_address(PRIVATE_IP);
    network_namespace_add_address(PUBLIC_IP);

    struct test_host *host = test_host_new((struct host_options){ 0 });
    struct multiaddr wildcard;
    struct error error;
    cr_assert(multiaddr_parse(view_of_string("/ip4/0.0.0.0/tcp/4101"), &wildcard, &error));
    cr_assert(host_listen(host->host, &wildcard, &error), "%s", error.message);
    return host;
}

Test(listen, a_peer_learns_no_address_more_private_than_its_own)
{
    static const char *const ways[] = { "/ip4/" PUBLIC_IP "/tcp/4101",
                                        "/ip4/" PRIVATE_IP "/tcp/4101", "/ip4/127.0.0.1/tcp/4101" };
    static const size_t expected[] = { 1, 2, 4 };
    struct test_host *server = new_host_on_every_interface();
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct test_host *client = test_host_new((struct host_options){ 0 });
        cr_assert_str_empty(
            test_dial(client, &server->id, ways[i], i == 0 ? REACH_PUBLIC_ONLY : REACH_ANYWHERE));
        AWAIT(client->identifies == 1);
        const struct peer_info *peer = host_peer(client->host, &server->id);
        cr_assert_eq(peer->listen_address_count, expected[i]);
        cr_assert_str_eq(
            sandbox_printf("%s", multiaddr_format(&peer->listen_addresses[expected[i] - 1]).text),
            ways[0]);
    }
}

Test(listen, one_public_address_cannot_take_every_connection)
{
    struct test_host *server = new_host_on_every_interface();
    int fd = -1;
    for (size_t i = 0; i <= MAX_CONNECTIONS_PER_ADDRESS; i++)
        fd = socket_connected_to(multiaddr_of("/ip4/" PUBLIC_IP "/tcp/4101"), 0);
    AWAIT(recv(fd, &(char){ 0 }, 1, MSG_DONTWAIT) == 0);
    cr_assert_eq(server->host->inbound_handshakes.count, MAX_CONNECTIONS_PER_ADDRESS);
    test_connect(test_host_new((struct host_options){ 0 }), server);
}

Test(listen, a_name_behind_a_fake_ip_proxy_is_a_public_peer_but_the_fake_ip_itself_is_refused)
{
    struct test_host *server = new_host_on_every_interface();
    network_namespace_add_address("198.18.0.5");
    struct dns_server *names = dns_server_start();
    struct dns *dns = dns_new(test_runtime, dns_server_address(names));
    dns_server_add(names, "peer.example.org", DNS_RECORD_A, "198.18.0.5");
    struct test_host *client = test_host_new((struct host_options){ .dns = dns });
    static const char *const literals[] = { "/ip4/198.18.0.5/tcp/4101",
                                            "/dns4/198.18.0.5/tcp/4101" };
    for (size_t i = 0; i < COUNT_OF(literals); i++)
        assert_contains(test_dial(client, &server->id, literals[i], REACH_PUBLIC_ONLY),
                        "not a public address");

    const struct multiaddr private = multiaddr_of("/ip4/" PRIVATE_IP "/tcp/1");
    host_add_announced_address(client->host, &private);
    cr_assert_str_empty(
        test_dial(client, &server->id, "/dns4/peer.example.org/tcp/4101", REACH_PUBLIC_ONLY));
    AWAIT(server->identifies == 1);
    cr_assert_eq(host_peer(server->host, &client->id)->listen_address_count, 0);
    dns_close(dns);
    dns_server_stop(names);
}
