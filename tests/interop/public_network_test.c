// The defaults, `--network public` and nothing else, in a network namespace with only a loopback
// interface. The DNS server, the routers' names and every address in it are the test's own.
#include "exchange/p2p/identity/identity.h"
#include "tests/support/dns_server.h"
#include "tests/support/http_server.h"
#include "tests/support/network_namespace.h"
#include "tests/support/nodes.h"

#include <signal.h>
#include <stdlib.h>

#define HELLO "bafkreibm6jg3ux5qumhcn2b3flc3tyu6dmlb4xa7u5bf44yegnrjhc4yeq"
#define STRANGER "QmT78zSuBmuS4z925WZfrqQ1qHaJ56DQaTfyMUF7F8ff5o"

static struct dns_server *dns;
static struct http_server *indexer, *sites[2];
static struct buffer providers; // what the indexer says of any CID

static void tear_down(void)
{
    if (indexer != NULL)
        http_server_stop(indexer);
    for (size_t i = 0; i < COUNT_OF(sites) && sites[i] != NULL; i++)
        http_server_stop(sites[i]);
    if (dns != NULL)
        dns_server_stop(dns);
    buffer_fini(&providers);
    sandbox_leave();
}

TestSuite(public_network, .init = sandbox_enter, .fini = tear_down, .timeout = 240);

static void use_name_server(const char *ip)
{
    run_ok("echo nameserver %s >resolv.conf", ip);
}

static void enter_own_internet(void)
{
    network_namespace_enter();
    network_namespace_assert_alone();
    use_name_server("127.0.0.1");
    network_namespace_use_resolv_conf("resolv.conf");
    network_namespace_add_address("11.0.0.1");       // and with it all of 11/8
    network_namespace_add_address("104.131.131.82"); // a standard bootstrap peer's; nothing listens
    static const char *const unwanted[] = { "https_proxy",       "HTTPS_PROXY", "http_proxy",
                                            "HTTP_PROXY",        "all_proxy",   "ALL_PROXY",
                                            "BLOCKFETCH_NETWORK" };
    for (size_t i = 0; i < COUNT_OF(unwanted); i++)
        unsetenv(unwanted[i]);
}

static void be_indexer(void *context, struct http_call *call)
{
    (void)context;
    if (strstr(call->target, "/routing/v1/providers/") == call->target)
        http_reply(call, 200, "Content-Type: application/json\r\n", buffer_view(&providers));
    else if (strcmp(call->target, "/a/b/ipfs/" HELLO "?format=raw") == 0)
        http_reply(call, 200, "", view_of_string("hello"));
    else
        http_reply(call, 404, "", view_of_string(""));
}

// As the first of the standard routers.
static void start_indexer(const char *records)
{
    buffer_printf(&providers, "{\"Providers\":[%s]}", records);
    indexer = http_server_start((struct http_server_options){ .script = be_indexer,
                                                              .ip = "11.0.0.1",
                                                              .port = 443,
                                                              .certificate_path = "root.pem",
                                                              .name = "cid.contact" });
    dns = dns_server_start_on(53);
    dns_server_add(dns, "cid.contact", DNS_RECORD_A, "11.0.0.1");
    setenv("SSL_CERT_FILE", run_ok("realpath root.pem"), 1);
}

static const char *record_of(const char *id, const char *protocol, const char *addresses)
{
    return sandbox_printf("{\"Addrs\":[%s],\"ID\":\"%s\",\"Protocols\":[\"transport-%s\"],"
                          "\"Schema\":\"peer\",\"transport-%s\":\"gBI=\"}",
                          addresses, id, protocol, protocol);
}

// More than a search takes: dead, relayed, on other transports or speaking other protocols.
static const char *useless_records(void)
{
    static const char *const kinds[][2] = {
        { "bitswap", "\"/ip4/11.7.0.1/tcp/9\",\"/ip4/127.0.0.1/tcp/9\"" },
        { "bitswap", "\"/ip4/11.7.0.1/udp/9/quic-v1\",\"/dns4/cid.contact/tcp/9/wss\"" },
        { "bitswap", "\"/ip4/11.7.0.1/tcp/9/p2p/" STRANGER "/p2p-circuit\"" },
        { "graphsync-filecoinv1", "\"/ip4/11.7.0.1/tcp/9\"" },
    };
    struct buffer all = { 0 };
    for (uint32_t i = 0; i < 70 * COUNT_OF(kinds); i++) {
        const struct peer_id id = peer_id_of_key(view_of(&i, sizeof i));
        const char *const *kind = kinds[i % COUNT_OF(kinds)];
        buffer_printf(&all, "%s%s", i == 0 ? "" : ",",
                      record_of(peer_id_format(&id).text, kind[0], kind[1]));
    }
    const char *text = sandbox_printf("%s", buffer_string(&all));
    buffer_fini(&all);
    return text;
}

Test(public_network, with_no_network_a_fetch_says_so_without_waiting_for_its_timeout)
{
    enter_own_internet();
    const struct outcome outcome = run_failing(3, "no network", "blockfetch get " HELLO);
    assert_contains(outcome.err, "there is no source to ask");
    run_failing(3, "no network", "blockfetch get /ipns/" STRANGER);
    run_failing(3, "no DNS server can be reached", "blockfetch get /ipns/site.test");
}

Test(public_network, a_standard_router_leads_to_an_https_provider)
{
    enter_own_internet();
    start_indexer(record_of(STRANGER, "ipfs-gateway-http",
                            "\"/ip4/11.7.0.1/tcp/9/http\","
                            "\"/dns/cid.contact/tcp/443/https/http-path/a%2Fb\""));
    cr_assert_str_eq(run_ok("blockfetch get " HELLO " >/dev/null && cat " HELLO), "hello");
}

Test(public_network, an_address_with_an_sni_is_dialled_at_its_ip)
{
    enter_own_internet();
    start_indexer(
        record_of(STRANGER, "ipfs-gateway-http",
                  "\"/ip4/11.0.1.1/tcp/443/tls/sni/unlisted.test/http/http-path/a%2Fb\""));
    sites[0] = http_server_start((struct http_server_options){ .script = be_indexer,
                                                               .ip = "11.0.1.1",
                                                               .port = 443,
                                                               .certificate_path = "site.pem",
                                                               .name = "unlisted.test" });
    cr_assert_str_eq(run_ok("cat site.pem >>root.pem && blockfetch --timeout 9s cat " HELLO),
                     "hello");
}

Test(public_network, a_provider_is_reached_by_the_last_of_many_addresses)
{
    enter_own_internet();
    const struct test_node holder =
        blockfetch_start("holder", "--network private --listen /ip4/11.1.0.1/tcp/4001");
    const char *cid = run_ok("echo far | %s put -", holder.cli);
    const char *addresses = run_ok("printf '\"/ip4/11.1.0.1/udp/%%d/quic-v1\",' {1..100}");
    start_indexer(record_of(id_of_node(&holder), "bitswap",
                            sandbox_printf("%s\"/ip4/11.1.0.1/tcp/4001\"", addresses)));
    cr_assert_str_eq(run_ok("blockfetch cat %s", cid), "far");
}

static struct test_node start_public_kubo(unsigned number)
{
    struct test_node kubo = kubo_init("KUBO", sandbox_printf("kubo%u", number));
    const char *listen = sandbox_printf("/ip4/11.%u.0.1/tcp/4001", number);
    run_ok("%s config Routing.Type dhtserver", kubo.cli);
    run_ok("%s config --json Addresses.Swarm '[\"/ip4/127.0.0.1/tcp/0\", \"%s\"]'", kubo.cli,
           listen);
    kubo_start(&kubo);
    kubo.address = sandbox_printf("%s/p2p/%s", listen, id_of_node(&kubo));
    return kubo;
}

// Every connection here comes from 11.0.0.1, and Kubo admits only two peers of one /16 to a bucket.
// So the one that is to know many must dial: it then sees each at its own address.
static void introduce(const struct test_node *dialer, const struct test_node *newcomer)
{
    run_ok("%s swarm connect %s", dialer->cli, newcomer->address);
    run_until_ok("%s stats dht wan | grep %s", dialer->cli, id_of_node(newcomer));
    run_until_ok("%s stats dht wan | grep %s", newcomer->cli, id_of_node(dialer));
}

Test(public_network, the_dht_works_in_both_directions_beside_a_router_that_lists_the_dead)
{
    enter_own_internet();
    start_indexer(useless_records());
    const struct test_node entry = start_public_kubo(1);
    struct test_node holder = entry;
    for (unsigned number = 2; number <= 4; number++) {
        holder = start_public_kubo(number);
        introduce(&entry, &holder);
    }
    write_random_file("file", MIB, 1);
    const char *cid = run_ok("%s add -Q file", holder.cli);
    run_until_ok("%s routing provide %s", holder.cli, cid);

    // Two levels, with other peers and transports in between, as at bootstrap.libp2p.io.
    const char *records[][2] = {
        { "_dnsaddr.entry.test", "/dnsaddr/other.entry.test/p2p/" STRANGER },
        { "_dnsaddr.entry.test",
          sandbox_printf("/dnsaddr/one.entry.test/p2p/%s", id_of_node(&entry)) },
        { "_dnsaddr.one.entry.test",
          sandbox_printf("/dns/one.entry.test/udp/4001/quic-v1/p2p/%s", id_of_node(&entry)) },
        { "_dnsaddr.one.entry.test",
          sandbox_printf("/dns/one.entry.test/tcp/4001/p2p/%s", id_of_node(&entry)) },
    };
    for (size_t i = 0; i < COUNT_OF(records); i++)
        dns_server_add(dns, records[i][0], DNS_RECORD_TXT,
                       sandbox_printf("dnsaddr=%s", records[i][1]));
    dns_server_add(dns, "one.entry.test", DNS_RECORD_A, "11.1.0.1");
    const char *bootstrap =
        sandbox_printf("--bootstrap /dnsaddr/entry.test/p2p/%s", id_of_node(&entry));
    run_ok("blockfetch %s get %s && cmp %s file", bootstrap, cid, cid);
    const char *found =
        run_ok("blockfetch %s providers %s --json | grep %s", bootstrap, cid, id_of_node(&holder));
    assert_contains(found, "\"dht\"");
    cr_assert_null(strstr(found, "127.0.0.1"), "%s", found);

    const struct test_node ours =
        blockfetch_start("ours", sandbox_printf("%s --listen /ip4/0.0.0.0/tcp/4101", bootstrap));
    const char *pinned = run_ok("echo ours | %s put -", ours.cli);
    run_until_ok("%s routing findprovs %s | grep %s", holder.cli, pinned, id_of_node(&ours));
    cr_assert_str_eq(run_ok("%s --timeout 60s cat %s", holder.cli, pinned), "ours");

    // The peers that it remembers are all that a command without any option has to go by.
    run_ok("%s providers %s", ours.cli, cid);
    cr_assert_eq(status_figure(&ours, "public_dht_peers"), 4);
    cr_assert_eq(finish(ours.pid, SIGTERM).status, 0);
    run_ok("BLOCKFETCH_REPO=ours blockfetch get %s -o again && cmp again file", cid);
}

static const char *provide_in_a_pair(const struct test_node *kubo)
{
    const struct test_node other = start_public_kubo(3);
    introduce(kubo, &other);
    const char *cid = run_ok("echo dht | %s add -Q", kubo->cli);
    run_until_ok("%s routing provide %s", kubo->cli, cid);
    return cid;
}

struct site {
    const char *name, *target, *json; // it answers whatever starts with the target
};

static atomic_uint name_requests;

static void be_site(void *context, struct http_call *call)
{
    name_requests += strstr(call->target, "/k51") != NULL;
    const struct site *site = context;
    const bool matches = strstr(call->target, site->target) == call->target;
    http_reply(call, matches ? 200 : 404, "Content-Type: application/json\r\n",
               view_of_string(matches ? site->json : ""));
}

static void start_site(size_t number, struct site site)
{
    static struct site kept[COUNT_OF(sites)];
    const char *ip = sandbox_printf("11.0.1.%zu", number + 1);
    kept[number] = site;
    sites[number] = http_server_start(
        (struct http_server_options){ .script = be_site,
                                      .context = &kept[number],
                                      .ip = ip,
                                      .port = 443,
                                      .certificate_path = sandbox_printf("site%zu.pem", number),
                                      .name = site.name });
    dns_server_add(dns, site.name, DNS_RECORD_A, ip);
    run_ok("cat site%zu.pem >>root.pem", number);
}

Test(public_network, entry_points_that_fail_are_replaced_from_autoconf)
{
    enter_own_internet();
    start_indexer("");
    const struct test_node kubo = start_public_kubo(1);
    const char *by_dht = provide_in_a_pair(&kubo);
    const struct test_node holder =
        blockfetch_start("holder", "--network private --listen /ip4/11.2.0.1/tcp/4001");
    const char *by_router = run_ok("echo router | %s put -", holder.cli);
    start_site(
        0,
        (struct site){
            "conf.ipfs-mainnet.org", "/autoconf.json",
            sandbox_printf(
                "{\"SystemRegistry\":{\"AminoDHT\":{\"NativeConfig\":{\"Bootstrap\":[7,\"%s\"]}}},"
                "\"DelegatedEndpoints\":{\"https://new.test\":{\"Read\":[\"/routing/v1/"
                "providers\"]}}}",
                kubo.address) });
    start_site(1, (struct site){ "new.test", "/routing/v1/providers/",
                                 sandbox_printf("{\"Providers\":[%s]}",
                                                record_of(id_of_node(&holder), "bitswap",
                                                          "\"/ip4/11.2.0.1/tcp/4001\"")) });
    cr_assert_str_eq(run_ok("blockfetch --repo a --timeout 9s cat %s", by_router), "router");
    assert_contains(run_ok("blockfetch --repo b providers %s", by_dht), id_of_node(&kubo));
}

Test(public_network, a_router_leads_into_the_dht_when_no_bootstrap_peer_answers)
{
    enter_own_internet();
    start_indexer("");
    const struct test_node kubo = start_public_kubo(1);
    const char *cid = provide_in_a_pair(&kubo);
    start_site(0, (struct site){ "delegated-ipfs.dev", "/routing/v1/dht/closest/peers/",
                                 sandbox_printf("{\"Peers\":[%s]}",
                                                record_of(id_of_node(&kubo), "bitswap",
                                                          "\"/ip4/11.1.0.1/tcp/4001\"")) });
    cr_assert_str_eq(run_ok("blockfetch --timeout 9s cat %s", cid), "dht");
    const struct test_node daemon = blockfetch_start("daemon", "--mdns false");
    await_figure_at_least(&daemon, "public_dht_peers", 1);
}

Test(public_network, a_private_name_reaches_nobody_on_the_public_network)
{
    enter_own_internet();
    start_indexer("");
    start_site(0, (struct site){ "delegated-ipfs.dev", "/routing/v1/ipns/", "" });
    const struct test_node own = blockfetch_start("own", "--network private");
    const char *publish =
        sandbox_printf("--network private --bootstrap %s name publish " HELLO, own.address);
    const char *early = run_ok("blockfetch --repo daemon %s --key early --lifetime 20s", publish);
    run_ok("cp daemon/keys/*.json before");
    const struct test_node kubo = start_public_kubo(1);
    const struct test_node daemon =
        blockfetch_start("daemon", sandbox_printf("--mdns false --bootstrap %s", kubo.address));
    await_figure(&daemon, "public_dht_peers", 1);
    run_until_ok("if cmp -s before daemon/keys/*.json; then false; fi"); // it has been renewed
    const char *const names[] = { early, run_ok("%s %s --key late", daemon.cli, publish) };
    cr_assert_eq(finish(own.pid, SIGTERM).status, 0);
    run_failing(3, "nobody to give it to", "%s --network private name publish " HELLO " --key late",
                daemon.cli);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        run_failing(3, "no IPNS record found", "blockfetch --network private --peer %s resolve %s",
                    daemon.address, names[i]);
        run_failing(3, "no IPNS record found",
                    "blockfetch --network private --bootstrap %s --bootstrap %s resolve %s",
                    daemon.address, kubo.address, names[i]);
    }
    cr_assert_eq(name_requests, 0);

    const char *open = run_ok("%s name publish " HELLO, daemon.cli);
    cr_assert_gt(name_requests, 0);
    cr_assert_str_eq(run_ok("%s name resolve %s", kubo.cli, open), "/ipfs/" HELLO);
    cr_assert_str_eq(run_ok("blockfetch --peer %s resolve %s", daemon.address, open), HELLO);
}

Test(public_network, a_daemon_follows_the_systems_dns_server_as_it_changes)
{
    enter_own_internet();
    use_name_server("127.0.0.2");
    const struct test_node daemon = blockfetch_start("daemon", "");
    assert_contains(run_ok("%s status", daemon.cli), "no public address");
    run_failing(3, "no DNS server can be reached", "%s cat /ipns/site.test", daemon.cli);
    start_indexer("");
    dns_server_add(dns, "_dnslink.site.test", DNS_RECORD_TXT, "dnslink=/ipfs/bafkqaaa");
    use_name_server("127.0.0.1");
    run_until_ok("%s cat /ipns/site.test", daemon.cli);
    cr_assert_eq(finish(daemon.pid, SIGTERM).status, 0);
}

Test(public_network, a_daemon_that_starts_before_the_lan_is_found_on_it)
{
    enter_own_internet();
    network_namespace_allow_multicast(false);
    start("blockfetch --repo daemon daemon");
    const char *cid = run_ok("blockfetch --repo daemon status --wait >/dev/null && echo near | "
                             "blockfetch --repo daemon put -");
    network_namespace_allow_multicast(true);
    cr_assert_str_eq(run_until_ok("blockfetch cat %s", cid), "near");
}

Test(public_network, a_private_or_exclusive_request_reaches_no_standard_router_and_no_visitor)
{
    enter_own_internet();
    start_indexer("");
    const struct test_node daemon = blockfetch_start("daemon", "--mdns false");
    const struct test_node empty = blockfetch_start("empty", "--network private");
    const struct test_node visitor = blockfetch_start("visitor", "--network private");
    const char *cid = run_ok("echo secret | %s put --no-pin -", visitor.cli);
    run_ok("%s connect %s", visitor.cli, daemon.address);
    const char *const limits[] = { "--network private",
                                   sandbox_printf("--peer %s", empty.address) };
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        run_failing(3, "", "%s %s --timeout 1s cat %s", daemon.cli, limits[i], cid);
    run_failing(3, "", "blockfetch %s --timeout 1s cat %s", limits[1], cid);
    cr_assert_eq(http_server_connections(indexer), 0);
    run_failing(3, "or add --discover", "blockfetch %s cat /ipns/" STRANGER, limits[1]);

    cr_assert_str_eq(run_ok("%s cat %s", daemon.cli, cid), "secret");
    run_failing(3, "no provider found", "%s providers " HELLO, daemon.cli);
    cr_assert_gt(http_server_requests(indexer), 0);
}
