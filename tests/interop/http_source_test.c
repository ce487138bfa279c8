// The program against Kubo's gateway, and against scripted ones that misbehave.
#include "blockstore/ipld/cid.h"
#include "tests/exchange/http/fixture.h"
#include "tests/support/nodes.h"

#include <stdio.h>
#include <uv.h>

TestSuite(http_source, .init = http_fixture_start, .fini = http_fixture_stop, .timeout = 120);

Test(http_source, fetches_a_tree_from_kubos_gateway_alone)
{
    struct test_node kubo = kubo_init("KUBO", "kubo");
    run_ok("%s config --json Gateway.NoFetch true", kubo.cli);
    run_ok("mkdir tree && for n in $(seq 100); do echo $n >tree/$n; done && touch tree/empty");
    write_random_file("tree/large", 77 * MIB, 1);
    const char *root = run_ok("%s add -Qr tree", kubo.cli);
    const char *absent = run_ok("echo absent | %s add -Qn", kubo.cli);
    kubo_start(&kubo);
    const char *gateway = kubo_gateway(&kubo);

    run_ok("blockfetch get %s -o out --gateway %s && " SAME_TREES "tree out", root, gateway);
    run_failing(3, "HTTP 404", "blockfetch get %s --timeout 1s --gateway %s", absent, gateway);
    // Asked as localhost, Kubo redirects each request to a subdomain.
    cr_assert_str_eq(run_ok("blockfetch --repo other cat %s/7 --gateway http://localhost%s/ipfs/",
                            root, strrchr(gateway, ':')),
                     "7");
}

// The gateway does not deny what it lacks: it searches for it, and leaves the request waiting.
Test(http_source, joins_what_a_gateway_and_a_peer_each_hold)
{
    struct test_node web = kubo_init("KUBO", "web");
    struct test_node peer = kubo_init("KUBO", "peer");
    run_ok("mkdir tree");
    write_random_file("tree/on-web", 5 * MIB, 1);
    write_random_file("tree/on-peer", 5 * MIB, 2);
    const char *root = run_ok("%s add -Qr --pin=false tree", web.cli);
    const char *file = run_ok("%s add -Q tree/on-peer", peer.cli);
    run_ok("%s block rm %s $(%s refs %s)", web.cli, file, web.cli, file);
    kubo_start(&web);
    kubo_start(&peer);

    run_ok("blockfetch get %s -o out --gateway %s --peer %s && " SAME_TREES "tree out", root,
           kubo_gateway(&web), peer.address);
}

static const char *hello_cid(void)
{
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, view_of_string("hello"));
    return sandbox_printf("%s", cid_format(&cid).text);
}

static void lie(void *context, struct http_call *call)
{
    (void)context;
    http_reply(call, 200, "", view_of_string("jello"));
}

static void throttle_then_truncate_then_serve(void *context, struct http_call *call)
{
    _Atomic uint64_t *asked_at_ns = context;
    if (call->number <= 2)
        asked_at_ns[call->number - 1] = uv_hrtime();
    if (call->number == 1) {
        http_reply(call, 429, "Retry-After: 2\r\n", view_of_string("slow down"));
        return;
    }
    http_reply(call, 200, "", view_of_string("hello"));
    call->hang_up = call->number == 2;
    call->reply.length -= call->hang_up;
}

Test(http_source, waits_when_throttled_and_asks_again_when_cut_short)
{
    static _Atomic uint64_t asked_at_ns[2];
    const struct http_server *gateway = http_fixture_serve((struct http_server_options){
        .script = throttle_then_truncate_then_serve, .context = asked_at_ns });
    cr_assert_str_eq(
        run_ok("blockfetch cat %s --gateway %s", hello_cid(), http_server_url(gateway)), "hello");
    cr_assert_eq(http_server_requests(gateway), 3);
    cr_assert_geq(asked_at_ns[1] - asked_at_ns[0], 1990 * 1000 * 1000);
}

// Serves ./blocks, but refuses the third request.
static void refuse_once(void *context, struct http_call *call)
{
    const unsigned *status = context;
    char path[128];
    snprintf(path, sizeof path, "blocks/%.*s", (int)strcspn(call->target + 6, "?"),
             call->target + 6);
    char block[4096];
    FILE *file = fopen(path, "re");
    const size_t length = file != NULL ? fread(block, 1, sizeof block, file) : 0;
    if (file != NULL)
        fclose(file);
    if (call->number == 3)
        http_reply(call, *status, "Retry-After: 4\r\n", view_of_string("later"));
    else
        http_reply(call, 200, "", view_of(block, length));
}

Test(http_source, a_pause_longer_than_the_timeout_is_waited_out_and_shown)
{
    static unsigned statuses[] = { 429, 502, 503 };
    static const char *const commands[] = { "get -o out --json", "cat >copy", "pin add --json" };
    const struct test_node kubo = kubo_init("KUBO", "kubo");
    write_random_file("file", 4000, 1);
    const char *root = run_ok("%s add -Q --chunker size-2000 file", kubo.cli);
    run_ok("mkdir blocks; for c in %s $(%s refs %s); do %s block get $c >blocks/$c; done", root,
           kubo.cli, root, kubo.cli);
    pid_t pids[COUNT_OF(statuses)];
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        const struct http_server *gateway = http_fixture_serve(
            (struct http_server_options){ .script = refuse_once, .context = &statuses[i] });
        pids[i] = start("blockfetch --repo repo%zu %s %s --timeout 2s --gateway %s", i, commands[i],
                        root, http_server_url(gateway));
    }
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        const struct outcome outcome = finish(pids[i], 0);
        cr_assert_eq(outcome.status, 0, "%s", outcome.err);
        assert_contains(outcome.err,
                        sandbox_printf("asks for a pause (HTTP %u, Retry-After 4s)", statuses[i]));
        if (strstr(commands[i], "--json") != NULL)
            assert_contains(outcome.err, ",\"waiting\":{\"source\":\"http://127.0.0.1:");
    }
    run_ok("cmp file out && cmp file copy");
}

static void hang_in_the_first_body(void *context, struct http_call *call)
{
    (void)context;
    http_reply(call, 200, "", view_of_string("hello"));
    call->reply.length -= call->number == 1;
}

Test(http_source, a_body_that_stops_on_a_sound_connection_is_asked_for_again)
{
    const struct http_server *gateway =
        http_fixture_serve((struct http_server_options){ .script = hang_in_the_first_body });
    cr_assert_str_eq(
        run_ok("blockfetch cat %s --gateway %s", hello_cid(), http_server_url(gateway)), "hello");
    cr_assert_eq(http_server_requests(gateway), 2);
}

Test(http_source, a_liar_writes_nothing_and_is_dropped)
{
    const struct http_server *liar =
        http_fixture_serve((struct http_server_options){ .script = lie });
    const struct test_node node = blockfetch_start("node", "");
    for (int attempt = 0; attempt < 2; attempt++) {
        const struct outcome outcome = run("%s get %s -o out --timeout 1s --gateway %s", node.cli,
                                           hello_cid(), http_server_url(liar));
        cr_assert_neq(outcome.status, 0);
        assert_contains(outcome.err, "wrong data");
    }
    cr_assert_eq(http_server_requests(liar), 1);
    run_ok("test ! -e out");
    run_failing(3, hello_cid(), "%s cat %s --offline", node.cli, hello_cid());
}

Test(http_source, a_bad_url_or_certificate_is_named_at_once)
{
    run_failing(2, "must start with http", "blockfetch cat %s --gateway a.test", hello_cid());
    const struct http_server *gateway = http_fixture_serve(
        (struct http_server_options){ .script = lie, .certificate_path = "untrusted.pem" });
    run_failing(3, "certificate", "blockfetch cat %s --timeout 1h --gateway https://127.0.0.1:%u",
                hello_cid(), http_server_port(gateway));
    cr_assert_eq(http_server_requests(gateway), 0);
}
