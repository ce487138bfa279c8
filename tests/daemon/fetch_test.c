// Fetching between our own nodes, through the CLI.
#include "tests/support/dag_builder.h"
#include "tests/support/nodes.h"
#include "tests/support/skip.h"

#include <blockfetch_version.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

TestSuite(fetch, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 180);

#define ABSENT "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"

Test(fetch, a_cat_of_77_mib_goes_on_past_128_acquires)
{
    const struct test_node seeder = blockfetch_start("seeder", "");
    const struct test_node daemon = blockfetch_start("repo", "");
    write_random_file("file", 77 * MIB, 1);
    const char *cid = run_ok("%s put file", seeder.cli);
    run_ok("blockfetch connect %s", seeder.address);
    const uint64_t before = status_figure(&daemon, "acquires");

    run_ok("blockfetch cat %s | cmp - file", cid);

    cr_assert_gt(status_figure(&daemon, "acquires") - before, 128);
    cr_assert_geq(status_figure(&daemon, "fetched_bytes"), 77 * MIB);
    assert_contains(run_ok("blockfetch peers"), "blockfetch/" BLOCKFETCH_VERSION ", outbound, tls");
    finish(seeder.pid, SIGTERM);
    run_ok("blockfetch --offline cat %s | cmp - file", cid);
}

Test(fetch, reading_many_small_stored_blocks_makes_budget_yields)
{
    write_random_file("file", 200000, 1);
    const char *cid = run_ok("blockfetch put file --chunker size-64");
    const struct test_node daemon = blockfetch_start("repo", "--provide off");
    const uint64_t before = status_figure(&daemon, "budget_yields");
    run_ok("blockfetch cat %s | cmp - file", cid);
    cr_assert_gt(status_figure(&daemon, "budget_yields"), before);
}

Test(fetch, works_over_ipv6_a_dns_name_and_noise)
{
    const struct test_node seeder = blockfetch_start("seeder", "--security noise");
    const char *cid = run_ok("echo near | %s put -", seeder.cli);
    const char *by_name = sandbox_printf("/dns4/localhost%s", strstr(seeder.address, "/tcp/"));
    cr_assert_str_eq(run_ok("blockfetch cat %s --peer %s", cid, by_name), "near");

    if (run("grep -q ' lo$' /proc/net/if_inet6").status != 0)
        skip_test("this machine has no IPv6 loopback");
    const struct test_node six = blockfetch_start("six", "--listen /ip6/::1/tcp/0");
    cid = run_ok("echo six | %s put -", six.cli);
    cr_assert_str_eq(run_ok("blockfetch cat %s --peer %s", cid, six.address), "six");
}

Test(fetch, a_cid_that_nobody_has_exits_3_after_30_seconds)
{
    const struct test_node first = blockfetch_start("first", "");
    const struct test_node second = blockfetch_start("second", "");
    const time_t started = time(NULL);
    const struct outcome outcome =
        run_failing(3, ABSENT, "blockfetch get " ABSENT " -o out --peer %s --peer %s",
                    first.address, second.address);
    cr_assert_geq(time(NULL) - started, 30);
    assert_contains(outcome.err, "30s");
    assert_contains(outcome.err, id_of_node(&first));
    assert_contains(outcome.err, id_of_node(&second));
    cr_assert_str_eq(run_ok("ls -A"), "first\nrepo\nsecond");
}

// With a timeout this long, only failing at once passes.
Test(fetch, unreachable_sources_are_explained_at_once)
{
    const struct test_node gone = blockfetch_start("gone", "");
    const struct test_node other = blockfetch_start("other", "");
    finish(gone.pid, SIGTERM);
    const char *impostor =
        sandbox_printf("$(dirname %s)/$(blockfetch --repo third id)", other.address);
    const struct outcome outcome =
        run_failing(3, "refused", "blockfetch cat " ABSENT " --timeout 1h --peer %s --peer %s",
                    gone.address, impostor);
    assert_contains(outcome.err, id_of_node(&other));
    run_failing(3, "refused", "blockfetch connect %s", gone.address);
    run_failing(3, "no source to ask", "blockfetch cat " ABSENT " --timeout 1h");
}

Test(fetch, a_slow_transfer_and_a_slow_reader_outlive_the_timeout)
{
    const struct test_node seeder = blockfetch_start("seeder", "--upload-rate 256KiB");
    write_random_file("file", MIB, 1);
    const char *cid = run_ok("%s put file --chunker size-16384", seeder.cli);
    run_ok("blockfetch cat %s --peer %s --timeout 2s | (sleep 3; cmp - file)", cid, seeder.address);
}

// What floods in past the node's bound on memory is let go, and so would be fetched twice.
Test(fetch, size_hints_that_lie_do_not_flood_a_slow_reader)
{
    struct dag_builder builder = dag_builder_of(1);
    struct built leaves[48];
    uint8_t *data = memory_zeroed(2, MIB);
    for (size_t i = 0; i < COUNT_OF(leaves); i++) {
        data[0] = (uint8_t)i;
        leaves[i] = named(sandbox_printf("%02zu", i),
                          build_block(&builder, CODEC_RAW, view_of(data, 2 * MIB)));
        leaves[i].dag_size = 1;
    }
    free(data);
    const struct built root = build_directory(&builder, leaves, COUNT_OF(leaves));
    dag_builder_write_car(&builder, "dag.car");
    dag_builder_fini(&builder);
    const struct test_node seeder = blockfetch_start("seeder", "");
    const struct test_node daemon = blockfetch_start("repo", "");
    run_ok("%s car import dag.car", seeder.cli);

    run_ok("blockfetch car export %s --peer %s | (sleep 3; wc -c)", cid_format(&root.cid).text,
           seeder.address);

    cr_assert_lt(status_figure(&daemon, "fetched_bytes"), 120 * MIB);
}

Test(fetch, a_named_peer_is_the_only_one_asked)
{
    const struct test_node holder = blockfetch_start("holder", "");
    const struct test_node empty = blockfetch_start("empty", "");
    blockfetch_start("repo", sandbox_printf("--peer %s", holder.address));
    const char *cid = run_ok("echo secret | %s put -", holder.cli);
    run_failing(3, cid, "blockfetch cat %s --peer %s --timeout 1s", cid, empty.address);
    run_failing(3, "is not in the store", "blockfetch cat %s --offline", cid);
    cr_assert_str_eq(run_ok("blockfetch cat %s --peer %s --discover", cid, empty.address),
                     "secret");
}

Test(fetch, a_helper_serves_nothing_to_the_peers_it_dials)
{
    const char *cid = run_ok("echo private | blockfetch put -");
    const struct test_node curious = blockfetch_start("curious", "");
    start("blockfetch cat " ABSENT " --peer %s", curious.address);
    const char *helper = run_until_ok("%s peers | grep -o '12D3.*'", curious.cli);
    cr_assert_str_neq(helper, run_ok("blockfetch id"));
    run_failing(3, helper, "%s cat %s --timeout 2s", curious.cli, cid);
}
