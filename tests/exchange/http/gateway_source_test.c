#include "exchange/http/gateway_source.h"
#include "tests/exchange/http/fixture.h"
#include "tests/support/network_namespace.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(gateway_source, .init = http_fixture_start, .fini = http_fixture_stop, .timeout = 60);

static struct heard {
    struct source_observer observer;
    unsigned count;
    enum source_news news;
    uint64_t delay_ms;
    char reason[ERROR_MESSAGE_BYTES];
} heard;

static bool hear(struct source_observer *observer, const struct source_report *report)
{
    (void)observer;
    heard.count++;
    heard.news = report->news;
    heard.delay_ms = report->delay_ms;
    snprintf(heard.reason, sizeof heard.reason, "%s", report->reason ? report->reason : "");
    return true;
}

static struct source *source_at(const char *url, enum reach reach)
{
    return http_gateway_source(http_fixture.client,
                               (struct gateway_route){ .url = url, .reach = reach });
}

static struct source *observed_source(const char *url, enum reach reach)
{
    heard = (struct heard){ .observer = { hear } };
    struct source *source = source_at(url, reach);
    source->observer = &heard.observer;
    return source;
}

static struct cid cid_of(const char *text)
{
    return cid_of_sha2_256(1, CODEC_RAW, view_of_string(text));
}

static const char *raw_reply;

static void say_and_hang_up(void *context, struct http_call *call)
{
    (void)context;
    buffer_append(&call->reply, view_of_string(raw_reply));
    call->hang_up = true;
}

Test(gateway_source, each_answer_becomes_one_report)
{
    static const struct {
        const char *reply;
        enum source_news news;
        uint64_t delay_ms;
        const char *reason;
    } cases[] = {
        { "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", SOURCE_BLOCK, 0, "" },
        { "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\nhello", SOURCE_BLOCK, 0, "" },
        { "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\njello", SOURCE_MISBEHAVED, 0, "wrong data" },
        { "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", SOURCE_MISBEHAVED, 0, "wrong data" },
        { "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>", SOURCE_MISBEHAVED, 0, "page" },
        { "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhel", SOURCE_RETRY, 0, "cut short" },
        { "HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\nh", SOURCE_MISSING, 0, "larger" },
        { "HTTP/1.1 200 OK\r\nContent-Length: 2097152\r\n\r\nh", SOURCE_RETRY, 0, "cut short" },
        { "HTTP/1.1 200 OK\r\nContent-Length: 2097153\r\n\r\nh", SOURCE_MISSING, 0, "larger" },
        { "HTTP/1.1 408 No\r\n\r\n", SOURCE_RETRY, 0, "HTTP 408" },
        { "HTTP/1.1 504 No\r\nRetry-After: 3\r\n\r\n", SOURCE_RETRY, 3000, "HTTP 504" },
        { "HTTP/1.1 502 No\r\nRetry-After: 60\r\n\r\n", SOURCE_RETRY, 60000, "Retry-After 1m" },
        { "HTTP/1.1 503 No\r\n\r\n", SOURCE_RETRY, 0, "HTTP 503" },
        { "HTTP/1.1 500 No\r\n\r\ndisk on fire", SOURCE_RETRY, 0, "HTTP 500" },
        { "HTTP/1.1 500 No\r\n\r\ngetting pieces containing cid bafy: none", SOURCE_MISSING, 0,
          "" },
        { "HTTP/1.1 500 No\r\n\r\nipld: could not find node", SOURCE_MISSING, 0, "HTTP 500" },
        { "HTTP/1.1 404 No\r\n\r\n", SOURCE_MISSING, 0, "HTTP 404" },
        { "HTTP/1.1 410 No\r\n\r\n", SOURCE_MISSING, 0, "HTTP 410" },
        { "HTTP/1.1 302 No\r\nLocation: /again\r\n\r\n", SOURCE_MISSING, 0, "redirects" },
        { "HTTP/1.1 429 No\r\nRetry-After: 3\r\n\r\n", SOURCE_BUSY, 3000, "HTTP 429" },
        { "HTTP/1.1 429 No\r\n\r\n", SOURCE_BUSY, 1000, "HTTP 429" },
        { "HTTP/1.1 503 No\r\nRetry-After: Fri, 01 Jan 2100 00:00:00 GMT\r\n\r\n", SOURCE_BUSY,
          3600000, "HTTP 503" },
        { "HTTP/1.1 502 No\r\nRetry-After: soon\r\n\r\n", SOURCE_RETRY, 0, "HTTP 502" },
        { "", SOURCE_RETRY, 0, "" },
        { "SSH-2.0-something else\r\n", SOURCE_RETRY, 0, "" },
    };
    const struct http_server *server =
        http_fixture_serve((struct http_server_options){ .script = say_and_hang_up });
    const struct cid cid = cid_of("hello");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        raw_reply = cases[i].reply;
        struct source *source = observed_source(http_server_url(server), REACH_ANYWHERE);
        source->kind->ask(source, &cid, QUESTION_BLOCK);
        http_fixture_run();
        cr_assert_eq(heard.count, 1, "case %zu", i);
        cr_assert_eq(heard.news, cases[i].news, "case %zu: %s", i, heard.reason);
        cr_assert_eq(heard.delay_ms, cases[i].delay_ms, "case %zu", i);
        assert_contains(heard.reason, cases[i].reason);
        source_release(source);
    }
}

static void serve_numbers(void *context, struct http_call *call)
{
    (void)context;
    for (unsigned number = 0; number < 100; number++) {
        char text[8];
        char target[sizeof(struct cid_text) + 32];
        snprintf(text, sizeof text, "%u", number);
        const struct cid cid = cid_of(text);
        snprintf(target, sizeof target, "/base/ipfs/%s?format=raw", cid_format(&cid).text);
        if (strcmp(call->target, target) == 0 &&
            strstr(call->head, "Accept: application/vnd.ipld.raw\r\n") != NULL) {
            http_reply(call, 200, "", view_of_string(text));
            return;
        }
    }
    http_reply(call, 400, "", view_of_string(""));
}

static void ask_numbers(struct source *source, unsigned from, unsigned to)
{
    for (unsigned number = from; number < to; number++) {
        const struct cid cid = cid_of(sandbox_printf("%u", number));
        source->kind->ask(source, &cid, QUESTION_BLOCK);
    }
}

Test(gateway_source, asks_many_at_once_and_each_only_once)
{
    const struct http_server *server =
        http_fixture_serve((struct http_server_options){ .script = serve_numbers });
    struct source *source = observed_source(
        sandbox_printf(" %s/base/ipfs/bafkqaaa ", http_server_url(server)), REACH_ANYWHERE);
    ask_numbers(source, 10, 31);
    ask_numbers(source, 10, 31);
    const struct cid unwanted = cid_of("30");
    source->kind->cancel(source, &unwanted);
    http_fixture_run();
    cr_assert(heard.count == 20 && heard.news == SOURCE_BLOCK);
    const unsigned connections = http_server_connections(server);
    cr_assert_gt(connections, 1);

    ask_numbers(source, 40, 40 + connections);
    http_fixture_run();
    cr_assert_eq(http_server_requests(server), 20 + connections);
    cr_assert_eq(http_server_connections(server), connections);

    ask_numbers(source, 0, 5);
    source_release(source);
    http_fixture_run();
    cr_assert_eq(heard.count, 20 + connections);
}

static const uint8_t zeroes[512 << 10];

static void serve_zeroes(void *context, struct http_call *call)
{
    (void)context;
    http_reply(call, 200, "", view_of(zeroes, sizeof zeroes));
}

Test(gateway_source, a_slow_link_is_asked_for_what_it_brings_in_ten_seconds)
{
    network_namespace_enter();
    http_fixture_stop(); // its DNS server is outside
    http_fixture_start();
    run_ok(
        "ip link set lo mtu 1500 && tc qdisc add dev lo root tbf rate 1mbit burst 8k latency 1s");
    const struct http_server *server =
        http_fixture_serve((struct http_server_options){ .script = serve_zeroes });
    struct source *source = observed_source(http_server_url(server), REACH_ANYWHERE);
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, view_of(zeroes, sizeof zeroes));
    source->kind->ask(source, &cid, QUESTION_BLOCK);
    http_fixture_run();
    cr_assert_eq(heard.news, SOURCE_BLOCK);
    cr_assert_eq(source->kind->received_bytes(source), sizeof zeroes);
    cr_assert_lt(source->limits.max_bytes, 3 * MIB / 2);
    source_release(source);
}

Test(gateway_source, an_unreachable_gateway_is_down_once)
{
    struct source *source = observed_source("http://nowhere.test", REACH_ANYWHERE);
    ask_numbers(source, 0, 10);
    http_fixture_run();
    cr_assert_eq(heard.count, 1);
    cr_assert_eq(heard.news, SOURCE_DOWN);
    assert_contains(heard.reason, "no such name");
    source_release(source);
}

Test(gateway_source, there_is_one_for_each_url_and_reach)
{
    struct source *named = source_at("https://me:secret@a.test/", REACH_ANYWHERE);
    struct source *again = source_at("https://me:secret@a.test", REACH_ANYWHERE);
    struct source *told = source_at("https://me:secret@a.test", REACH_PUBLIC_ONLY);
    cr_assert_eq(named, again);
    cr_assert_neq(named, told);
    cr_assert_str_eq(named->name, "https://a.test");
    source_release(named);
    source_release(again);
    source_release(told);
}

// The scheduler's own tests hold it to a source's limits.
Test(gateway_source, takes_32_requests_and_12_mib_or_96_requests_once_it_speaks_http2)
{
    const char *node = require_variable("HELIA_NODE");
    http_write_certificate("root.pem", "secure.test");
    start("%s $SOURCE_DIR/tests/exchange/http/http2_server.js >port", node);
    setenv("SSL_CERT_FILE", "root.pem", 1);
    const char *const urls[] = {
        http_server_url(
            http_fixture_serve((struct http_server_options){ .script = serve_numbers })),
        sandbox_printf("https://secure.test:%s/", run_until_ok("grep . port")),
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        struct source *source = observed_source(urls[i], REACH_ANYWHERE);
        cr_assert_eq(source->limits.max_wants, 32);
        ask_numbers(source, 0, 1);
        http_fixture_run();
        cr_assert_eq(source->limits.max_wants, i == 0 ? 32 : 96);
        cr_assert_eq(source->limits.max_bytes, 12 * MIB);

        // An HTTP/2 request that is cancelled is not reset.
        const struct cid cid = cid_of("1");
        ask_numbers(source, 1, 2);
        source->kind->cancel(source, &cid);
        http_fixture_run();
        cr_assert_eq(heard.count, 1 + i);
        source_release(source);
    }
}
