#include "exchange/p2p/address/multiaddr.h"
#include "exchange/p2p/transport/transport.h"
#include "runtime/base/memory.h"
#include "tests/support/random.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

#define PEER "QmYyQSo1c1Ym7orWxLYvCrM2EmxFTANf8wXmmE7DWjhx5N"
#define HASH "uEiDDq4_xNyDorZBH3TlGazyJdOWSwvo4PUo5YHFMrvDE8g"

TestSuite(multiaddr, .timeout = 30);

static void assert_text(struct multiaddr address, const char *expected)
{
    const struct multiaddr_text text = multiaddr_format(&address);
    cr_assert_str_eq(text.text, expected);
}

static const struct {
    const char *text, *missing_transport, *url;
} samples[] = {
    { "/ip4/192.0.2.1/tcp/4001/p2p/" PEER, NULL, NULL },
    { "/ip6/2001:db8::1/tcp/0", NULL, NULL },
    { "/dns4/a.test/tcp/65535", NULL, NULL },
    { "/dnsaddr/a.test/p2p/" PEER, NULL, NULL },
    { "/ip4/192.0.2.1/udp/1/quic-v1/p2p/" PEER, "quic-v1", NULL },
    { "/ip4/192.0.2.1/udp/1/quic-v1/webtransport/certhash/" HASH, "webtransport", NULL },
    { "/ip4/192.0.2.1/tcp/1/tls/sni/a.test/ws", NULL, NULL },
    { "/ip4/192.0.2.1/udp/1/ws", "ws", NULL },
    { "/ip4/192.0.2.1/tcp/1/p2p/" PEER "/p2p-circuit/webrtc/p2p/" PEER, "p2p-circuit", NULL },
    { "/dns/a.test/tcp/443/https/p2p/" PEER, "https", "https://a.test:443" },
    { "/dns6/a.test/tls/http", "http", "https://a.test:443" },
    { "/ip6/2001:db8::1/tcp/81/http", "http", "http://[2001:db8::1]:81" },
    { "/ip4/192.0.2.1/tcp/2/tls/sni/a.test/http", "http", "https://a.test:2" },
    { "/dns/a.test/tcp/443/https/http-path/a%2Fb/p2p/" PEER, "https", "https://a.test:443/a/b" },
    { "/dns/a.test/http/http-path/%2Fa", "http", "http://a.test:80/a" },
    { "/ip4/192.0.2.1/udp/2/http", "http", NULL },
};

Test(multiaddr, formats_what_it_parsed_and_knows_its_use)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const struct multiaddr address = multiaddr_of(samples[i].text);
        assert_text(address, samples[i].text);
        const char *missing = multiaddr_missing_transport(&address);
        if (samples[i].missing_transport == NULL)
            cr_assert_null(missing, "%s", samples[i].text);
        else
            cr_assert_str_eq(missing, samples[i].missing_transport);
        struct multiaddr_text url;
        cr_assert_eq(multiaddr_http_url(&address, &url), samples[i].url != NULL);
        if (samples[i].url != NULL)
            cr_assert_str_eq(url.text, samples[i].url);
    }
}

Test(multiaddr, has_the_standard_binary_form)
{
    const struct multiaddr address = multiaddr_of("/ip4/127.0.0.1/udp/1234/quic-v1");
    const uint8_t expected[] = { 0x04, 127, 0, 0, 1, 0x91, 0x02, 0x04, 0xd2, 0xcd, 0x03 };
    cr_assert(view_equal(multiaddr_bytes(&address), view_of(expected, sizeof expected)));
}

Test(multiaddr, forgives_pasting)
{
    struct multiaddr address = multiaddr_of("  /ip4/192.0.2.1/tcp/1/ipfs/" PEER "/\n");
    assert_text(address, "/ip4/192.0.2.1/tcp/1/p2p/" PEER);
    struct peer_id id;
    cr_assert(multiaddr_take_peer(&address, &id));
    cr_assert_eq(strcmp(peer_id_format(&id).text, PEER), 0);
    cr_assert_not(multiaddr_take_peer(&address, &id));
    assert_text(address, "/ip4/192.0.2.1/tcp/1");
}

Test(multiaddr, says_what_is_wrong)
{
    char *too_long = memory_printf("/dns/%0250d/sni/%0250d", 0, 0);
    const char *const cases[][2] = {
        { "", "expected one like" },
        { "192.0.2.1:4001", "expected one like" },
        { "/ip4/192.0.2.256", "not an IPv4 address" },
        { "/ip6/192.0.2.1", "not an IPv6 address" },
        { "/ip4/192.0.2.1/tcp", "/tcp must be followed by a port" },
        { "/ip4/192.0.2.1/tcp/65536", "not a port" },
        { "/ip4/192.0.2.1/tcp/-1", "not a port" },
        { "/ip4/192.0.2.1/pigeon/1", "\"pigeon\" is not a known protocol" },
        { "/dns/a.test@b.test/https", "not a host name" },
        { "/dns//tcp/1", "not a host name" },
        { "/p2p/QmYyQSo1c1Ym7orWxLYvCrM2EmxFTANf8wXmmE7DWjhx5", "not a peer id" },
        { too_long, "too long" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct multiaddr address;
        struct error error;
        cr_assert_not(multiaddr_parse(view_of_string(cases[i][0]), &address, &error));
        cr_assert_eq(error.status, STATUS_USAGE);
        assert_contains(error.message, cases[i][1]);
    }
    free(too_long);
}

Test(multiaddr, has_an_ip_and_a_scope_whatever_the_transport)
{
    const struct multiaddr quic = multiaddr_of("/ip4/10.0.0.1/udp/1/quic-v1");
    struct multiaddr named = multiaddr_of("/dns/a.test/tcp/443/tls/ws");
    struct sockaddr_storage ip;
    cr_assert_eq(multiaddr_scope(&quic), IP_PRIVATE);
    cr_assert_eq(multiaddr_scope(&named), IP_PUBLIC);
    cr_assert_not(multiaddr_ip(&named, &ip));
    cr_assert(multiaddr_ip(&quic, &ip));
    cr_assert(multiaddr_set_ip(&named, (struct sockaddr *)&ip));
    assert_text(named, "/ip4/10.0.0.1/tcp/443/tls/ws");
}

Test(multiaddr, converts_sockets_and_endpoints)
{
    struct sockaddr_storage socket;
    const struct multiaddr mapped = multiaddr_of("/ip6/::ffff:192.0.2.1/tcp/258");
    cr_assert(multiaddr_to_socket(&mapped, &socket));
    assert_text(multiaddr_of_socket((struct sockaddr *)&socket), "/ip4/192.0.2.1/tcp/258");

    const struct multiaddr named = multiaddr_of("/dns6/a.test/tcp/258/ws");
    struct endpoint endpoint;
    cr_assert_not(multiaddr_to_socket(&named, &socket));
    cr_assert(multiaddr_endpoint(&named, &endpoint));
    cr_assert(endpoint.kind == ENDPOINT_DNS && endpoint.family == AF_INET6 && endpoint.port == 258);
    cr_assert_str_eq(endpoint.name, "a.test");
}

Test(multiaddr, damaged_bytes_are_refused_or_usable)
{
    struct random random = { 1 };
    for (int round = 0; round < 20000; round++) {
        struct multiaddr damaged =
            multiaddr_of(samples[random_below(&random, COUNT_OF(samples))].text);
        damaged.bytes[random_below(&random, damaged.length)] = (uint8_t)random_next(&random);
        damaged.length -= random_chance(&random, 20) ? random_below(&random, damaged.length) : 0;
        struct multiaddr address;
        struct multiaddr_text url;
        struct error error;
        if (!multiaddr_decode(multiaddr_bytes(&damaged), &address, &error))
            continue;
        const struct multiaddr_text text = multiaddr_format(&address);
        assert_text(multiaddr_of(text.text), text.text);
        if (multiaddr_http_url(&address, &url))
            cr_assert_not_null(multiaddr_missing_transport(&address));
    }
}

// The addresses are only classified, never dialled.
Test(multiaddr, knows_which_addresses_are_public)
{
    static const char *const by_scope[] = {
        [IP_PUBLIC] = "1.0.0.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 "
                      "172.32.0.0 192.0.1.1 198.20.0.0 223.255.255.255 2600::1 2001:200::1 "
                      "::ffff:11.0.0.1 64:ff9b::b00:1 2002:b00:1::",
        [IP_PRIVATE] = "10.0.0.0 100.64.0.0 100.127.255.255 172.16.0.0 172.31.255.255 192.168.1.1 "
                       "fc00:: fdff::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::b00:1 "
                       "2002:c0a8:101::",
        [IP_LINK_LOCAL] = "169.254.1.1 fe80::1 febf::1 64:ff9b::a9fe:101",
        [IP_LOOPBACK] = "127.0.0.1 127.255.0.1 ::1 ::ffff:127.0.0.1 2002:7f00:1::",
        [IP_UNROUTABLE] = "0.0.0.0 0.1.2.3 192.0.0.8 192.0.2.1 192.88.99.1 198.19.255.255 "
                          "198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: "
                          "::127.0.0.1 100::1 2001::1 2001:db8::1 3fff::1 5f00::1 ff02::1",
    };
    for (enum ip_scope scope = 0; scope < COUNT_OF(by_scope); scope++) {
        char *ips = memory_copy_string(by_scope[scope]);
        for (char *rest = ips, *ip; (ip = strsep(&rest, " ")) != NULL;) {
            char *text = memory_printf("/ip%d/%s/tcp/1", strchr(ip, ':') ? 6 : 4, ip);
            const struct multiaddr address = multiaddr_of(text);
            struct sockaddr_storage storage;
            const struct sockaddr *socket = (struct sockaddr *)&storage;
            cr_assert(multiaddr_to_socket(&address, &storage));
            cr_assert_eq(ip_scope_of(socket), scope, "%s", ip);
            cr_assert_eq(reach_allows(REACH_PUBLIC_ONLY, socket), scope == IP_PUBLIC);
            cr_assert(reach_allows(REACH_ANYWHERE, socket));
            free(text);
        }
        free(ips);
    }
}

Test(multiaddr, a_fake_ip_is_public_only_as_the_answer_for_a_name)
{
    static const struct {
        const char *name, *address;
        bool is_allowed;
    } cases[] = {
        { "a.example", "/ip4/198.18.0.5", true },
        { "1-2.a.example.", "/ip4/198.19.9.9", true },
        { "a.example", "/ip4/11.0.0.1", true },
        { "a.example", "/ip4/10.0.0.1", false },
        { "a.example", "/ip4/192.0.2.1", false },
        { "198.18.0.5", "/ip4/198.18.0.5", false },
        { "198.18.0.5.", "/ip4/198.18.0.5", false },
        { "0xc6120005", "/ip4/198.18.0.5", false },
        { "::ffff:c612:5", "/ip4/198.18.0.5", false },
        { "", "/ip4/198.18.0.5", false },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct multiaddr address = multiaddr_of(cases[i].address);
        struct sockaddr_storage ip;
        cr_assert(multiaddr_ip(&address, &ip));
        cr_assert_eq(reach_allows_named(REACH_PUBLIC_ONLY, cases[i].name, (struct sockaddr *)&ip),
                     cases[i].is_allowed, "%s as %s", cases[i].name, cases[i].address);
    }
}
