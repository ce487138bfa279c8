// Who hears of a search, and which addresses are followed and given out. Nothing here is dialled.
#include "exchange/routing/dht/dht.h"
#include "exchange/routing/public_network.h"
#include "exchange/routing/search_targets.h"

#include "exchange/http/url.h"
#include "tests/support/samples.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(routing_policy, .timeout = 60);

static const char *const local_addresses[] = {
    "/ip4/127.0.0.1/tcp/1",   "/ip4/10.1.2.3/tcp/1",
    "/ip4/192.168.0.9/tcp/1", "/ip4/169.254.7.7/tcp/1",
    "/ip6/::1/tcp/1",         "/ip6/fd00::1/tcp/1",
    "/ip4/172.16.0.1/tcp/1",  "/ip6/::ffff:10.0.0.1/tcp/1",
};

Test(routing_policy, a_public_source_gives_public_tcp_addresses_alone)
{
    struct contact contact = { .reach = REACH_PUBLIC_ONLY };
    for (size_t i = 0; i < COUNT_OF(local_addresses); i++) {
        const struct multiaddr address = multiaddr_of(local_addresses[i]);
        cr_assert_eq(contact_add_address(&contact, &address), ADDRESS_OUT_OF_REACH, "%s",
                     local_addresses[i]);
    }
    const struct multiaddr quic = multiaddr_of("/ip4/11.0.0.1/udp/1/quic-v1");
    const struct multiaddr tcp = multiaddr_of("/ip4/11.0.0.1/tcp/1");
    cr_assert_eq(contact_add_address(&contact, &quic), ADDRESS_LACKS_TRANSPORT);
    cr_assert_eq(contact_add_address(&contact, &tcp), ADDRESS_USABLE);
    cr_assert_eq(contact_add_address(&contact, &tcp), ADDRESS_USABLE);
    struct multiaddr kept[PEER_MAX_ADDRESSES];
    cr_assert_eq(contact_addresses(&contact, kept), 1);
    cr_assert_str_eq(multiaddr_format(&kept[0]).text, "/ip4/11.0.0.1/tcp/1");
}

Test(routing_policy, local_addresses_are_announced_to_the_lan_dht_alone)
{
    struct multiaddr own[COUNT_OF(local_addresses) + 1];
    for (size_t i = 0; i < COUNT_OF(local_addresses); i++)
        own[i] = multiaddr_of(local_addresses[i]);
    own[COUNT_OF(own) - 1] = multiaddr_of("/ip4/11.0.0.1/tcp/1");
    struct dht dht = { .kind = DHT_PUBLIC, .own_id = peer_id_of_key(view_of_string("key")) };
    struct buffer encoded = { 0 };
    struct peer_record record;
    dht_encode_own_record(&dht, own, COUNT_OF(own), &encoded);
    cr_assert(peer_record_decode(buffer_view(&encoded), &record));
    cr_assert_eq(record.address_count, 1);
    cr_assert(view_equal(record.addresses[0], multiaddr_bytes(&own[COUNT_OF(own) - 1])));
    dht.kind = DHT_LAN;
    cr_assert_eq(dht_encode_own_record(&dht, own, COUNT_OF(own), &encoded), COUNT_OF(own));
    buffer_fini(&encoded);
}

Test(routing_policy, an_address_is_local_whatever_its_transport_and_by_its_name_too)
{
    static const char *const local[] = { "/ip4/10.0.0.1/udp/1/quic-v1",
                                         "/ip4/192.168.0.9/tcp/80/http",
                                         "/dns4/localhost/tcp/1",
                                         "/dns/nas.LOCAL/tcp/1",
                                         "/dns/nas/tcp/1",
                                         "/dns/nas.home.arpa/tcp/1" };
    for (size_t i = 0; i < COUNT_OF(local); i++) {
        const struct multiaddr address = multiaddr_of(local[i]);
        cr_assert(address_is_local(&address), "%s", local[i]);
    }
    const struct multiaddr named = multiaddr_of("/dns4/local.example.org/tcp/1");
    cr_assert_not(address_is_local(&named));
}

Test(routing_policy, a_scope_is_never_widened)
{
    static const struct routing_scope public = { .public_network = true }, private = { 0 },
                                      named = { .public_network = true, .only_named = true };
    static const struct {
        struct routing_options node;
        const struct routing_scope *request;
        bool public_network, daemon_dhts, mdns;
    } cases[] = {
        { { .daemon_scope = &public, .mdns = true }, &public, true, true, true },
        { { .daemon_scope = &public, .mdns = false }, &public, true, true, false },
        { { .daemon_scope = &public, .mdns = true }, &private, false, false, false },
        { { .daemon_scope = &private, .mdns = false }, &private, false, true, false },
        { { .daemon_scope = &private, .mdns = true }, &private, false, true, true },
        { { .daemon_scope = &private, .mdns = false }, &public, false, true, false },
        { { .daemon_scope = &public, .mdns = true }, &named, false, false, false },
        { { .daemon_scope = &private, .mdns = true }, &named, false, false, false },
        { { .mdns = true }, &named, false, false, false },
        { { .mdns = true }, &public, true, false, true },
        { { .mdns = true }, &private, false, false, false },
        { { .mdns = true, .private_mdns = true }, &private, false, false, true },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct search_targets targets = search_targets_of(&cases[i].node, cases[i].request);
        cr_assert(targets.public_network == cases[i].public_network &&
                      targets.daemon_dhts == cases[i].daemon_dhts && targets.mdns == cases[i].mdns,
                  "case %zu", i);
    }
}

Test(routing_policy, a_private_request_does_not_borrow_the_dht_of_a_public_daemon)
{
    struct routing_scope daemon = { .public_network = true };
    string_list_add(&daemon.bootstrap, view_of_string("peer"));
    struct routing_scope request = daemon;
    const struct routing_options node = { .daemon_scope = &daemon };
    struct search_targets targets = search_targets_of(&node, &request);
    cr_assert_eq(targets.bootstrap.count, 0);
    search_targets_fini(&targets);
    request.public_network = false;
    targets = search_targets_of(&node, &request);
    cr_assert(!targets.daemon_dhts && targets.bootstrap.count == 1);
    search_targets_fini(&targets);
    string_list_fini(&daemon.bootstrap);
}

Test(routing_policy, the_standard_entry_points_are_well_formed)
{
    struct error error;
    for (const char *const *peer = public_bootstrap_peers; *peer != NULL; peer++) {
        struct contact contact;
        cr_assert(contact_parse(*peer, &contact, &error), "%s", error.message);
    }
    for (const struct router *router = public_routers; router->url != NULL; router++) {
        cr_assert(http_url_check(router->url, &error), "%s", error.message);
        cr_assert(strncmp(router->url, "https://", 8) == 0 && router->reach == REACH_PUBLIC_ONLY);
    }
}
