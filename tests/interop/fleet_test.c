// Real processes that fetch one root together.
#include "tests/support/nodes.h"

#include <signal.h>

TestSuite(real_fleet, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 180);

enum { SIZE = 3 * MIB };

static pid_t start_member(const char *name, const char *command, const char *cid, const char *peer)
{
    return start("blockfetch --repo %s %s %s --swarm --peer %s", name, command, cid, peer);
}

static void assert_succeeds(pid_t command)
{
    const struct outcome outcome = finish(command, 0);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
}

// The seeder is held up until all have started, so that a loaded machine leaves nobody behind.
static void await_members(const struct test_node *seeder, const char *repos)
{
    run_until_ok("for repo in %s; do blockfetch --repo $repo status --json | grep -q "
                 "'\"wants\":[1-9]'; done",
                 repos);
    kill(seeder->pid, SIGCONT);
}

Test(real_fleet, members_with_and_without_a_daemon_spare_the_seeder)
{
    run_ok("mkdir tree && for i in $(seq 40); do seq $i 300 >tree/$i; done");
    write_random_file("tree/large", SIZE, 1);
    const struct test_node seeder = blockfetch_start("seeder", "--upload-rate 1MiB");
    const char *cid = run_ok("%s put tree --chunker size-65536", seeder.cli);
    const struct test_node daemon = blockfetch_start("d", "");
    kill(seeder.pid, SIGSTOP);
    const pid_t members[] = { start_member("a", "get -o a.out", cid, seeder.address),
                              start_member("b", "get -o b.out", cid, seeder.address),
                              start_member("c", "pin add", cid, seeder.address),
                              start_member("d", "get -o d.out", cid, seeder.address) };
    await_members(&seeder, "a b c d");
    for (size_t i = 0; i < COUNT_OF(members); i++)
        assert_succeeds(members[i]);
    run_ok("blockfetch --repo c get --offline %s -o c.out", cid);
    run_ok("for out in a b c d; do " SAME_TREES "tree $out.out; done");
    cr_assert_lt(status_figure(&seeder, "served_bytes"), 3 * SIZE);
    cr_assert_gt(status_figure(&daemon, "served_bytes"), 0);
}

// A helper seeds nothing and is public, so whatever it gives, it gives as a member.
Test(real_fleet, a_member_gives_nothing_to_one_that_was_not_introduced)
{
    write_random_file("file", SIZE, 2);
    const struct test_node seeder = blockfetch_start("seeder", "--upload-rate 64KiB");
    const char *cid = run_ok("%s put file --chunker size-16384", seeder.cli);
    const pid_t member =
        start_member("member", "get -o out --listen /ip4/127.0.0.1/tcp/0", cid, seeder.address);
    await_figure_at_least(&seeder, "served_bytes", 64 * KIB);
    const char *address = run_until_ok("blockfetch --repo member --listen /ip4/127.0.0.1/tcp/0 "
                                       "status --json | grep -o '/ip4/127[^\"]*'");
    run_failing(3, "does not have it",
                "blockfetch --repo stranger block get %s --swarm --timeout 2s --peer %s", cid,
                address);
    run_ok("blockfetch --repo introduced block get %s --swarm --peer %s >/dev/null", cid,
           seeder.address);
    finish(member, SIGKILL);
}

Test(real_fleet, daemons_that_name_each_other_trade_beside_a_kubo)
{
    write_random_file("file", SIZE, 3);
    struct test_node kubo = kubo_init("KUBO", "kubo");
    const char *cid = run_ok("%s add -Q --chunker=size-32768 file", kubo.cli);
    kubo_start(&kubo);
    const struct test_node a = blockfetch_start("a", "--download-rate 1MiB");
    const struct test_node b = blockfetch_start("b", "--download-rate 1MiB");
    kill(kubo.pid, SIGSTOP);
    const pid_t first = start_member("a", "get -o a.out", cid,
                                     sandbox_printf("%s --peer %s", kubo.address, b.address));
    const pid_t second = start_member("b", "get -o b.out", cid,
                                      sandbox_printf("%s --peer %s", kubo.address, a.address));
    await_members(&kubo, "a b");
    assert_succeeds(first);
    assert_succeeds(second);
    run_ok("cmp file a.out && cmp file b.out");
    cr_assert_gt(status_figure(&a, "served_bytes") + status_figure(&b, "served_bytes"), SIZE / 4);
}

Test(real_fleet, daemons_that_meet_in_a_dht_trade_beside_a_kubo)
{
    write_random_file("file", SIZE, 4);
    struct test_node kubo = kubo_init("KUBO", "kubo");
    const char *cid = run_ok("%s add -Q --chunker=size-32768 file", kubo.cli);
    run_ok("%s config Routing.Type dht", kubo.cli);
    kubo_start(&kubo);
    const char *options = sandbox_printf("--download-rate 1MiB --bootstrap %s", kubo.address);
    const struct test_node a = blockfetch_start("a", options);
    const struct test_node b = blockfetch_start("b", options);
    run_until_ok("%s routing provide %s; %s providers %s; %s providers %s; %s peers | grep %s",
                 kubo.cli, cid, a.cli, cid, b.cli, cid, a.cli, id_of_node(&b));
    kill(kubo.pid, SIGSTOP);
    const pid_t first = start("%s get %s --swarm -o a.out", a.cli, cid);
    const pid_t second = start("%s get %s --swarm -o b.out", b.cli, cid);
    await_members(&kubo, "a b");
    assert_succeeds(first);
    assert_succeeds(second);
    run_ok("cmp file a.out && cmp file b.out");
    cr_assert_gt(status_figure(&a, "served_bytes") + status_figure(&b, "served_bytes"), SIZE / 4);
}

Test(real_fleet, a_member_needs_the_cache)
{
    run_failing(2, "does not go with --no-store", "blockfetch get bafkqaaa --swarm --no-store");
}
