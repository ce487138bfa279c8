// Discovery through the real program when a router fails or lists addresses that are of no use.
#include "runtime/base/memory.h"
#include "tests/exchange/routing/scripted_router.h"
#include "tests/exchange/routing/signed_name.h"
#include "tests/support/dns_server.h"
#include "tests/support/network_namespace.h"

#include <unistd.h>

static void tear_down(void)
{
    routers_stop();
    sandbox_leave();
}

TestSuite(discovery_recovery, .init = sandbox_enter, .fini = tear_down, .timeout = 120);

static void never_answer(void *context, struct http_call *call)
{
    (void)context, (void)call;
}

static void always_fail(void *context, struct http_call *call)
{
    (void)context;
    http_reply(call, 502, "", view_of_string(""));
}

static void fail_at_first(void *routes, struct http_call *call)
{
    (call->number == 1 ? always_fail : follow_routes)(routes, call);
}

static void know_nothing_at_first(void *routes, struct http_call *call)
{
    static struct route none[1];
    follow_routes(call->number == 1 ? none : routes, call);
}

Test(discovery_recovery, a_router_is_asked_again_while_another_keeps_the_search_open)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *cid = put_text(&holder, "found"), *silent = start_scripted(never_answer, NULL);
    static struct route routes[2];
    routes[0] = (struct route){ "/providers/", NDJSON,
                                view_of_string(
                                    router_record(id_of_node(&holder), quoted(holder.address))) };
    http_script *const scripts[] = { fail_at_first, know_nothing_at_first };
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        cr_assert_str_eq(
            run_ok("blockfetch --repo r%zu --timeout 9s --router %s --router %s cat %s", i, silent,
                   start_scripted(scripts[i], routes), cid),
            "found");
}

Test(discovery_recovery, every_router_that_failed_is_named_whatever_the_others_said)
{
    static struct route routes[2];
    routes[0] = (struct route){ "/providers/", NDJSON,
                                view_of_string(router_record(
                                    STRANGER, "\"/ip4/127.0.0.1/udp/1/webrtc-direct\"")) };
    const char *good = start_router_at(NULL, routes), *failing = start_scripted(always_fail, NULL);
    const char *silent = start_scripted(never_answer, NULL);
    static const char *const refs[] = { MISSING, "/ipns/" STRANGER };
    for (size_t i = 0; i < COUNT_OF(refs); i++) {
        const struct outcome outcome =
            run_failing(3, sandbox_printf("a router failed: %s: HTTP status 502", failing),
                        "blockfetch --timeout 2s --router %s --router %s --router %s cat %s", good,
                        failing, silent, refs[i]);
        assert_contains(outcome.err, sandbox_printf("%s: did not answer in time", silent));
        cr_assert_null(strstr(outcome.err, sandbox_printf("%s:", good)), "%s", outcome.err);
    }
}

// It lists those providers, and has the holder's true address under /peers.
static const char *start_outdated_router(const struct test_node *holder, const char *records)
{
    static struct route routes[COUNT_OF(routers)][3];
    struct route *own = routes[router_count];
    own[0] = (struct route){ "/providers/", NDJSON, view_of_string(records) };
    own[1] = (struct route){ sandbox_printf("/peers/%s", id_of_node(holder)), NDJSON,
                             view_of_string(
                                 router_record(id_of_node(holder), quoted(holder->address))) };
    return start_router_at(NULL, own);
}

Test(discovery_recovery, a_provider_whose_addresses_are_useless_or_dead_is_looked_up)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const char *cid = put_text(&holder, "moved"), *id = id_of_node(&holder), *dead = dead_address();
    start_scripted(never_answer, NULL);
    const char *useless = router_record(id, "\"/ip4/127.0.0.1/udp/1/webrtc-direct\"");
    const char *const listings[] = {
        useless,
        router_record(id, dead),
        router_record(id, sandbox_printf("\"/ip4/127.0.0.1/tcp/%u\"", http_server_port(*routers))),
        sandbox_printf("%s\n%s\n", router_record(STRANGER, dead), useless),
    };
    for (size_t i = 0; i < COUNT_OF(listings); i++)
        cr_assert_str_eq(run_ok("blockfetch --repo r%zu --timeout 9s --router %s cat %s", i,
                                start_outdated_router(&holder, listings[i]), cid),
                         "moved");
    assert_contains(run_ok("blockfetch --router %s providers %s", http_server_url(routers[1]), cid),
                    holder.address);
}

Test(discovery_recovery, a_provider_that_moved_is_found_through_the_dht)
{
    const struct test_node entry = blockfetch_start("entry", "");
    struct test_node holder = kubo_init("KUBO", "holder"); // as a client, it is met by no walk
    run_ok("%s config Routing.Type dhtclient && %s config --json Provide.Enabled false", holder.cli,
           holder.cli);
    const char *cid = run_ok("echo moved | %s add -Q", holder.cli);
    kubo_start(&holder);
    run_ok("%s swarm connect %s", holder.cli, entry.address);
    static struct route routes[2];
    routes[0] =
        (struct route){ "/providers/", NDJSON,
                        view_of_string(router_record(id_of_node(&holder), dead_address())) };
    cr_assert_str_eq(run_ok("blockfetch --timeout 9s --router %s --bootstrap %s cat %s",
                            start_router_at(NULL, routes), entry.address, cid),
                     "moved");
}

Test(discovery_recovery, a_providers_other_http_addresses_are_tried)
{
    static struct route blocks[2], routes[2];
    blocks[0] = (struct route){ "/ipfs/" MISSING, "", view_of_string("hello") };
    start_scripted(always_fail, NULL);
    start_router_at(NULL, blocks);
    const char *addresses =
        sandbox_printf("\"/ip4/127.0.0.1/tcp/%u/http\",\"/ip4/127.0.0.1/tcp/%u/http\"",
                       http_server_port(routers[0]), http_server_port(routers[1]));
    routes[0] =
        (struct route){ "/providers/", NDJSON, view_of_string(router_record(STRANGER, addresses)) };
    cr_assert_str_eq(
        run_ok("blockfetch --timeout 9s --router %s cat " MISSING, start_router_at(NULL, routes)),
        "hello");
}

Test(discovery_recovery, an_ens_name_that_dns_lacks_is_explained)
{
    struct dns_server *dns = dns_server_start();
    dns_server_add(dns, "_dnslink.served.eth", DNS_RECORD_TXT, "dnslink=/ipfs/bafkqaaa");
    const char *resolve =
        sandbox_printf("blockfetch --dns-server %s resolve", dns_server_address(dns));
    cr_assert_str_eq(run_ok("%s /ipns/served.eth", resolve), "bafkqaaa");
    run_failing(3, "ENS", "%s /ipns/someone.eth", resolve);
    run_failing(3, "ENS", "%s /ipns/Someone.ETH./a", resolve);
    dns_server_stop(dns);
}

Test(discovery_recovery, a_daemons_http_gateway_asks_its_gateways_for_names)
{
    struct identity owner;
    identity_generate(&owner);
    static struct buffer record;
    sign_name(&owner, "/ipfs/" MISSING, 1, "2999-01-01T00:00:00Z", &record);
    static struct route routes[3];
    routes[0] = (struct route){ "?format=ipns-record", IPNS, buffer_view(&record) };
    routes[1] = (struct route){ "/ipfs/" MISSING, "", view_of_string("hello") };
    const struct test_node daemon = blockfetch_start(
        "daemon", sandbox_printf("--http 127.0.0.1:0 --gateway %s", start_router_at(NULL, routes)));
    const char *url =
        sandbox_printf("%s/ipns/%s", daemon_gateway(&daemon), peer_id_format(&owner.id).text);
    cr_assert_str_eq(run_ok("curl -fsSL --noproxy '*' %s", url), "hello");
    run_ok("curl -fsSL --noproxy '*' '%s?format=ipns-record' >record", url);
}

Test(discovery_recovery, a_router_is_asked_again_after_an_outage)
{
    network_namespace_enter();
    network_namespace_add_address("10.9.0.1");
    const struct test_node holder = blockfetch_start("holder", "");
    const char *cid = put_text(&holder, "back");
    static struct route routes[2];
    const char *router = start_router_at("10.9.0.1", routes);
    const pid_t cat = start("env no_proxy='*' blockfetch --router %s cat %s", router, cid);
    while (http_server_requests(*routers) < 2) // so the first has been answered
        usleep(10000);
    run_ok("ip addr flush to 10.9.0.1");
    routes[0] = (struct route){ "/providers/", NDJSON,
                                view_of_string(
                                    router_record(id_of_node(&holder), quoted(holder.address))) };
    // The kernel counts the connections that had no route.
    run_until_ok("awk '/^Ip: [0-9]/ { exit $13 < 2 }' /proc/net/snmp");
    network_namespace_add_address("10.9.0.1");
    const struct outcome outcome = finish(cat, 0);
    cr_assert_str_eq(outcome.out, "back", "%s", outcome.err);
}

// As Clash and mihomo answer: every name has an address in 198.18/15.
Test(discovery_recovery, a_router_and_a_gateway_are_reached_by_their_fake_ips)
{
    network_namespace_enter();
    network_namespace_add_address("198.18.0.5");
    struct dns_server *names = dns_server_start();
    dns_server_add(names, "far.example.org", DNS_RECORD_A, "198.18.0.5");
    const struct test_node holder = blockfetch_start("holder", "");
    const char *cid = run_ok("printf hello | %s block put -", holder.cli);
    static struct route blocks[2], routes[3];
    blocks[0] = (struct route){ cid, "Content-Type: application/vnd.ipld.raw\r\n",
                                view_of_string("hello") };
    start_router_at("198.18.0.5", blocks);
    start_router_at("198.18.0.5", routes);
    const char *cat = sandbox_printf(
        "no_proxy='*' blockfetch --dns-server %s --router http://far.example.org:%u cat %s",
        dns_server_address(names), http_server_port(routers[1]), cid);
    const char *const listed[] = {
        holder.address,
        sandbox_printf("/ip4/198.18.0.5/tcp/%u/http", http_server_port(routers[0])),
        sandbox_printf("/dns4/far.example.org/tcp/%u/http", http_server_port(routers[0])),
    };
    for (size_t i = 0; i < COUNT_OF(listed); i++) {
        routes[0] =
            (struct route){ "/providers/", NDJSON,
                            view_of_string(router_record(id_of_node(&holder), quoted(listed[i]))) };
        if (i + 1 < COUNT_OF(listed)) // a far router may not point at this machine
            run_failing(3, "", "%s --timeout 1s", cat);
        else
            cr_assert_str_eq(run_ok("%s", cat), "hello");
    }
    dns_server_stop(names);
}
