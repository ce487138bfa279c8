// What happens past each bound on the sources that routers, visitors and neighbours bring a daemon.
#include "exchange/retrieval.h"
#include "exchange/routing/delegated/router_backoff.h"
#include "exchange/routing/dht/dht_message.h"
#include "exchange/routing/mdns/mdns.h"
#include "exchange/routing/mdns/mdns_packet.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/dns_server.h"
#include "tests/support/http_server.h"
#include "tests/support/network_namespace.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

#define NDJSON "Content-Type: application/x-ndjson\r\n"

static struct exchange *exchange;
static struct fetch_scope scope = { .timeout_ms = 3600000 };
static struct http_server *router;

// What the router answers. Each answer names other providers.
static struct {
    unsigned status; // 0 for no answer
    const char *headers, *addresses;
    uint32_t providers;
    size_t least_bytes;
    atomic_uint searches; // requests for providers
} script = { .status = 200, .headers = NDJSON };

static struct {
    size_t providers, addresses;
    const char *report; // once it has ended
} search;

static struct peer_id invented_id(uint32_t number)
{
    const uint32_t key[16] = { number };
    return peer_id_of_key(view_of(key, sizeof key));
}

static void follow_script(void *context, struct http_call *call)
{
    (void)context;
    script.searches += strstr(call->target, "/providers/") != NULL;
    struct buffer body = { 0 };
    for (uint32_t i = 0; i < script.providers; i++) {
        const struct peer_id id = invented_id(call->number * script.providers + i);
        buffer_printf(&body, "{\"Schema\":\"peer\",\"ID\":\"%s\",\"Addrs\":[%s]}\n",
                      peer_id_format(&id).text, script.addresses);
    }
    while (body.length < script.least_bytes)
        buffer_append_byte(&body, ' ');
    if (script.status != 0)
        http_reply(call, script.status, script.headers, buffer_view(&body));
    buffer_fini(&body);
}

static void set_up(void)
{
    hosts_enter();
    setenv("no_proxy", "*", true);
    router = http_server_start((struct http_server_options){ .script = follow_script });
    string_list_add(&scope.routing.routers, view_of_string(http_server_url(router)));
    struct identity identity;
    identity_generate(&identity);
    struct exchange_options options = { .identity = &identity,
                                        .security = SECURITY_NOISE,
                                        .provide = PROVIDE_OFF,
                                        .daemon_scope = &scope };
    string_list_add(&options.listen, view_of_string("/ip4/127.0.0.1/tcp/0"));
    struct error error;
    exchange = exchange_new(test_runtime, &options, &error);
    cr_assert_not_null(exchange, "%s", error.message);
    string_list_fini(&options.listen);
}

static void tear_down(void)
{
    exchange_close(exchange);
    fetch_scope_fini(&scope);
    http_server_stop(router);
    hosts_leave();
}

TestSuite(discovery_bounds, .init = set_up, .fini = tear_down, .timeout = 60);

static struct cid missing_cid(uint32_t number)
{
    return cid_of_sha2_256(1, CODEC_RAW, view_of(&number, sizeof number));
}

static void on_found(void *context, const struct provider *provider)
{
    (void)context;
    search.providers++;
    search.addresses += provider->address_count;
}

static void on_ended(void *context, const char *report, bool has_no_network)
{
    (void)context, (void)has_no_network;
    search.report = sandbox_printf("%s", report);
}

static void start_search(void)
{
    static const struct provider_events events = { on_found, on_ended };
    const struct cid cid = missing_cid(0);
    memset(&search, 0, sizeof search);
    routing_find_providers(exchange->routing, &scope.routing, &cid, scope.timeout_ms, &events,
                           NULL);
}

static void assert_search_reports(const char *part)
{
    start_search();
    AWAIT(search.report != NULL);
    assert_contains(search.report, part);
}

// `count` of them, quoted, on ports from 1 up. They are listed, and never dialled.
static const char *addresses_like(const char *transport, const char *suffix, unsigned count)
{
    const char *list = "";
    for (unsigned port = 1; port <= count; port++)
        list = sandbox_printf("%s%s\"/ip4/127.0.0.1/%s/%u%s\"", list, port > 1 ? "," : "",
                              transport, port, suffix);
    return list;
}

Test(discovery_bounds, a_search_hears_of_1024_providers_and_uses_48_of_a_routers)
{
    script.providers = 1100;
    script.addresses = addresses_like("udp", "/quic-v1", 1);
    assert_search_reports("found 1024 providers, but only on transports");
    script.addresses = addresses_like("tcp", "", 1);
    assert_search_reports("found 48 providers");
    cr_assert_eq(search.providers, 48);
}

Test(discovery_bounds, of_a_providers_addresses_128_are_read_and_16_used)
{
    script.providers = 1;
    script.addresses = addresses_like("tcp", "", 20);
    assert_search_reports("found 1 provider");
    cr_assert_eq(search.addresses, 16);
    script.addresses =
        sandbox_printf("%s,%s", addresses_like("udp", "/quic-v1", 127), script.addresses);
    assert_search_reports("found 1 provider");
    cr_assert_eq(search.addresses, 1);
}

Test(discovery_bounds, a_router_has_30_seconds_and_a_mebibyte)
{
    script.least_bytes = MIB;
    assert_search_reports("1 from routers");
    script.least_bytes = MIB + 1;
    assert_search_reports("a router failed");

    script.status = 0;
    start_search();
    AWAIT(http_server_requests(router) == 3);
    hosts_pass_time(20000);
    cr_assert_null(search.report);
    hosts_pass_time(10000);
    AWAIT(search.report != NULL);
    assert_contains(search.report, "timed out after 30s");
}

Test(discovery_bounds, a_router_is_left_alone_for_as_long_as_it_asks_but_an_hour_at_most)
{
    static const struct {
        unsigned status;
        const char *headers;
        uint64_t backoff_s;
    } cases[] = { { 429, "Retry-After: 100\r\n", 100 },
                  { 503, "Retry-After: 86400\r\n", 3600 },
                  { 504, "Retry-After: 100\r\n", 0 },
                  { 429, "", 0 } };
    for (unsigned i = 0; i < COUNT_OF(cases); i++) {
        script.status = cases[i].status;
        script.headers = cases[i].headers;
        const char *refusal = sandbox_printf("HTTP status %u", script.status);
        assert_search_reports(refusal);
        if (cases[i].backoff_s > 0) {
            hosts_skip_time((cases[i].backoff_s - 30) * 1000);
            assert_search_reports(refusal);
            hosts_skip_time(30000);
        }
        cr_assert_eq(http_server_requests(router), i + 1);
    }
}

Test(discovery_bounds, the_oldest_of_too_many_backoffs_is_forgotten)
{
    struct router_backoff backoff = { 0 };
    for (unsigned i = 0; i <= 256; i++)
        router_backoff_add(&backoff, sandbox_printf("http://%u.test", i), NULL, 2,
                           &(struct error){ 0 });
    cr_assert_null(router_backoff_find(&backoff, "http://0.test", NULL, 1));
    cr_assert_not_null(router_backoff_find(&backoff, "http://1.test/", NULL, 1));
    const struct proxies other = { .http.url = (char[]){ "http://proxy.test" } };
    cr_assert_null(router_backoff_find(&backoff, "http://1.test/", &other, 1));
    router_backoff_fini(&backoff);
}

// No block ever arrives or fails.
static struct retrieval *open_retrieval(void)
{
    static const struct fetch_events events = { 0 };
    const struct cid root = missing_cid(0);
    return retrieval_open(exchange, &scope, &root, &events, NULL);
}

static void want_missing(struct fetch *fetch, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const struct cid cid = missing_cid(i);
        fetch_want(fetch, &cid, 0, false);
    }
}

Test(discovery_bounds, a_fetch_runs_four_searches_at_once)
{
    script.status = 0;
    struct retrieval *retrieval = open_retrieval();
    want_missing(retrieval_fetch(retrieval), 20);
    AWAIT(http_server_requests(router) >= 4);
    hosts_pass_time(5000);
    cr_assert_eq(http_server_requests(router), 4);
    retrieval_close(retrieval);
}

Test(discovery_bounds, a_fetch_starts_eight_searches_a_second)
{
    struct retrieval *retrieval = open_retrieval();
    const uint64_t start_ms = runtime_now_ms(test_runtime);
    want_missing(retrieval_fetch(retrieval), 100);
    for (; http_server_requests(router) <= 40; hosts_skip_time(10))
        hosts_turn();
    // The first four start at once, and the root's may be repeated each second beside them.
    cr_assert_geq(runtime_now_ms(test_runtime) - start_ms, 4000);
    retrieval_close(retrieval);
}

Test(discovery_bounds, a_gateway_has_32_requests_open)
{
    hosts_stop_clock();
    script.status = 0;
    scope.exclusive = true;
    string_list_add(&scope.gateways, view_of_string(http_server_url(router)));
    struct retrieval *retrieval = open_retrieval();
    for (uint32_t i = 0; i < 100; i++) {
        const struct cid cid = missing_cid(i);
        fetch_want(retrieval_fetch(retrieval), &cid, 100, false);
    }
    AWAIT(http_server_requests(router) >= 32);
    for (unsigned turn = 0; turn < 100; turn++)
        hosts_turn();
    cr_assert_eq(http_server_requests(router), 32);
    retrieval_close(retrieval);
}

static void on_texts(void *ended, const struct dns_answer *answer)
{
    *(const char **)ended =
        sandbox_printf("%s", answer->error != NULL ? answer->error->message : "");
}

Test(discovery_bounds, a_dns_server_has_ten_seconds)
{
    hosts_stop_clock();
    struct dns_server *server = dns_server_start();
    dns_server_ignore(server, 100);
    struct dns *dns = dns_new(test_runtime, dns_server_address(server));
    const char *outcome = NULL;
    dns_find_texts(dns, "a.test", on_texts, (void *)&outcome);
    hosts_skip_time(9999);
    cr_assert_null(outcome);
    hosts_skip_time(1);
    cr_assert_not_null(outcome);
    assert_contains(outcome, "did not answer");
    dns_close(dns);
    dns_server_stop(server);
}

Test(discovery_bounds, a_search_uses_48_providers_of_the_dhts)
{
    struct test_host *peer = test_host_new((struct host_options){ 0 });
    peer->handler.protocol = "/ipfs/lan/kad/1.0.0";
    string_list_add(
        &scope.routing.bootstrap,
        view_of_string(sandbox_printf("%s/p2p/%s", multiaddr_format(&peer->address).text,
                                      peer_id_format(&peer->id).text)));
    start_search();
    struct buffer records[60] = { 0 }, encoded = { 0 };
    struct dht_message reply = { .type = DHT_GET_PROVIDERS, .provider_count = COUNT_OF(records) };
    for (uint32_t i = 0; i < COUNT_OF(records); i++) {
        peer_record_encode(
            &(struct peer_record){ invented_id(i), { multiaddr_bytes(&peer->address) }, 1 },
            &records[i]);
        reply.providers[i] = buffer_view(&records[i]);
    }
    dht_message_encode(&reply, &encoded);
    stream_write(test_accepted(peer, 0)->stream, buffer_view(&encoded));
    AWAIT(search.report != NULL);
    cr_assert_eq(search.providers, 48, "%s", search.report);
    for (size_t i = 0; i < COUNT_OF(records); i++)
        buffer_fini(&records[i]);
    buffer_fini(&encoded);
}

Test(discovery_bounds, a_fetch_uses_512_providers)
{
    const struct multiaddr refusing = mute_port(false);
    script.providers = 48;
    script.addresses = sandbox_printf("\"%s\"", multiaddr_format(&refusing).text);
    struct retrieval *retrieval = open_retrieval();
    struct fetch *fetch = retrieval_fetch(retrieval);
    want_missing(fetch, 4);
    // Once the 20th search has begun, 16 have ended.
    for (; script.searches < 20; hosts_skip_time(100))
        hosts_turn();
    cr_assert_eq(fetch_source_count(fetch), 512);
    retrieval_close(retrieval);
}

static void visit(void)
{
    struct test_host *visitor = test_host_new((struct host_options){ .security = SECURITY_NOISE });
    visitor->handler.protocol = "/ipfs/bitswap/1.2.0";
    struct multiaddr address;
    host_addresses(exchange->host, &address, 1);
    cr_assert_str_empty(test_dial(visitor, host_id(exchange->host), multiaddr_format(&address).text,
                                  REACH_ANYWHERE));
    AWAIT(host_peer(exchange->host, &visitor->id) != NULL &&
          host_peer(exchange->host, &visitor->id)->identified);
}

Test(discovery_bounds, a_fetch_uses_64_visitors_whether_they_came_before_it_or_after)
{
    struct retrieval *early = open_retrieval();
    for (size_t i = 0; i <= 64; i++)
        visit();
    struct retrieval *late = open_retrieval();
    cr_assert_eq(fetch_source_count(retrieval_fetch(early)), 64);
    cr_assert_eq(fetch_source_count(retrieval_fetch(late)), 64);
    retrieval_close(early);
    retrieval_close(late);
}

static struct peer_id heard[128];
static size_t heard_count;

static void on_heard(struct mdns_listener *listener, const struct contact *neighbour)
{
    (void)listener;
    cr_assert_lt(heard_count, COUNT_OF(heard));
    heard[heard_count++] = neighbour->id;
}

static void announce_neighbour(uint32_t number)
{
    const struct in_addr loopback = { htonl(INADDR_LOOPBACK) };
    const struct sockaddr_in group = { AF_INET, htons(5353), { inet_addr("224.0.0.251") }, { 0 } };
    const struct peer_id id = invented_id(number);
    struct multiaddr address;
    host_addresses(exchange->host, &address, 1);
    struct buffer packet = { 0 };
    mdns_encode_answer(&id, &address, 1, loopback, &packet);
    const int fd = socket(AF_INET, SOCK_DGRAM, 0);
    cr_assert_eq(setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &loopback, sizeof loopback), 0);
    const size_t before = heard_count;
    // Repeated, since the first may leave before the group has been joined.
    for (; heard_count == before; hosts_turn())
        sendto(fd, packet.data, packet.length, 0, (const struct sockaddr *)&group, sizeof group);
    close(fd);
    buffer_fini(&packet);
}

Test(discovery_bounds, the_neighbour_heard_longest_ago_is_forgotten)
{
    network_namespace_enter();
    struct error error;
    struct mdns *mdns = mdns_open(test_runtime, exchange->host, false, &error);
    struct mdns_listener listener = { .heard = on_heard };
    mdns_ask(mdns, &listener);
    for (uint32_t i = 0; i < 64; i++)
        announce_neighbour(i);
    announce_neighbour(0);
    announce_neighbour(64);

    heard_count = 0;
    mdns_ask(mdns, &listener);
    const struct peer_id oldest = invented_id(2), refreshed = invented_id(0);
    cr_assert_eq(heard_count, 64);
    cr_assert(peer_id_equal(&heard[0], &oldest) && peer_id_equal(&heard[62], &refreshed));
    list_remove(&listener.link);
    mdns_close(mdns);
}
