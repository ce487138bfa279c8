// Connections: content that does not come, and clients that leave, stall or idle.
#include "daemon/gateway/content.h"
#include "runtime/base/file.h"
#include "tests/daemon/gateway/fixture.h"
#include "tests/support/samples.h"
#include "tests/support/sockets.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

TestSuite(gateway_server, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static int connect_and_send(const struct test_gateway *gateway, const char *text)
{
    const int fd = socket_connected_to(
        multiaddr_of(sandbox_printf("/ip4/127.0.0.1/tcp/%u", gateway->port)), 4096);
    cr_assert(file_write(fd, view_of_string(text)));
    return fd;
}

static int request(const struct test_gateway *gateway, const char *cid, const char *query)
{
    return connect_and_send(
        gateway, sandbox_printf("GET /ipfs/%s%s HTTP/1.1\r\nHost: localhost\r\n\r\n", cid, query));
}

static void await_status(int fd, const char *line)
{
    char start[16] = "";
    size_t length = 0;
    cr_assert(file_read(fd, start, strlen(line), &length));
    cr_assert_str_eq(start, line);
}

// With a peer that has nothing, so that a missing block is waited for.
static struct test_gateway start_with_empty_peer(const char *options)
{
    const struct test_node peer = blockfetch_start("peer", "");
    return gateway_start("repo", sandbox_printf("--peer %s %s", peer.address, options));
}

// Stores a file of four leaves without its last.
static const char *put_cut_file(const struct test_gateway *gateway)
{
    write_random_file("file", MIB, 1);
    const char *root = run_ok("blockfetch --repo whole put --raw-leaves file");
    // A leaf's section is its length, its CID and its data.
    run_ok("blockfetch --repo whole car export %s | head -c -%d | %s car import --no-pin -", root,
           3 + 36 + 262144, gateway->node.cli);
    run_ok("%s --offline cat %s --length 786432 >first", gateway->node.cli, root);
    return root;
}

Test(gateway_server, a_missing_block_is_a_504_or_else_breaks_the_connection)
{
    const struct test_gateway gateway = start_with_empty_peer("--timeout 500ms");
    const char *root = put_cut_file(&gateway);
    cr_assert_eq(ask(gateway.url, "-r 900000-", "/ipfs/%s", root), 504);
    assert_contains(last_body(), "was not found within 500ms");
    assert_contains(last_body(), "does not have it");
    cr_assert_str_empty(last_header("Cache-Control"));
    cr_assert_eq(ask(gateway.url, "-r 0-786431", "/ipfs/%s", root), 206);
    cr_assert_eq(ask(gateway.url, "-I", "/ipfs/%s", root), 200);

    const char *curl =
        sandbox_printf("curl -sS --noproxy '*' -o out %s/ipfs/%s", gateway.url, root);
    run_failing(18, "", "%s", curl);
    run_ok("cmp out first");
    run_failing(18, "", "%s?format=car", curl);
    run_failing(18, "", "%s?format=tar", curl);
    // HTTP/1.0 has no chunks, so only a reset tells the client.
    run_failing(56, "reset", "%s?format=car --http1.0", curl);
    run_ok("%s'?format=car&entity-bytes=0:9' --http1.0", curl);
    await_metric(&gateway, "http_broken_responses_total", 4);
    gateway_stop(&gateway);
}

Test(gateway_server, a_client_that_leaves_cancels_its_wants)
{
    const struct test_gateway gateway = start_with_empty_peer("--timeout 10m");
    const char *cut = put_cut_file(&gateway);
    const char *absent = run_ok("echo absent | blockfetch put --hash-only -");

    const int before_headers = request(&gateway, absent, "");
    await_metric(&gateway, "wants", 1);
    close(before_headers);
    await_metric(&gateway, "wants", 0);

    const pid_t within_body = start("curl -sN --noproxy '*' -o out %s/ipfs/%s", gateway.url, cut);
    run_until_ok("cmp out first");
    await_metric(&gateway, "wants", 1);
    finish(within_body, SIGKILL);
    await_metric(&gateway, "wants", 0);
    await_metric(&gateway, "http_requests", 1);

    // One that stays gets the block when it comes, and the daemon stops with another still waiting.
    const int patient = request(&gateway, absent, "");
    const int last = request(&gateway, cut, "");
    await_metric(&gateway, "wants", 2);
    run_ok("echo absent | %s put -", gateway.node.cli);
    await_status(patient, "HTTP/1.1 200");
    const int suspended =
        request(&gateway, run_ok("echo never | blockfetch put --hash-only -"), "");
    await_metric(&gateway, "wants", 2);
    gateway_stop(&gateway);
    close(patient), close(last), close(suspended);
}

// One leaf 1,024 times over: far more than the socket's buffers take.
static const char *put_long_file(const struct test_gateway *gateway)
{
    return run_ok("head -c 64M /dev/zero | %s put --chunker size-65536 -", gateway->node.cli);
}

Test(gateway_server, idle_trickling_and_stalled_clients_are_dropped)
{
    const struct test_gateway gateway = gateway_start("repo", "--timeout 1s");
    const int stalled = request(&gateway, put_long_file(&gateway), "");
    const int idle = connect_and_send(&gateway, "");
    const int trickling = connect_and_send(&gateway, "GET /healthz HTTP/1.1\r\nX: ");
    while (send(trickling, "x", 1, MSG_NOSIGNAL) == 1)
        usleep(100000);
    await_metric(&gateway, "http_connections", 1);
    cr_assert_eq(ask(gateway.url, "", "/metrics"), 200);
    const char *sent = run_ok("sed -n 's/^blockfetch_http_sent_bytes_total //p' body");
    cr_assert_lt(strtoull(sent, NULL, 10), 32 * MIB, "it made %s bytes that nobody took", sent);
    close(stalled), close(idle), close(trickling);
    gateway_stop(&gateway);
}

Test(gateway_server, idle_connections_make_way_at_the_limit)
{
    const struct test_gateway gateway = gateway_start("repo", "--timeout 10m");
    int idle[SERVER_MAX_CONNECTIONS + 10];
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        idle[i] = connect_and_send(&gateway, "");
    cr_assert_eq(ask(gateway.url, "", "/healthz"), 200);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        close(idle[i]);
    gateway_stop(&gateway);
}

Test(gateway_server, running_out_of_descriptors_pauses_accepting_and_closes_an_idle_connection)
{
    static const char health[] = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";
    const struct test_gateway gateway = gateway_start("repo", "--timeout 10m 2>log");
    const int stalled = request(&gateway, put_long_file(&gateway), "?format=tar");
    await_status(stalled, "HTTP/1.1 200");
    const int idle = connect_and_send(&gateway, health);
    await_status(idle, "HTTP/1.1 200");

    struct rlimit usual;
    cr_assert_eq(prlimit(gateway.node.pid, RLIMIT_NOFILE, NULL, &usual), 0);
    const struct rlimit none = { STDERR_FILENO + 1, usual.rlim_max };
    cr_assert_eq(prlimit(gateway.node.pid, RLIMIT_NOFILE, &none, NULL), 0);
    const int late = connect_and_send(&gateway, health);
    char rest[1024];
    size_t length = 0;
    cr_assert(file_read(idle, rest, sizeof rest, &length) && length < sizeof rest);

    cr_assert_eq(prlimit(gateway.node.pid, RLIMIT_NOFILE, &usual, NULL), 0);
    await_status(late, "HTTP/1.1 200");
    await_metric(&gateway, "http_dropped_connections_total", 1);
    run_ok("grep 'cannot accept connections for now: Too many open files' log");
    gateway_stop(&gateway);
    close(stalled), close(idle), close(late);
}

Test(gateway_server, stalled_clients_hold_up_nobody)
{
    enum { FILE_BYTES = 12 << 20, CLIENTS = 40 };
    const struct test_gateway gateway = gateway_start("repo", "--timeout 10m");
    run_ok("mkdir tree");
    write_random_file("tree/file", FILE_BYTES, 1);
    const char *root = run_ok("%s put tree", gateway.node.cli);
    int stalled[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        stalled[i] = request(&gateway, root, i % 2 == 0 ? "?format=tar" : "?format=car");
    for (size_t i = 0; i < CLIENTS; i++)
        await_status(stalled[i], "HTTP/1.1 200");
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s?format=tar", root), 200);
    run_ok("tar -xOf body | cmp - tree/file");
    cr_assert_eq(ask(gateway.url, "", "/ipfs/%s/file", root), 200);
    run_ok("cmp body tree/file");
    gateway_stop(&gateway);
    for (size_t i = 0; i < CLIENTS; i++)
        close(stalled[i]);
}

// What is wanted of a file without leaves stays wanted, and so can be counted.
Test(gateway_server, all_requests_share_one_read_ahead)
{
    enum { LEAF_BYTES = 256 << 10, CLIENTS = 24 };
    const struct test_gateway gateway = start_with_empty_peer("--timeout 10m");
    int waiting[CLIENTS];
    for (unsigned i = 0; i < CLIENTS; i++) {
        struct buffer node = { 0 };
        for (unsigned leaf = 0; leaf < 100; leaf++) {
            // A link to a raw block of LEAF_BYTES.
            buffer_append(&node, view_of_string("\x12\x2a\x0a\x24\x01\x55\x12\x20"));
            buffer_printf(&node, "%016u%016u\x18\x80\x80\x10", i, leaf);
        }
        cr_assert(file_replace("node", buffer_view(&node)));
        buffer_fini(&node);
        const char *root = run_ok("%s block put --codec dag-pb node", gateway.node.cli);
        waiting[i] = request(&gateway, root, "?format=car");
        await_status(waiting[i], "HTTP/1.1 200");
    }
    cr_assert_eq(ask(gateway.url, "", "/metrics"), 200);
    const uint64_t wants = strtoull(run_ok("sed -n 's/^blockfetch_wants //p' body"), NULL, 10);
    cr_assert_gt(wants, READ_AHEAD_POOL_BYTES / LEAF_BYTES / 2);
    cr_assert_leq(wants, READ_AHEAD_POOL_BYTES / LEAF_BYTES + CLIENTS);
    gateway_stop(&gateway);
    for (size_t i = 0; i < CLIENTS; i++)
        close(waiting[i]);
}

Test(gateway_server, replies_without_content_send_none)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const int fd = connect_and_send(&gateway, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
                                              "HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
                                              "HEAD /ipfs/bafkqaaa?format=car HTTP/1.1\r\n"
                                              "Host: localhost\r\nConnection: close\r\n\r\n");
    char all[4096] = "";
    size_t length = 0;
    cr_assert(file_read(fd, all, sizeof all - 1, &length));
    assert_contains(all, "\r\n\r\nok\nHTTP/1.1 200");
    const char *last = strstr(all, "\r\n\r\nHTTP/1.1 200");
    cr_assert_not_null(last);
    cr_assert_str_eq(strstr(last + 4, "\r\n\r\n"), "\r\n\r\n");
    close(fd);
    gateway_stop(&gateway);
}

Test(gateway_server, two_hosts_are_refused)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    const int fd = connect_and_send(
        &gateway, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nhost: 127.0.0.1\r\n\r\n");
    await_status(fd, "HTTP/1.1 400");
    close(fd);
    gateway_stop(&gateway);
}

Test(gateway_server, a_preflight_is_allowed_and_an_upload_is_refused)
{
    const struct test_gateway gateway = gateway_start("repo", "");
    cr_assert_eq(ask(gateway.url, "-X OPTIONS", "/ipfs/bafkqaaa"), 200);
    cr_assert_str_eq(last_header("Access-Control-Allow-Origin"), "*");
    assert_contains(last_header("Access-Control-Allow-Methods"), "GET");
    cr_assert_eq(ask(gateway.url, "--data text", "/ipfs/bafkqaaa"), 405);
    cr_assert_eq(ask(gateway.url, "-X GET --data text", "/ipfs/bafkqaaa"), 200);
    gateway_stop(&gateway);
}
