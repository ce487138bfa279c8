// Discovery through the real program: among daemons, and against scripted routers and DNS.
#include "runtime/base/memory.h"
#include "tests/exchange/routing/scripted_router.h"
#include "tests/exchange/routing/signed_name.h"
#include "tests/support/dns_server.h"
#include "tests/support/http_server.h"
#include "tests/support/network_namespace.h"
#include "tests/support/nodes.h"

#include <signal.h>

static struct dns_server *dns;

static void tear_down(void)
{
    routers_stop();
    if (dns != NULL)
        dns_server_stop(dns);
    sandbox_leave();
}

TestSuite(discovery, .init = sandbox_enter, .fini = tear_down, .timeout = 120);

static struct test_node start_member(const char *repo, const struct test_node *entry,
                                     const char *options)
{
    return blockfetch_start(repo, sandbox_printf("--bootstrap %s %s", entry->address, options));
}

Test(discovery, daemons_form_a_dht_and_announce_pinned_roots_alone)
{
    const struct test_node entry = blockfetch_start("entry", "");
    const char *early = run_ok("echo early | blockfetch --repo holder put -");
    const struct test_node holder = start_member("holder", &entry, "");
    await_figure(&entry, "provider_records", 1);
    const char *cached = run_ok("echo cached | %s put --no-pin -", holder.cli);
    const char *late = put_text(&holder, "late");
    await_figure(&entry, "provider_records", 2);

    const char *helper = sandbox_printf("blockfetch --bootstrap %s", entry.address);
    cr_assert_str_eq(run_ok("%s cat %s", helper, early), "early");
    assert_contains(run_ok("%s providers %s", helper, late), holder.address);
    assert_contains(run_ok("%s providers %s --json", helper, late), "\"lan-dht\"");
    run_failing(3, "no provider found", "%s providers %s", helper, cached);

    // A daemon that was told of nobody uses the peers that came to it.
    assert_contains(run_ok("%s providers %s", entry.cli, late), id_of_node(&holder));
    cr_assert_eq(finish(holder.pid, SIGTERM).status, 0);
    assert_contains(run_ok("%s providers %s", helper, late), id_of_node(&holder));
    cr_assert_eq(finish(entry.pid, SIGTERM).status, 0);
}

Test(discovery, a_lone_daemon_answers_for_its_own_pins)
{
    const struct test_node alone = blockfetch_start("alone", "");
    const char *cid = put_text(&alone, "solitary");
    cr_assert_str_eq(run_ok("blockfetch --bootstrap %s cat %s", alone.address, cid), "solitary");
}

Test(discovery, provide_all_announces_every_block_and_provide_off_none)
{
    const struct test_node entry = blockfetch_start("entry", "");
    const struct test_node quiet = start_member("quiet", &entry, "--provide off");
    const struct test_node loud = start_member("loud", &entry, "--provide all");
    const char *secret = put_text(&quiet, "secret");
    write_random_file("file", 4 * 1024, 1);
    run_ok("%s put --chunker size-1024 file", loud.cli);
    await_figure(&entry, "provider_records", 5);
    run_failing(3, "no provider found", "blockfetch --bootstrap %s providers %s", entry.address,
                secret);
}

Test(discovery, a_provider_is_sought_again_in_the_middle_of_a_dag)
{
    const struct test_node entry = blockfetch_start("entry", "");
    const struct test_node parts = start_member("parts", &entry, "");
    run_ok("mkdir tree && echo inner > tree/file && %s put tree/file", parts.cli);
    const char *root = run_ok("blockfetch --repo whole put tree");
    const struct test_node top = blockfetch_start("top", "");
    run_ok("blockfetch --repo whole block get %s | %s block put --codec dag-pb -", root, top.cli);
    const char *fetch = sandbox_printf("blockfetch --peer %s --bootstrap %s cat %s/file",
                                       top.address, entry.address, root);
    run_failing(3, "", "%s --timeout 1s", fetch);
    cr_assert_str_eq(run_ok("%s --discover", fetch), "inner");
}

Test(discovery, the_providers_of_a_stored_root_are_asked_for_the_rest)
{
    const struct test_node holder = blockfetch_start("holder", "");
    write_random_file("file", 4 * KIB, 1);
    const char *root = run_ok("%s put --chunker size-1024 file", holder.cli);
    const char *helper = sandbox_printf("blockfetch --timeout 20s --bootstrap %s", holder.address);
    run_ok("%s block get %s >root", helper, root);
    run_ok("%s cat %s | cmp - file", helper, root);
}

Test(discovery, a_pin_below_a_root_is_fetched_from_the_providers_of_that_root)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *root =
        run_ok("mkdir -p tree/a tree/b && echo 1 >tree/a/f && echo 2 >tree/b/f && %s put tree",
               holder.cli);
    const char *options = sandbox_printf("--timeout 20s --bootstrap %s", holder.address);
    run_ok("blockfetch --repo one %s pin add %s/a", options, root);
    run_ok("blockfetch --repo two %s pin add %s/a %s/b", options, root, root);
}

Test(discovery, a_peer_on_the_daemons_command_line_adds_to_those_of_its_file)
{
    const struct test_node entry = blockfetch_start("entry", "");
    const struct test_node other = blockfetch_start("other", "--provide off");
    run_ok("mkdir -m 700 daemon && echo 'bootstrap = %s' >daemon/blockfetch.conf", entry.address);
    const struct test_node daemon =
        blockfetch_start("daemon", sandbox_printf("--peer %s", other.address));
    await_figure(&daemon, "lan_dht_peers", 2);
}

Test(discovery, many_denied_blocks_do_not_flood_a_router)
{
    const struct test_node top = blockfetch_start("top", "");
    write_random_file("file", 170 * KIB, 1);
    const char *root = run_ok("blockfetch --repo whole put --chunker size-1024 file");
    run_ok("blockfetch --repo whole block get %s | %s block put --codec dag-pb -", root, top.cli);
    static struct route none[1];
    run_failing(3, "no provider found",
                "blockfetch --timeout 2s --peer %s --discover --router %s cat %s", top.address,
                start_router_at(NULL, none), root);
    cr_assert_lt(http_server_requests(routers[0]), 85);
}

Test(discovery, a_router_full_of_dead_providers_does_not_shut_out_a_slower_dht)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *cid = put_text(&holder, "alive"), *dead = dead_address(), *records = "";
    for (uint32_t i = 0; i < 100; i++) {
        const struct peer_id id = peer_id_of_key(view_of(&i, sizeof i));
        records = sandbox_printf("%s%s\n", records, router_record(peer_id_format(&id).text, dead));
    }
    static struct route routes[2];
    routes[0] = (struct route){ as_version_1(cid), NDJSON, view_of_string(records) };
    dns = dns_server_start();
    dns_server_add(dns, "_dnsaddr.entry.test", DNS_RECORD_TXT,
                   sandbox_printf("dnsaddr=%s", holder.address));
    dns_server_ignore(dns, 1);
    const char *found =
        run_ok("blockfetch --router %s --dns-server %s --bootstrap /dnsaddr/entry.test/p2p/%s "
               "providers %s",
               start_router_at(NULL, routes), dns_server_address(dns), id_of_node(&holder), cid);
    assert_contains(found, holder.address);
}

Test(discovery, a_stale_address_does_not_hide_a_later_one)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *cid = put_text(&holder, "moved"), *stale = dead_address();
    static struct route routes[2];
    routes[0] = (struct route){ as_version_1(cid), NDJSON,
                                view_of_string(sandbox_printf(
                                    "%s\n%s\n", router_record(id_of_node(&holder), stale),
                                    router_record(id_of_node(&holder), quoted(holder.address)))) };
    const char *helper = sandbox_printf("blockfetch --router %s", start_router_at(NULL, routes));
    cr_assert_str_eq(run_ok("%s providers %s --json | wc -l", helper, cid), "1");
    cr_assert_str_eq(run_ok("%s cat %s", helper, cid), "moved");
}

static void be_overloaded(void *headers_or_null, struct http_call *call)
{
    http_reply(call, 503, headers_or_null != NULL ? headers_or_null : "", view_of_string(""));
}

Test(discovery, a_router_that_fails_is_not_taken_for_no_network)
{
    routers[router_count++] =
        http_server_start((struct http_server_options){ .script = be_overloaded });
    const struct outcome outcome =
        run_failing(3, "HTTP status 503", "blockfetch --timeout 2s --router %s cat " MISSING,
                    http_server_url(routers[0]));
    assert_contains(outcome.err, "was not found within 2s; no provider found");
}

Test(discovery, a_router_that_asks_for_a_backoff_gets_it_from_every_command)
{
    static char headers[] = "Retry-After: 600\r\n";
    routers[router_count++] = http_server_start(
        (struct http_server_options){ .script = be_overloaded, .context = headers });
    const struct test_node daemon =
        blockfetch_start("daemon", sandbox_printf("--router %s", http_server_url(routers[0])));
    run_failing(3, "HTTP status 503", "%s providers " MISSING, daemon.cli);
    run_failing(3, "HTTP status 503", "%s providers " MISSING, daemon.cli);
    run_failing(3, "HTTP status 503", "%s cat /ipns/" STRANGER, daemon.cli);
    cr_assert_eq(http_server_requests(routers[0]), 1);
}

Test(discovery, routers_answer_in_json_or_ndjson_and_locate_providers_without_addresses)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *listed = put_text(&holder, "listed"), *streamed = put_text(&holder, "streamed");
    const char *bare = put_text(&holder, "bare");
    const char *record = router_record(id_of_node(&holder), quoted(holder.address));
    const char *unknown = "{\"Schema\":\"new\",\"Size\":18446744073709551615,\"Tag\":\"\\u0000\"}";
    static struct route routes[8];
    routes[0] = (struct route){ as_version_1(listed), JSON,
                                view_of_string(sandbox_printf("{\"Providers\":[null,%s,%s]}",
                                                              unknown, record)) };
    routes[1] = (struct route){ as_version_1(streamed), NDJSON,
                                view_of_string(sandbox_printf("\nnonsense\n%s", record)) };
    routes[2] = (struct route){ as_version_1(bare), NDJSON,
                                view_of_string(router_record(id_of_node(&holder), "")) };
    routes[3] = (struct route){ sandbox_printf("/routing/v1/peers/%s", id_of_node(&holder)), JSON,
                                view_of_string(sandbox_printf("{\"Peers\":[%s]}", record)) };
    routes[4] = (struct route){ "/ipfs/" MISSING, "", view_of_string("hello") };
    const char *url = start_router_at(NULL, routes);
    cr_assert_str_eq(run_ok("blockfetch --repo a --router %s cat %s", url, listed), "listed");
    cr_assert_str_eq(run_ok("blockfetch --repo b --router %s/ cat %s", url, streamed), "streamed");
    cr_assert_str_eq(run_ok("blockfetch --repo c --router %s cat %s", url, bare), "bare");

    static struct route to_gateway[2];
    const char *gateway =
        sandbox_printf("\"/ip4/127.0.0.1/tcp/%u/http\"", http_server_port(*routers));
    to_gateway[0] =
        (struct route){ MISSING, NDJSON, view_of_string(router_record(STRANGER, gateway)) };
    const char *helper =
        sandbox_printf("blockfetch --router %s", start_router_at(NULL, to_gateway));
    assert_contains(run_ok("%s providers " MISSING, helper), url);
    cr_assert_str_eq(run_ok("%s cat " MISSING, helper), "hello");
}

static void assert_stage(const char *message, const char *record)
{
    static struct route routes[COUNT_OF(routers)][2];
    if (record != NULL)
        routes[router_count][0] = (struct route){ MISSING, NDJSON, view_of_string(record) };
    run_failing(3, message, "blockfetch --timeout 1500ms --router %s cat " MISSING,
                start_router_at(NULL, routes[router_count]));
}

Test(discovery, a_failure_names_its_stage)
{
    const struct test_node empty = blockfetch_start("empty", "");
    const struct test_node gone = blockfetch_start("gone", "");
    finish(gone.pid, SIGTERM);
    run_failing(3, "no network: no DHT peer or router answered",
                "blockfetch --timeout 1s --bootstrap %s cat " MISSING, gone.address);
    run_failing(3, "no network: there is no DHT peer or router", "blockfetch providers " MISSING);
    assert_stage("no provider found", NULL);
    assert_stage("only on transports that blockfetch lacks: quic-v1, webrtc-direct",
                 router_record(STRANGER, "\"/ip4/127.0.0.1/udp/1/quic-v1\","
                                         "\"/ip4/127.0.0.1/udp/1/webrtc-direct\""));
    assert_stage("with no known address", router_record(STRANGER, ""));
    assert_stage("refused", router_record(id_of_node(&gone), quoted(gone.address)));
    assert_stage("not have", router_record(id_of_node(&empty), quoted(empty.address)));
}

Test(discovery, a_router_at_a_public_address_cannot_send_us_to_a_local_one)
{
    network_namespace_enter();
    network_namespace_add_address("11.0.0.1");
    static struct route none[1], routes[2][2];
    start_router_at(NULL, none);
    const unsigned port = http_server_port(routers[0]);
    dns = dns_server_start();
    dns_server_add(dns, "inside.test", DNS_RECORD_A, "127.0.0.1");
    const char *fetch =
        sandbox_printf("blockfetch --timeout 1500ms --dns-server %s cat " MISSING " --router",
                       dns_server_address(dns));
    static const char *const cases[][2] = { { "/ip4/127.0.0.1", "only at local addresses" },
                                            { "/dns4/inside.test", "public address" } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *tcp = sandbox_printf("%s/tcp/%u", cases[i][0], port);
        const char *record =
            router_record(STRANGER, sandbox_printf("\"%s\",\"%s/http\"", tcp, tcp));
        routes[i][0] = (struct route){ MISSING, NDJSON, view_of_string(record) };
        run_failing(3, cases[i][1], "%s %s", fetch, start_router_at("11.0.0.1", routes[i]));
    }
    cr_assert_eq(http_server_connections(routers[0]), 0);
}

static const char *router_with_name(const struct identity *owner, const char *value,
                                    uint64_t sequence, const char *expiry)
{
    static struct buffer records[COUNT_OF(routers)];
    static struct route routes[COUNT_OF(routers)][2];
    sign_name(owner, value, sequence, expiry, &records[router_count]);
    routes[router_count][0] =
        (struct route){ "/routing/v1/ipns/k51", IPNS, buffer_view(&records[router_count]) };
    return sandbox_printf("--router %s", start_router_at(NULL, routes[router_count]));
}

Test(discovery, the_newest_valid_ipns_record_wins)
{
    const char *future = "2999-01-01T00:00:00Z";
    struct identity owner, forger;
    identity_generate(&owner);
    identity_generate(&forger);
    const char *cid = run_ok("echo current | blockfetch put -");
    const char *old = router_with_name(&owner, "/ipfs/bafkqaaa", 1, future);
    const char *current = router_with_name(&owner, sandbox_printf("/ipfs/%s", cid), 2, future);
    const char *expired = router_with_name(&owner, "/ipfs/bafkqaaa", 3, "2001-01-01T00:00:00Z");
    const char *forged = router_with_name(&forger, "/ipfs/bafkqaaa", 4, future);
    const char *cat = sandbox_printf("blockfetch cat /ipns/%s", peer_id_format(&owner.id).text);
    cr_assert_str_eq(run_ok("%s %s %s %s %s", cat, old, current, expired, forged), "current");
    cr_assert_str_eq(run_ok("%s %s %s", cat, current, old), "current");
    run_failing(4, "expired at 2001", "%s %s", cat, expired);
    run_failing(4, "signature", "%s %s", cat, forged);
    static struct route none[1];
    run_failing(3, "no IPNS record found", "%s --router %s", cat, start_router_at(NULL, none));
}

Test(discovery, a_name_goes_to_the_named_sources_alone)
{
    struct identity owner;
    identity_generate(&owner);
    static struct buffer record;
    sign_name(&owner, "/ipfs/" MISSING, 1, "2999-01-01T00:00:00Z", &record);
    static struct route none[1], routes[3];
    routes[0] = (struct route){ "?format=ipns-record", IPNS, buffer_view(&record) };
    routes[1] = (struct route){ "/ipfs/" MISSING, "", view_of_string("hello") };
    const char *router = start_router_at(NULL, none), *gateway = start_router_at(NULL, routes);
    run_ok("mkdir -m 700 daemon && echo 'router = %s' >daemon/blockfetch.conf", router);
    const struct test_node daemon = blockfetch_start("daemon", "");
    const char *cat = sandbox_printf("%s cat /ipns/%s", daemon.cli, peer_id_format(&owner.id).text);
    cr_assert_str_eq(run_ok("%s --gateway %s", cat, gateway), "hello");
    run_failing(3, "or add --discover", "%s --peer %s", cat, daemon.address);
    cr_assert_eq(http_server_requests(routers[0]), 0);
    run_failing(3, "no IPNS record found", "%s --peer %s --discover", cat, daemon.address);
    cr_assert_eq(http_server_requests(routers[0]), 1);
}

Test(discovery, dnslink_and_dnsaddr_are_followed)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *root = run_ok("mkdir -p site/a && echo page > site/a/b && %s put site", holder.cli);
    dns = dns_server_start();
    const char *records[][2] = {
        { "_dnsaddr.entry.test", sandbox_printf("dnsaddr=%s", holder.address) },
        { "_dnslink.site.test", "v=spf1 -all" },
        { "_dnslink.site.test", sandbox_printf("dnslink=/ipfs/%s/", root) },
        { "_dnslink.alias.test", "dnslink=/ipns/site.test/a" },
        { "_dnslink.loop.test", "dnslink=/ipns/loop.test" },
        { "_dnslink.torn.test", "dnslink=/ipns/site.test" },
        { "_dnslink.torn.test", "dnslink=/ipns/alias.test" },
    };
    for (size_t i = 0; i < COUNT_OF(records); i++)
        dns_server_add(dns, records[i][0], DNS_RECORD_TXT, records[i][1]);
    const char *helper =
        sandbox_printf("blockfetch --dns-server %s --bootstrap /dnsaddr/entry.test/p2p/%s",
                       dns_server_address(dns), id_of_node(&holder));
    cr_assert_str_eq(run_ok("%s cat ipns://alias.test/b", helper), "page");
    assert_contains(run_ok("%s providers /ipns/site.test", helper), holder.address);
    run_failing(3, "no DNSLink record", "%s cat /ipns/nothing.test", helper);
    run_failing(4, "more than 32 names", "%s cat /ipns/loop.test", helper);
    run_failing(4, "several DNSLink records", "%s cat /ipns/torn.test", helper);
}

Test(discovery, a_chain_has_32_names)
{
    dns = dns_server_start();
    for (unsigned i = 1; i <= 33; i++)
        dns_server_add(dns, sandbox_printf("_dnslink.n%u.test", i), DNS_RECORD_TXT,
                       i == 1 ? "dnslink=/ipfs/bafkqaaa"
                              : sandbox_printf("dnslink=/ipns/n%u.test", i - 1));
    const char *resolve =
        sandbox_printf("blockfetch --dns-server %s resolve", dns_server_address(dns));
    cr_assert_str_eq(run_ok("%s /ipns/n32.test", resolve), "bafkqaaa");
    run_failing(4, "more than 32 names", "%s /ipns/n33.test", resolve);
}

Test(discovery, the_private_network_with_nothing_named_sends_no_packet)
{
    network_namespace_enter();
    // These also count what could not be sent for want of a route.
    const char *counters = "cat /proc/net/dev; grep -E '^(Ip|Tcp|Udp):' /proc/net/snmp";
    const char *before = run_ok("%s", counters);
    run_failing(3, "", "blockfetch --timeout 1s cat " MISSING);
    const struct test_node daemon = blockfetch_start("daemon", "");
    put_text(&daemon, "pinned");
    run_failing(3, "", "%s --timeout 1s cat " MISSING, daemon.cli);
    run_failing(3, "no network", "%s providers " MISSING, daemon.cli);
    run_failing(3, "no network", "%s cat /ipns/" STRANGER, daemon.cli);
    cr_assert_str_eq(run_ok("%s", counters), before);

    run_ok("blockfetch connect %s", daemon.address);
    cr_assert_str_neq(run_ok("%s", counters), before);
}
