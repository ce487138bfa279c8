// Hosts behind real NATs, on an internet of namespaces (tests/support/nat_lab.py) that leads
// nowhere else. The first host is at 11.1.0.2, the second at 11.2.0.2, and so on.
#include "tests/cli/running_share.h"
#include "tests/support/network_namespace.h"
#include "tests/support/nodes.h"
#include "tests/support/skip.h"

#include <signal.h>
#include <stdlib.h>

TestSuite(nat, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

#define PRIVATE_LISTEN "--listen /ip4/0.0.0.0/tcp/4101"
#define PUBLIC "--network public --mdns false"

#define TCP "/ip4/0.0.0.0/tcp/4001"
#define QUIC "/ip4/0.0.0.0/udp/4001/quic-v1"

static const char *kubo_listens = TCP; // a node's `address` is at the first of these

static void build_lab(const char *hosts)
{
    if (run("PATH=$PATH:/usr/sbin; type nft ip").status != 0)
        skip_test("nftables or iproute2 is missing");
    network_namespace_enter();
    network_namespace_assert_alone();
    run_ok("echo nameserver 127.0.0.1 >resolv.conf");
    network_namespace_use_resolv_conf("resolv.conf");
    static const char *const proxies[] = { "https_proxy", "HTTPS_PROXY", "http_proxy",
                                           "HTTP_PROXY",  "all_proxy",   "ALL_PROXY" };
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        unsetenv(proxies[i]);
    start("$SOURCE_DIR/tests/support/nat_lab.py %s >lab.log 2>&1", hosts);
    run_until_ok("cat lab.log >&2; grep -q ready lab.log");
    write_random_file("file", 3 * MIB, 1);
}

static const char *cli_on(const char *host)
{
    return sandbox_printf("ip netns exec %s blockfetch --repo %s", host, host);
}

// Its address is where the host is to the internet.
static struct test_node daemon_on(const char *host, int number, const char *options)
{
    struct test_node node = { .repo = host, .cli = cli_on(host) };
    node.pid = start("%s daemon --log-level debug %s 2>%s.log", node.cli, options, host);
    run_ok("%s status --wait || { cat %s.log >&2; false; }", node.cli, host);
    node.address =
        run_ok("echo /ip4/11.%d.0.2/tcp/4101/p2p/$(%s id | sed -n 1p)", number, node.cli);
    return node;
}

// Through its API, since each `ipfs id` takes a tenth of a second of CPU.
static void await_in_id(const struct test_node *kubo, const char *words)
{
    run_until_ok("ip netns exec %s curl -sXPOST 127.0.0.1:$(cut -d/ -f5 %s/api)/api/v0/id | "
                 "grep -F '%s'",
                 kubo->repo, kubo->repo, words);
}

// `believes` is "public", "private", or NULL to let it find out. It joins by `swarm connect`, since
// it may dial a bootstrap peer before it listens, and then learns no address from it. By default
// it would not ask a public peer for blocks just because it is connected.
static struct test_node kubo_on(const char *host, int number, const char *believes,
                                const struct test_node *relay_or_null)
{
    struct test_node node = kubo_init("KUBO", host);
    node.cli = sandbox_printf("ip netns exec %s %s", host, node.cli);
    run_ok("python3 - %s/config '%s' %s <<'END'\n"
           "import json, sys\n"
           "config = json.load(open(sys.argv[1]))\n"
           "config['Addresses']['Swarm'] = '%s'.split()\n"
           "config['Routing']['Type'] = 'dht'\n"
           "config['Swarm']['RelayClient']['StaticRelays'] = sys.argv[3:]\n"
           "config['Internal']['Libp2pForceReachability'] = sys.argv[2] or None\n"
           "config['Internal']['Bitswap'] = {'BroadcastControl': {'Enable': False}}\n"
           "json.dump(config, open(sys.argv[1], 'w'))\n"
           "END",
           host, believes != NULL ? believes : "",
           relay_or_null != NULL ? relay_or_null->address : "", kubo_listens);
    kubo_start(&node);
    node.address = run_ok("sed 's| .*||; s|0.0.0.0|11.%d.0.2|; s|$|/p2p/%s|' <<<'%s'", number,
                          id_of_node(&node), kubo_listens);
    if (relay_or_null != NULL) {
        run_until_ok("%s swarm connect %s", node.cli, relay_or_null->address);
        await_in_id(&node, "/libp2p/dcutr");
    }
    return node;
}

static const char *through(const struct test_node *relay, const struct test_node *node)
{
    return sandbox_printf("%s/p2p-circuit/p2p/%s", relay->address, id_of_node(node));
}

static const char *add_behind_relay(const struct test_node *kubo)
{
    await_in_id(kubo, "p2p-circuit");
    return run_ok("%s add -Q file", kubo->cli);
}

static const char *put_behind_relay(const struct test_node *daemon)
{
    await_figure_at_least(daemon, "relays", 1);
    return run_ok("%s put file", daemon->cli);
}

static void get_on(const char *host, const char *cid, const char *options)
{
    run_ok("%s get %s -o %s.out %s; cmp file %s.out", cli_on(host), cid, host, options, host);
}

static void await_status(const struct test_node *node, const char *words)
{
    run_until_ok("%s status | tee /dev/stderr | grep -F '%s'", node->cli, words);
}

static void stop_cleanly(const struct test_node *node)
{
    cr_assert_eq(finish(node->pid, SIGTERM).status, 0, "%s", run_ok("cat %s.log", node->repo));
}

#define PUNCH_LAB "--delay 25 relay=public kubo=home a=home holder=home"

// A one-off get fetches from Kubo, and then Kubo from a daemon, which must see it at `kubo_at`.
static void punch_in_both_roles(const struct test_node *relay, const struct test_node *kubo,
                                const char *options, const char *kubo_at)
{
    const struct test_node holder =
        daemon_on("holder", 4, sandbox_printf("%s --relay %s", options, relay->address));
    get_on("a", add_behind_relay(kubo),
           sandbox_printf("--quic %s --peer %s", strstr(kubo_at, "quic") ? "true" : "false",
                          through(relay, kubo)));

    write_random_file("second", MIB, 2);
    await_status(&holder, "through 1 relay, by peers that can punch a hole");
    cr_assert_str_eq(run_ok("%s id | sed -n 2p", holder.cli), through(relay, &holder));
    run_ok("%s swarm connect %s", kubo->cli, through(relay, &holder));
    run_ok("%s --timeout 60s cat $(%s put second) | cmp - second", kubo->cli, holder.cli);
    assert_contains(run_ok("%s peers", holder.cli), kubo_at);
    stop_cleanly(&holder);
}

Test(nat, holes_are_punched_with_kubo_over_tcp)
{
    build_lab(PUNCH_LAB " b=public");
    const struct test_node relay = kubo_on("relay", 1, "public", NULL);
    const struct test_node kubo = kubo_on("kubo", 2, "private", &relay);
    punch_in_both_roles(&relay, &kubo, PRIVATE_LISTEN, "/ip4/11.2.0.2/tcp/4001");
    get_on("b", add_behind_relay(&kubo), sandbox_printf("--peer %s", through(&relay, &kubo)));
}

Test(nat, holes_are_punched_with_kubo_over_quic)
{
    kubo_listens = QUIC;
    build_lab(PUNCH_LAB);
    const struct test_node relay = kubo_on("relay", 1, "public", NULL);
    const struct test_node kubo = kubo_on("kubo", 2, "private", &relay);
    punch_in_both_roles(&relay, &kubo, "--quic true --listen " QUIC,
                        "/ip4/11.2.0.2/udp/4001/quic-v1");
}

// As by default, it listens on both and comes to the relay by QUIC.
Test(nat, holes_are_punched_over_tcp_with_a_kubo_that_offers_only_quic)
{
    kubo_listens = QUIC " " TCP;
    build_lab(PUNCH_LAB);
    const struct test_node relay = daemon_on(
        "relay", 1, PUBLIC " --relay-service --quic true " PRIVATE_LISTEN " --listen " QUIC);
    const struct test_node by_quic = {
        .address = sandbox_printf("/ip4/11.1.0.2/udp/4001/quic-v1/p2p/%s", id_of_node(&relay))
    };
    const struct test_node kubo = kubo_on("kubo", 2, "private", &by_quic);
    punch_in_both_roles(&relay, &kubo, "--quic true", "/ip4/11.2.0.2/tcp/4001");
}

Test(nat, holes_are_punched_with_kubo_through_ipv6_firewalls)
{
    kubo_listens = "/ip6/::/tcp/4001";
    build_lab("--ipv6 " PUNCH_LAB);
    struct test_node relay = daemon_on("relay", 1, PUBLIC " --relay-service");
    relay.address = sandbox_printf("/ip6/2a11:1::2/tcp/4101/p2p/%s", id_of_node(&relay));
    const struct test_node kubo = kubo_on("kubo", 2, "private", &relay);
    punch_in_both_roles(&relay, &kubo, "", "/ip6/2a11:2:1::2/tcp/4001");
}

Test(nat, open_over_ipv6_alone_a_daemon_keeps_a_relay_and_a_private_one_asks_for_nothing)
{
    build_lab("--ipv6 relay=public holder=open6 silent=open");
    const struct test_node relay = daemon_on("relay", 1, PUBLIC " --relay-service");
    const struct test_node silent = daemon_on("silent", 3, PRIVATE_LISTEN);
    run_ok("%s connect %s", silent.cli, relay.address);
    const struct test_node holder = daemon_on("holder", 2, PUBLIC);
    run_ok("%s connect /ip6/2a11:1::2/tcp/4101/p2p/%s", holder.cli, id_of_node(&relay));
    await_status(&holder, "yes, at /ip6/2a11:2:1::2/tcp/4101, and through 1 relay");
    assert_contains(run_ok("%s id", holder.cli), through(&relay, &holder));
    cr_assert_eq(status_figure(&relay, "relay_reservations"), 1);
    cr_assert_null(strstr(run_ok("%s id", silent.cli), "11.3.0.2"));
}

Test(nat, a_confirmed_address_is_given_up_after_a_move)
{
    build_lab("server=public holder=open");
    const struct test_node holder = daemon_on("holder", 2, PUBLIC);
    const struct test_node server = daemon_on("server", 1, PUBLIC);
    run_ok("%s connect %s", holder.cli, server.address);
    await_status(&holder, "yes, at /ip4/11.2.0.2/tcp/4101");
    stop_cleanly(&server);
    run_ok("ip -n holder-router -batch - <<<$'address flush dev wan\\n"
           "address add 11.2.0.3/24 dev wan\\nroute add default via 11.2.0.1'");
    daemon_on("server", 1, PUBLIC " --listen /ip4/0.0.0.0/tcp/4102");
    run_ok("%s connect /ip4/11.1.0.2/tcp/4102/p2p/%s", holder.cli, id_of_node(&server));
    await_status(&holder, "yes, at /ip4/11.2.0.3/tcp/4101");
    cr_assert_null(strstr(run_ok("%s id", holder.cli), "11.2.0.2"));
}

Test(nat, an_address_is_not_tested_from_its_own_site)
{
    build_lab("server=public holder=public");
    const struct test_node holder = daemon_on("holder", 2, PUBLIC);
    const char *neighbour = "ip netns exec holder blockfetch --repo neighbour";
    start("%s daemon " PUBLIC " --listen /ip4/0.0.0.0/tcp/4102", neighbour);
    run_ok("%s status --wait; %s connect %s", neighbour, neighbour, holder.address);
    const struct test_node server = daemon_on("server", 1, PUBLIC);
    await_status(&holder, "not known yet");
    run_ok("%s connect %s", holder.cli, server.address);
    await_status(&holder, "yes, at /ip4/11.2.0.2/tcp/4101");
}

// The relay is public, and so has limits: whoever connects has punched a hole.
static void punch_between_our_own(const char *transport)
{
    build_lab("--delay 10 relay=public hidden=symmetric cone=restricted public=public open=open "
              "restricted=restricted symmetric=symmetric");
    const char *listen = sandbox_printf("--quic true --listen /ip4/0.0.0.0/%s", transport);
    struct test_node relay =
        daemon_on("relay", 1, sandbox_printf(PUBLIC " --relay-service %s", listen));
    relay.address = sandbox_printf("/ip4/11.1.0.2/%s/p2p/%s", transport, id_of_node(&relay));
    const char *options = sandbox_printf("%s --relay %s", listen, relay.address);
    const struct test_node hidden = daemon_on("hidden", 2, options);
    const struct test_node cone = daemon_on("cone", 3, options);
    await_figure(&relay, "relay_reservations", 2);
    static const char *const diallers[] = { "symmetric", "public", "open", "restricted" };
    pid_t dials[COUNT_OF(diallers)];
    for (size_t i = 0; i < COUNT_OF(diallers); i++)
        dials[i] = start("%s --quic true connect %s", cli_on(diallers[i]),
                         through(&relay, i == 0 ? &cone : &hidden));
    for (size_t i = 0; i < COUNT_OF(diallers); i++) {
        const struct outcome outcome = finish(dials[i], 0);
        cr_assert_eq(outcome.status, 0, "%s: %s", diallers[i], outcome.err);
    }
}

Test(nat, a_symmetric_nat_and_a_cone_are_punched_either_way_over_tcp)
{
    punch_between_our_own("tcp/4101");
}

Test(nat, a_symmetric_nat_and_a_cone_are_punched_either_way_over_quic)
{
    punch_between_our_own("udp/4101/quic-v1");
}

Test(nat, two_kubos_meet_through_our_relay_and_a_symmetric_nat_is_no_bar_to_an_open_one)
{
    build_lab("relay=public holder=open reader=symmetric a=open");
    const struct test_node relay = daemon_on("relay", 1, PUBLIC " --relay-service");
    const struct test_node holder = kubo_on("holder", 2, "private", &relay);
    const struct test_node reader = kubo_on("reader", 3, "private", &relay);
    const char *cid = add_behind_relay(&holder);
    run_ok("%s swarm connect %s", reader.cli, through(&relay, &holder));
    run_ok("%s --timeout 60s cat %s | cmp - file", reader.cli, cid);
    cr_assert_lt(status_figure(&relay, "relayed_bytes"), 128 * KIB);

    get_on("a", add_behind_relay(&reader), sandbox_printf("--peer %s", through(&relay, &reader)));
    stop_cleanly(&relay);
}

Test(nat, between_symmetric_nats_a_relay_carries_content_only_for_allowed_peers)
{
    build_lab("relay=public allowed=symmetric other=symmetric a=symmetric reader=symmetric");
    const struct test_node relay =
        daemon_on("relay", 1,
                  sandbox_printf(PRIVATE_LISTEN " --relay-service --relay-allow %s",
                                 run_ok("%s id | sed -n 1p", cli_on("allowed"))));
    const char *options = sandbox_printf("--relay %s", relay.address);
    const struct test_node allowed = daemon_on("allowed", 2, options);
    const struct test_node other = daemon_on("other", 3, options);
    const char *cid = put_behind_relay(&other);
    const pid_t refused = start("%s connect %s", cli_on("a"), through(&relay, &other));
    const pid_t starved =
        start("%s get %s --timeout 4s --peer %s", cli_on("a"), cid, through(&relay, &other));

    put_behind_relay(&allowed);
    await_status(&allowed, "through 1 relay, by every peer");
    const struct test_node reader = kubo_on("reader", 5, "private", NULL);
    run_ok("%s swarm connect %s", reader.cli, through(&relay, &allowed));
    run_ok("%s --timeout 60s cat %s | cmp - file", reader.cli, cid);

    const struct outcome outcome = finish(refused, 0);
    cr_assert_eq(outcome.status, 3, "%s", outcome.err);
    assert_contains(outcome.err, "no hole could be punched");
    assert_contains(outcome.err, "--relay-service");
    cr_assert_eq(finish(starved, 0).status, 3);
    cr_assert_eq(status_figure(&other, "served_bytes"), 0);
    get_on("a", cid, sandbox_printf("--peer %s", through(&relay, &allowed)));
    cr_assert_geq(status_figure(&relay, "relayed_bytes"), 6 * MIB);
    stop_cleanly(&allowed);
    await_figure(&relay, "relay_reservations", 1);
    run_failing(3, "the peer has no reservation there",
                "ip netns exec a blockfetch get %s --peer %s", cid, through(&relay, &allowed));
    stop_cleanly(&relay);
}

Test(nat, a_transfer_moves_from_the_relay_to_the_punched_connection)
{
    build_lab("--delay 10 relay=public holder=home a=home");
    const struct test_node relay =
        daemon_on("relay", 1, PRIVATE_LISTEN " --relay-service --upload-rate 50KiB");
    const struct test_node holder =
        daemon_on("holder", 2, sandbox_printf("--relay %s", relay.address));
    get_on("a", put_behind_relay(&holder), sandbox_printf("--peer %s", through(&relay, &holder)));
    cr_assert_lt(status_figure(&relay, "relayed_bytes"), 2 * MIB);

    stop_cleanly(&relay);
    await_status(&holder, sandbox_printf("; relay %s: ", id_of_node(&relay)));
    daemon_on("relay", 1, PRIVATE_LISTEN " --relay-service");
    await_figure(&holder, "relays", 1);
}

Test(nat, with_nothing_named_a_daemon_at_home_finds_a_relay_and_is_found)
{
    build_lab("kubo=public holder=home a=home open=open");
    const struct test_node kubo = kubo_on("kubo", 1, "public", NULL);
    const char *options = sandbox_printf(PUBLIC " --bootstrap %s", kubo.address);
    const char *cid = run_ok("%s put --network public file", cli_on("holder"));
    const struct test_node holder = daemon_on("holder", 2, options);
    await_figure_at_least(&holder, "announced", 1);
    await_status(&holder, "through 1 relay");
    get_on("a", cid, options);
    run_ok("%s status --json | grep -E '\"dht_server\": ?false'", holder.cli);

    const struct test_node open = daemon_on("open", 4, options);
    await_status(&open, "yes, at /ip4/11.4.0.2/tcp/4101");
    await_status(&open, "serving the public one");
    await_figure(&open, "relays", 0);
    stop_cleanly(&holder);
    stop_cleanly(&open);
}

Test(nat, kubo_learns_from_us_whether_it_is_reachable_and_uses_our_dht)
{
    build_lab("server=public kubo=public a=home hidden=home");
    const char *public_cid = run_ok("echo open >1; %s put --network public 1", cli_on("server"));
    const char *private_cid = run_ok("echo secret >2; %s put 2", cli_on("server"));
    const struct test_node server = daemon_on("server", 1, PUBLIC " --dht-server true");
    const char *options = sandbox_printf(PUBLIC " --bootstrap %s", server.address);
    const struct test_node hidden = daemon_on("hidden", 4, options);
    const struct test_node kubo = kubo_on("kubo", 2, NULL, NULL);
    run_ok("%s swarm connect %s", kubo.cli, server.address);
    await_in_id(&kubo, "\"/ipfs/kad/1.0.0"); // by version 1

    run_until_ok("%s routing findprovs -n1 %s | grep %s", kubo.cli, public_cid,
                 id_of_node(&server));
    cr_assert_str_empty(run_ok("%s routing findprovs %s", kubo.cli, private_cid));
    const char *cid = run_ok("%s add -Q file", kubo.cli);
    run_until_ok("%s routing provide %s", kubo.cli, cid);
    await_figure_at_least(&server, "provider_records", 1);
    get_on("a", cid, options);
    await_status(&hidden, "no: peers cannot connect");
    stop_cleanly(&server);
}

#define MAPPINGS                                                                                   \
    "ip netns exec holder-router /usr/sbin/nft list chain inet filter prerouting_miniupnpd"

static void map_a_port_by(const char *protocol, const char *switches)
{
    if (run("test -x /usr/sbin/miniupnpd").status != 0)
        skip_test("miniupnpd is missing");
    build_lab("server=public holder=home a=symmetric");
    run_ok("printf '%%s\\n' ext_ifname=wan listening_ip=lan secure_mode=yes %s "
           "uuid=00000000-0000-4000-8000-000000000001 >router.conf",
           switches);
    start("ip netns exec holder-router /usr/sbin/miniupnpd -d -f router.conf -P router.pid "
          ">router.log 2>&1");
    run_until_ok("cat router.log >&2; grep -iE 'listening' router.log");
    const struct test_node server = daemon_on("server", 1, PUBLIC);
    const char *cid = run_ok("%s put --network public file", cli_on("holder"));

    run_ok("cp router.log before.log");
    const struct test_node silent = daemon_on("holder", 2, PRIVATE_LISTEN);
    stop_cleanly(&silent); // which would wait for a router that it had asked
    run_ok("diff before.log router.log | { ! grep -F 192.168.2.2; }");

    const struct test_node holder =
        daemon_on("holder", 2, sandbox_printf(PUBLIC " --bootstrap %s", server.address));
    await_status(&holder, sandbox_printf("(the router forwards it, by %s)", protocol));
    run_ok("grep -F 192.168.2.2 router.log");
    assert_contains(run_ok(MAPPINGS), "192.168.2.2");
    get_on("a", cid, sandbox_printf("--peer $(%s id | sed -n 2p)", holder.cli));
    stop_cleanly(&holder);
    cr_assert_null(strstr(run_ok(MAPPINGS), "192.168.2.2"));
}

Test(nat, a_port_is_mapped_by_nat_pmp_until_the_daemon_stops)
{
    map_a_port_by("NAT-PMP", "enable_natpmp=yes enable_upnp=no");
}

Test(nat, a_port_is_mapped_by_upnp_until_the_daemon_stops)
{
    map_a_port_by("UPnP", "enable_natpmp=no enable_upnp=yes");
}

static void receive_on(const char *host, const struct running_share *share, const char *options)
{
    get_on(host, share->ticket, options);
    share_await(share, "has all of it");
}

Test(nat, a_share_crosses_two_home_routers_unannounced_and_stays_private)
{
    build_lab("--delay 10 kubo=public sender=home a=home stranger=public");
    const struct test_node kubo = kubo_on("kubo", 1, "public", NULL);
    const char *options = sandbox_printf(PUBLIC " --bootstrap %s", kubo.address);
    const struct test_node daemon = daemon_on("a", 3, options);
    const struct running_share share =
        share_start(cli_on("sender"), sandbox_printf("file --once %s", options));
    receive_on("a", &share, PUBLIC " --pin");
    share_finish(&share, 0, 0, "receiver 1 at 11.3.0.2 has all of it");

    const char *cid = run_ok("%s pin ls | cut -d' ' -f1", daemon.cli);
    run_ok("%s cat --offline %s | cmp - file", daemon.cli, cid);
    cr_assert_str_empty(run_ok("%s routing findprovs %s", kubo.cli, cid));
    await_figure_at_least(&daemon, "relays", 1);
    run_failing(3, "does not have it", "%s cat %s --timeout 3s --peer %s", cli_on("stranger"), cid,
                through(&kubo, &daemon));
    cr_assert_eq(status_figure(&daemon, "announced") + status_figure(&daemon, "served_bytes"), 0);
}

Test(nat, a_share_crosses_symmetric_nats_through_our_relay_or_says_what_would_work)
{
    build_lab("relay=public sender=symmetric a=symmetric");
    struct running_share share = share_start(cli_on("sender"), "file --once");
    share_await(&share, "works only on this network");
    run_failing(3, "the sender needs --relay", "%s get %s --timeout 1s", cli_on("a"), share.ticket);
    receive_on("sender-router", &share, ""); // which is on its LAN
    share_finish(&share, 0, 0, "receiver 1 at 192.168.2.1");

    struct test_node relay =
        daemon_on("relay", 1,
                  sandbox_printf(PRIVATE_LISTEN " --relay-service --relay-allow %s",
                                 run_ok("%s id | sed -n 1p", cli_on("sender"))));
    const char *arguments = sandbox_printf("file --once --relay %s", relay.address);
    share = share_start(cli_on("sender"), arguments);
    run_failing(3, "--relay-service", "%s get %s --timeout 1s", cli_on("a"), share.ticket);
    share_finish(&share, SIGTERM, 3, "for the relay to carry the data");
    stop_cleanly(&relay);

    relay = daemon_on("relay", 1,
                      sandbox_printf(PRIVATE_LISTEN " --relay-service %s",
                                     run_ok("grep -o -- '--relay-allow .*' %s", share.log)));
    share = share_start(cli_on("sender"), arguments);
    const pid_t cut_short =
        start("%s get %s --download-rate 200KiB --timeout 10m -o cut", cli_on("a"), share.ticket);
    share_await(&share, "is fetching");
    share_finish(&share, SIGINT, 3, "was stopped");
    assert_contains(finish(cut_short, 0).err, "the sender has stopped sharing");

    share = share_start(cli_on("sender"), arguments);
    receive_on("a", &share, "");
    share_finish(&share, 0, 0, "receiver 1 through the relay 11.1.0.2 has all of it");
    cr_assert_geq(status_figure(&relay, "relayed_bytes"), 3 * MIB);
}
