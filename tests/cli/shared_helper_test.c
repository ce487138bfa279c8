// A command's result must not depend on which command started the helper.
#include "tests/support/http_server.h"
#include "tests/support/nodes.h"
#include "tests/support/skip.h"

#include <signal.h>

TestSuite(shared_helper, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 180);

static struct test_node peer;
static const char *cid;

static void seed_file(void)
{
    write_random_file("file", 2 * MIB, 1);
    peer = blockfetch_start("peer", "");
    cid = run_ok("%s put file", peer.cli);
}

// A command that keeps the helper it started, by waiting for input.
static pid_t hold_helper(const char *prefix, const char *options)
{
    run_until_ok("test ! -e repo/run/control.sock");
    run_ok("test -e hold || mkfifo hold");
    const pid_t pid = start("%s blockfetch put - %s <>hold", prefix, options);
    run_until_ok("test -S repo/run/control.sock");
    return pid;
}

#define NOTHING_TEMPORARY "test -z \"$(find repo/run -name 'blockfetch-*')\""

Test(shared_helper, each_command_has_its_own_download_rate)
{
    seed_file();
    const pid_t slow = hold_helper("", "--download-rate 1KiB");
    run_ok("blockfetch cat %s --peer %s --no-store --deadline 60s | cmp - file", cid, peer.address);
    run_ok("blockfetch get %s -o out --peer %s --download-rate 1GiB && cmp out file", cid,
           peer.address);
    run_ok("blockfetch cat %s --offline | cmp - file && blockfetch gc && " NOTHING_TEMPORARY, cid);
    finish(slow, SIGKILL);

    hold_helper("", "");
    run_failing(3, "deadline",
                "blockfetch cat %s --peer %s --download-rate 1KiB --deadline 2s >/dev/null", cid,
                peer.address);
    run_until_ok(NOTHING_TEMPORARY);
}

Test(shared_helper, pins_and_repairs_work_beside_a_helper_with_other_settings)
{
    seed_file();
    const char *options = sandbox_printf("--peer %s --security tls", peer.address);
    hold_helper("", "--security noise --dns-server 127.0.0.1:9 --max-connections 1");
    run_failing(5, "--max-size", "blockfetch pin add %s --max-size 1MiB %s", cid, options);
    run_ok("blockfetch pin add %s --name first %s && blockfetch gc", cid, options);
    run_ok("blockfetch cat %s --offline | cmp - file", cid);
    run_ok("blockfetch pin rm first && blockfetch gc && blockfetch get %s -o out --pin %s && "
           "blockfetch gc",
           cid, options);
    run_ok("blockfetch cat %s --offline | cmp - file && blockfetch connect %s", cid, peer.address);

    run_ok("for f in repo/store/segments/*; do shred -xn1 $f; done");
    run_failing(4, "damaged", "blockfetch fsck");
    run_ok("blockfetch fsck --repair %s && blockfetch cat %s --offline | cmp - file", options, cid);
}

Test(shared_helper, no_command_fetches_through_another_network_namespace)
{
    if (run("unshare -n true").status != 0)
        skip_test("this user cannot make a network namespace");
    seed_file();
    const char *stored = run_ok("echo stored | blockfetch put -");
    const pid_t outside = hold_helper("", "");
    run_failing(3, "", "unshare -n blockfetch cat %s --peer %s --timeout 1s", cid, peer.address);
    run_failing(3, "", "unshare -n blockfetch pin add %s --peer %s --timeout 1s", cid,
                peer.address);
    run_failing(3, "", "unshare -n blockfetch connect %s --timeout 1s", peer.address);
    cr_assert_eq(status_figure(&peer, "served_bytes"), 0);
    cr_assert_str_eq(run_ok("unshare -n blockfetch cat %s", stored), "stored");
    finish(outside, SIGKILL);

    hold_helper("unshare -n", "");
    run_ok("blockfetch cat %s --peer %s | cmp - file", cid, peer.address);
}

Test(shared_helper, a_node_of_its_own_has_the_repositorys_swarm_key)
{
    run_ok("mkdir repo peer && printf '/key/swarm/psk/1.0.0/\\n/base16/\\n%%064d\\n' 7 | tee "
           "{repo,peer}/swarm.key");
    seed_file();
    hold_helper("", "--download-rate 1KiB");
    run_ok("blockfetch cat %s --peer %s | cmp - file && test -s repo/swarm.key", cid, peer.address);
}

static void serve_hello(void *context, struct http_call *call)
{
    (void)context;
    http_reply(call, 200, "Content-Type: application/vnd.ipld.raw\r\n", view_of_string("hello"));
}

Test(shared_helper, each_command_trusts_its_own_certificates)
{
    struct http_server *server = http_server_start((struct http_server_options){
        .script = serve_hello, .certificate_path = "own.pem", .name = "localhost" });
    const char *cat = sandbox_printf(
        "blockfetch cat --no-store --timeout 3s --gateway https://localhost:%u %s",
        http_server_port(server), run_ok("printf hello | blockfetch put -n --cid-version 1 -"));
    const pid_t trusting = hold_helper("SSL_CERT_FILE=own.pem", "");
    run_failing(3, "certificate", "%s", cat);
    finish(trusting, SIGKILL);
    hold_helper("", "");
    cr_assert_str_eq(run_ok("SSL_CERT_FILE=own.pem %s --timeout 30s", cat), "hello");
    http_server_stop(server);
}

Test(shared_helper, a_helper_under_a_lower_ulimit_is_outwaited)
{
    write_random_file("file", 8 * MIB, 1);
    const pid_t limited = hold_helper("prlimit --fsize=4000000", "");
    const pid_t waiting = start("blockfetch put file 2>log");
    run_until_ok("grep 'lower ulimit' log");
    finish(limited, SIGKILL);
    cr_assert_eq(finish(waiting, 0).status, 0);

    hold_helper("prlimit --fsize=4000000", "");
    run_failing(0, "lower ulimit", "blockfetch pin ls --timeout 100ms");
}

Test(shared_helper, each_command_has_its_own_cache_size)
{
    write_random_file("file", 4 * MIB, 1);
    const pid_t small = hold_helper("", "--cache-size 1MiB");
    run_ok("blockfetch cat --offline $(blockfetch put --no-pin file) | cmp - file");
    finish(small, SIGKILL);
    hold_helper("", "");
    run_failing(5, "cache of 1.0 MiB", "blockfetch put --no-pin file --cache-size 1MiB");
}

// As when the container of the command that started the helper ends.
Test(shared_helper, a_get_and_a_pin_outlast_the_helper_but_a_stream_is_not_read_again)
{
    seed_file();
    const pid_t holder = hold_helper("", "");
    const char *helper =
        run_ok("blockfetch status --json | grep -o '\"pid\":[0-9]*' | cut -d: -f2");
    run_ok("mkfifo stream");
    kill(peer.pid, SIGSTOP);
    const pid_t get = start("blockfetch get %s -o out --peer %s", cid, peer.address);
    const pid_t pin = start("blockfetch pin add %s --peer %s", cid, peer.address);
    const pid_t put = start("blockfetch put stream");
    const pid_t writer = start("sh -c 'exec >stream; seq 3000000; touch opened; exec sleep 600'");
    run_until_ok("test -e opened && blockfetch status --json | grep -E '\"lookups\":[2-9]'");
    run_ok("kill -9 %s", helper);
    kill(peer.pid, SIGCONT);
    const struct outcome got = finish(get, 0);
    cr_assert_eq(got.status, 0, "%s", got.err);
    assert_contains(got.err, "going on with a new one");
    cr_assert_eq(finish(pin, 0).status, 0);
    run_ok("cmp out file && blockfetch pin ls | grep %s", cid);
    finish(writer, SIGKILL);
    const struct outcome cut_short = finish(put, 0);
    cr_assert_eq(cut_short.status, 1, "%s", cut_short.err);
    finish(holder, SIGKILL);
}
