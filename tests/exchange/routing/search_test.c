// Searches against a scripted DHT peer and router, on a clock that the test moves.
#include "exchange/exchange.h"
#include "exchange/routing/dht/dht_message.h"
#include "exchange/routing/name_watch.h"
#include "exchange/routing/names/ipns_record.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/exchange/routing/scripted_router.h"
#include "tests/exchange/routing/signed_name.h"
#include "tests/support/dns_server.h"
#include "tests/support/random.h"

#include <stdlib.h>

static struct exchange *exchange;
static struct fetch_scope scope;
static struct test_host *dht_peer;
static struct dns_server *dns;
static const char *outcome;

static void set_up(void)
{
    hosts_enter();
    setenv("no_proxy", "*", true);
    struct identity identity;
    identity_generate(&identity);
    dns = dns_server_start();
    struct error error;
    exchange = exchange_new(test_runtime,
                            &(struct exchange_options){ .identity = &identity,
                                                        .dns_server = dns_server_address(dns),
                                                        .security = SECURITY_NOISE },
                            &error);
    dht_peer = test_host_new((struct host_options){ 0 });
    dht_peer->handler.protocol = "/ipfs/lan/kad/1.0.0";
    string_list_add(
        &scope.routing.bootstrap,
        view_of_string(sandbox_printf("%s/p2p/%s", multiaddr_format(&dht_peer->address).text,
                                      peer_id_format(&dht_peer->id).text)));
}

static void tear_down(void)
{
    exchange_close(exchange);
    fetch_scope_fini(&scope);
    dns_server_stop(dns);
    routers_stop();
    hosts_leave();
}

TestSuite(routing_search, .init = set_up, .fini = tear_down, .timeout = 60);

static void answer(size_t request, const struct dht_message *reply)
{
    struct buffer encoded = { 0 };
    dht_message_encode(reply, &encoded);
    stream_write(test_accepted(dht_peer, request)->stream, buffer_view(&encoded));
    buffer_fini(&encoded);
}

static void on_found(void *context, const struct provider *provider)
{
    (void)context, (void)provider;
}

static void on_ended(void *context, const char *report, bool has_no_network)
{
    (void)context, (void)has_no_network;
    outcome = sandbox_printf("%s", report);
}

Test(routing_search, the_peer_that_is_sought_may_come_after_twenty_closer_ones)
{
    static const struct provider_events events = { .found = on_found, .ended = on_ended };
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, view_of_string(""));
    routing_find_providers(exchange->routing, &scope.routing, &cid, 60000, &events, NULL);
    struct peer_record sought = { peer_id_of_key(view_of_string("sought")), .address_count = 0 };
    struct buffer record = { 0 }, reply = { 0 };
    peer_record_encode(&sought, &record);
    answer(0, &(struct dht_message){ DHT_GET_PROVIDERS, .providers = { buffer_view(&record) },
                                     .provider_count = 1 });

    const struct multiaddr address = mute_port(false);
    sought.addresses[sought.address_count++] = multiaddr_bytes(&address);
    for (uint32_t i = 0; i <= DHT_BUCKET_SIZE; i++) {
        const struct peer_record other = { .id = peer_id_of_key(view_of(&i, sizeof i)) };
        record.length = 0;
        peer_record_encode(i < DHT_BUCKET_SIZE ? &other : &sought, &record);
        buffer_append_byte(&reply, 8 << 3 | 2); // closer_peers
        buffer_append_prefixed(&reply, buffer_view(&record));
    }
    test_send(test_accepted(dht_peer, 1), buffer_view(&reply));
    AWAIT(outcome != NULL);
    cr_assert_str_eq(outcome, "found 1 provider");
    buffer_fini(&record);
    buffer_fini(&reply);
}

static void on_resolved(void *context, const char *path, uint64_t ttl_ms, const struct error *error)
{
    (void)ttl_ms;
    (void)context;
    outcome = sandbox_printf("%s", path != NULL ? path : error->message);
}

Test(routing_search, a_routers_stale_record_does_not_end_a_walk_of_the_dht)
{
    static struct buffer stale, fresh;
    struct identity owner;
    identity_generate(&owner);
    sign_name(&owner, "/ipfs/bafkqaaa/stale", 1, "2999-01-01T00:00:00Z", &stale);
    sign_name(&owner, "/ipfs/bafkqaaa/fresh", 2, "2999-01-01T00:00:00Z", &fresh);
    static struct route routes[2];
    routes[0] = (struct route){ "/ipns/", IPNS, buffer_view(&stale) };
    string_list_add(&scope.routing.routers, view_of_string(start_router_at(NULL, routes)));
    hosts_stop_clock();
    routing_resolve_name(exchange->routing, &scope.routing, peer_id_format(&owner.id).text, 60000,
                         on_resolved, NULL);
    test_accepted(dht_peer, 0);
    AWAIT(http_server_requests(routers[0]) == 1);
    for (unsigned turn = 0; turn < 50; turn++)
        hosts_turn();
    hosts_pass_time(8000);
    cr_assert_null(outcome, "%s", outcome);
    answer(0, &(struct dht_message){ DHT_GET_VALUE, .value = buffer_view(&fresh) });
    AWAIT(outcome != NULL);
    cr_assert_str_eq(outcome, "/ipfs/bafkqaaa/fresh");
}

static void on_version(void *context, const struct name_version *version)
{
    ++*(unsigned *)context;
    outcome = sandbox_printf("%s", version->path);
}

static void on_watch_failed(void *context, const struct error *error)
{
    (void)context;
    outcome = sandbox_printf("%s", error->message);
}

Test(routing_search, a_watched_dnslink_is_asked_for_again_when_its_ttl_of_a_minute_runs_out)
{
    static const struct name_watch_events events = { on_version, on_watch_failed };
    dns_server_add(dns, "_dnslink.site.test", DNS_RECORD_TXT, "dnslink=/ipfs/bafkqaaa");
    hosts_stop_clock();
    unsigned versions = 0;
    struct error error;
    struct name_watch *watch = name_watch_start(
        exchange->routing,
        &(struct name_watch_options){ &scope.routing, "site.test", .timeout_ms = 30000 }, &events,
        &versions, &error);
    AWAIT(versions == 1);
    cr_assert_str_eq(outcome, "/ipfs/bafkqaaa");
    dns_server_add(dns, "_dnslink.site.test", DNS_RECORD_TXT, "dnslink=/ipfs/bafkqaaln");
    hosts_pass_time(59000);
    cr_assert_eq(dns_server_query_count(dns), 1);
    hosts_skip_time(1000);
    AWAIT(strstr(outcome, "several DNSLink records") != NULL);
    cr_assert_eq(versions, 1);
    name_watch_end(watch);
}

Test(routing_search, whatever_we_sign_verifies_with_the_same_fields)
{
    struct random random = { 17 };
    struct identity key;
    identity_generate(&key);
    uint8_t value[4096];
    for (unsigned round = 0; round < 100; round++) {
        const size_t length = 1 + random_below(&random, sizeof value >> (round % 12));
        random_fill(&random, value, length);
        const struct ipns_record record = {
            view_of(value, length),
            random_below(&random, (uint64_t)1 << (round % 63)),
            { 1 + (time_t)random_below(&random, 1ULL << 35),
              (long)random_below(&random, 1000000000) },
            random_below(&random, (uint64_t)1 << (round % 40)),
        };
        struct buffer bytes = { 0 };
        struct ipns_record read;
        struct error error;
        ipns_record_sign(&key, &record, &bytes);
        cr_assert(
            ipns_record_verify(buffer_view(&bytes), &key.id, (struct timespec){ 0 }, &read, &error),
            "round %u: %s", round, error.message);
        cr_assert(view_equal(read.value, record.value) && read.ttl_ms == record.ttl_ms &&
                      !ipns_record_is_newer(&read, &record) &&
                      !ipns_record_is_newer(&record, &read),
                  "round %u", round);
        buffer_fini(&bytes);
    }
}
