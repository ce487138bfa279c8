// Several real processes at once, and sources that go away in the middle of a fetch.
#include "tests/support/nodes.h"

#include <signal.h>
#include <time.h>

TestSuite(swarm, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 180);

static double now_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct test_node start_seeder(const char *repo, const char *options, const char **cid)
{
    const struct test_node seeder = blockfetch_start(repo, options);
    *cid = run_ok("%s put file", seeder.cli);
    return seeder;
}

static void assert_fetched(pid_t fetch, const char *copy)
{
    const struct outcome outcome = finish(fetch, 0);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    run_ok("cmp file %s", copy);
}

Test(swarm, three_kubos_with_a_third_of_the_blocks_each)
{
    write_random_file("file", 12 * MIB, 1);
    const char *peers = "";
    const char *cid = NULL;
    for (int i = 0; i < 3; i++) {
        struct test_node kubo = kubo_init("KUBO", sandbox_printf("kubo%d", i));
        cid = run_ok("%s add -Q --pin=false --chunker=size-32768 file", kubo.cli);
        run_ok("{ echo %s; %s refs -r %s; } | awk 'NR %% 3 != %d' >others", cid, kubo.cli, cid, i);
        run_ok("%s block rm -q $(cat others)", kubo.cli);
        kubo_start(&kubo);
        peers = sandbox_printf("%s --peer %s", peers, kubo.address);
    }
    const struct test_node daemon = blockfetch_start("repo", "");
    run_ok("blockfetch get %s %s -o copy && cmp file copy", cid, peers);
    cr_assert_eq(status_figure(&daemon, "duplicate_bytes"), 0);
}

// Each denied want holds one of Kubo's 1024 places until it is cancelled.
Test(swarm, more_misses_than_kubo_keeps_wants_for_hide_no_block)
{
    write_random_file("file", 2400 * 2 * KIB, 6);
    struct test_node kubo = kubo_init("KUBO", "kubo");
    const char *cid =
        run_ok("%s add -Q --pin=false --raw-leaves --chunker=size-2048 file", kubo.cli);
    run_ok("%s refs -r %s | grep ^bafk | sed -n 1,1500p | xargs %s block rm -q", kubo.cli, cid,
           kubo.cli);
    kubo_start(&kubo);
    const struct test_node daemon = blockfetch_start("repo", "");
    run_failing(3, "does not have it",
                "blockfetch get %s --keep-going --timeout 8s --peer %s -o copy", cid, kubo.address);
    cr_assert_eq(status_figure(&daemon, "timeouts"), 1500);
}

Test(swarm, blocks_are_served_from_a_cold_disk)
{
    write_random_file("file", 16 * MIB, 7);
    const char *cid = NULL;
    const struct test_node seeder = start_seeder("seeder", "", &cid);
    run_ok(
        "find seeder/store/segments -type f -exec dd if={} iflag=nocache count=0 status=none ';'");
    run_ok("blockfetch get %s --peer %s -o copy && cmp file copy", cid, seeder.address);
}

// The timeout is the measure of what is lost: no block may wait longer for the other seeder.
static void lose_one_of_two_seeders(int signal)
{
    write_random_file("file", 16 * MIB, 2);
    const char *cid = NULL;
    const struct test_node lost = start_seeder("lost", "--upload-rate 4MiB", &cid);
    const struct test_node kept = start_seeder("kept", "--upload-rate 4MiB", &cid);
    const pid_t fetch = start("blockfetch get %s --timeout 3s --peer %s --peer %s -o copy", cid,
                              lost.address, kept.address);
    await_figure_at_least(&lost, "served_bytes", 2 * MIB);
    kill(lost.pid, signal);
    assert_fetched(fetch, "copy");
    cr_assert_gt(status_figure(&kept, "served_bytes"), 8 * MIB);
}

Test(swarm, a_seeder_is_killed_while_another_remains)
{
    lose_one_of_two_seeders(SIGKILL);
}

Test(swarm, a_seeder_is_stopped_while_another_remains)
{
    lose_one_of_two_seeders(SIGSTOP);
}

Test(swarm, the_only_seeder_is_killed_and_started_again)
{
    write_random_file("file", 8 * MIB, 3);
    const char *cid = NULL;
    const struct test_node seeder = start_seeder("seeder", "--upload-rate 1MiB", &cid);
    const pid_t fetch = start("blockfetch get %s --peer %s -o copy", cid, seeder.address);
    await_figure_at_least(&seeder, "served_bytes", 2 * MIB);
    finish(seeder.pid, SIGKILL);
    const int length = (int)(strstr(seeder.address, "/p2p/") - seeder.address);
    const struct test_node again =
        blockfetch_start("seeder", sandbox_printf("--listen %.*s", length, seeder.address));
    assert_fetched(fetch, "copy");
    cr_assert_gt(status_figure(&again, "served_bytes"), 0);
}

// A busy machine can only make it slower, so the other bound is shown on the virtual clock.
static void fetch_at_two_mib_a_second(const char *seeder_options, const char *fetch_options)
{
    write_random_file("file", 8 * MIB, 5);
    const char *cid = NULL;
    const struct test_node seeder = start_seeder("seeder", seeder_options, &cid);
    const double started = now_seconds();
    run_ok("blockfetch get %s %s --timeout 2s --peer %s -o copy", cid, fetch_options,
           seeder.address);
    cr_assert_gt(now_seconds() - started, 4 / 1.1);
    run_ok("cmp file copy");
    cr_assert_lt(status_figure(&seeder, "served_bytes"), 8 * MIB + 512 * KIB);
}

Test(swarm, the_upload_rate_holds_and_causes_no_timeout)
{
    fetch_at_two_mib_a_second("--upload-rate 2MiB", "");
}

Test(swarm, the_download_rate_holds_and_causes_no_timeout)
{
    fetch_at_two_mib_a_second("", "--download-rate 2MiB");
}
