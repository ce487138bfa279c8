#include "runtime/base/memory.h"
#include "tests/support/nodes.h"

#include <signal.h>
#include <stdlib.h>

TestSuite(jobs, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 180);

static const char *await_state(const char *id, const char *state)
{
    return run_until_ok("blockfetch jobs --json | grep '^{\"id\":%s,\"state\":\"%s\"'", id, state);
}

// The peer gets the directory and its 4 MiB file, but not its small one.
static const char *share_most_of_a_tree(const struct test_node *peer)
{
    run_ok("mkdir tree && echo last >tree/small");
    write_random_file("tree/large", 4 * MIB, 1);
    const char *root = run_ok("blockfetch --repo whole put tree");
    run_ok("%s put tree/large && blockfetch --repo whole block get %s | "
           "%s block put - --codec dag-pb",
           peer->cli, root, peer->cli);
    return root;
}

Test(jobs, wait_exits_as_the_job_did)
{
    const struct test_node peer = blockfetch_start("peer", "");
    blockfetch_start("repo", "");
    write_random_file("file", 2 * MIB, 1);
    const char *cid = run_ok("%s put file", peer.cli);
    const char *add = sandbox_printf("blockfetch pin add --background --peer %s", peer.address);
    cr_assert_str_eq(run_ok("%s %s --max-size 1MiB", add, cid), "1");
    run_failing(5, "job 1: it is larger than --max-size", "blockfetch jobs wait 1");
    assert_contains(run_ok("blockfetch jobs wait $(%s %s --name data)", add, cid), "done");
    run_ok("blockfetch gc && blockfetch pin ls data && blockfetch cat %s --offline | cmp - file",
           cid);
    run_failing(
        3, "job 3: ",
        "blockfetch jobs wait $(%s $(blockfetch put -n - <<<x) --timeout 200ms --attempts 2)", add);
    assert_contains(await_state("3", "failed"), "\"attempts\":2");
    assert_contains(run_ok("blockfetch jobs"), "last error: it is larger");
    run_failing(1, "already ended", "blockfetch jobs cancel 2");
    run_failing(3, "no such job", "blockfetch jobs wait 4");
    run_failing(2, "job x", "blockfetch jobs cancel x");
}

Test(jobs, keep_their_blocks_and_sources_across_retries_and_restarts)
{
    const struct test_node peer = blockfetch_start("peer", "");
    const char *root = share_most_of_a_tree(&peer);
    setenv("BLOCKFETCH_CACHE_SIZE", "1MiB", 1);
    struct test_node node = blockfetch_start("repo", "");
    run_ok("blockfetch pin add %s --background --name tree --peer %s --timeout 2s", root,
           peer.address);
    run_until_ok("blockfetch jobs --json | grep '\"retrying\".*\"bytes\":419.*\"error\"' && "
                 "blockfetch gc");
    finish(node.pid, SIGKILL);

    run_failing(0, "no daemon is running", "blockfetch gc && blockfetch jobs");
    run_failing(2, "only a daemon", "blockfetch jobs wait 1");
    cr_assert_neq(run("blockfetch daemon --deadline 10s --listen %.*s",
                      (int)(strstr(peer.address, "/p2p") - peer.address), peer.address)
                      .status,
                  0);
    cr_assert_gt(status_figure(&node, "claimed_bytes"), 4 * MIB);
    finish(blockfetch_start("repo", "").pid, SIGTERM);

    run_ok("%s put tree/small", peer.cli);
    node = blockfetch_start("repo", "");
    run_ok("blockfetch jobs wait 1");
    cr_assert_lt(status_figure(&node, "fetched_bytes"), KIB);
    cr_assert_eq(status_figure(&node, "claimed_bytes"), 0);
    finish(node.pid, SIGKILL);
    run_ok("blockfetch jobs wait 1 && blockfetch fsck && blockfetch pin ls tree");
    run_ok("blockfetch get %s -o out --offline && " SAME_TREES "tree out", root);
}

Test(jobs, share_what_they_hold_and_can_be_cancelled)
{
    const struct test_node peer = blockfetch_start("peer", "");
    const char *root = share_most_of_a_tree(&peer);
    const struct test_node node = blockfetch_start("repo", "");
    run_ok("for i in {1..6}; do echo %s recursive name$i; done | "
           "blockfetch pin add - --background --peer %s --timeout 1h",
           root, peer.address);
    run_until_ok("blockfetch jobs --json | grep '\"id\":1,.*\"bytes\":419'");
    const pid_t waiter = start("blockfetch jobs wait 1");
    run_ok("blockfetch jobs cancel 1 6");
    const struct outcome waited = finish(waiter, 0);
    cr_assert_eq(waited.status, 1);
    assert_contains(waited.err, "cancelled");
    await_state("5", "running");

    finish(node.pid, SIGKILL);
    run_ok("blockfetch jobs cancel 2 3 4 5 && blockfetch gc");
    cr_assert_eq(status_figure(&node, "blocks"), 0);
    blockfetch_start("repo", "");
    cr_assert_str_eq(run_ok("blockfetch jobs | grep -c cancelled"), "6");
}

Test(jobs, only_the_last_ended_ones_are_kept_and_no_id_comes_twice)
{
    const struct test_node node = blockfetch_start("repo", "");
    const char *cid = run_ok("echo x | blockfetch put - --no-pin");
    run_failing(
        3, "not in the store",
        "blockfetch jobs wait $(blockfetch pin add $(blockfetch put -n - <<<y) --background "
        "--offline)");
    run_ok("for i in {1..300}; do echo %s recursive name$i; done | "
           "blockfetch pin add - --background | cmp - <(seq 2 301)",
           cid);
    run_until_ok("test $(blockfetch jobs --json | wc -l) = 101 && blockfetch jobs wait 301");
    cr_assert_eq(status_figure(&node, "pins"), 300);
    finish(node.pid, SIGTERM);
    blockfetch_start("repo", "");
    await_state("1", "failed");
    cr_assert_str_eq(run_ok("blockfetch jobs --json | wc -l"), "101");
    cr_assert_str_eq(run_ok("blockfetch pin add %s --background", cid), "302");
}

Test(jobs, the_last_100_failed_ones_are_kept_and_an_older_id_is_unknown)
{
    blockfetch_start("repo", "");
    const char *absent = run_ok("blockfetch put -n - <<<absent");
    const char *add = "blockfetch pin add --background --offline";
    run_failing(3, "not in the store", "blockfetch jobs wait $(%s %s)", add, absent);
    run_ok("printf '%s\\n%%.0s' {1..100} | %s -", absent, add);
    run_until_ok("test \"$(blockfetch jobs | awk '$2 == \"failed\" {print $1}')\" = \"$(seq 2 "
                 "101)\" && blockfetch jobs --json | awk '/\"id\":1,/ { exit 1 }'");
    run_failing(3, "no such job", "blockfetch jobs wait 1");
}

Test(jobs, a_list_past_the_limit_says_where_it_stopped_and_what_to_do)
{
    blockfetch_start("repo", "");
    run_ok("printf \"$(blockfetch put -n - <<<absent)\\n%%.0s\" {1..10001} >list");
    const struct outcome outcome =
        run_failing(1, "after the first 8192 of 10001 pins: 8192 jobs are unfinished",
                    "blockfetch pin add --background - <list | wc -l");
    assert_contains(outcome.err, "give the rest once some have ended");
    cr_assert_str_eq(outcome.out, "8192");
}
