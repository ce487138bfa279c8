// What crosses the wire between two of our nodes, by the seeder's count.
#include "tests/support/nodes.h"

#include <stdlib.h>

TestSuite(delta, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

Test(delta, text_is_compressed_on_a_slow_link)
{
    const struct test_node seeder = blockfetch_start("seeder", "--upload-rate 4M");
    run_ok("mkdir tree; seq -f 'line %%g of some text' 500000 >tree/large; "
           "head -c 1000000 tree/large | tac | split -b 5000 - tree/small");
    const char *cid = run_ok("%s put tree", seeder.cli);
    run_ok("blockfetch get %s --peer %s -o out && " SAME_TREES "tree out", cid, seeder.address);
    cr_assert_lt(status_figure(&seeder, "served_bytes"), 6 * MIB); // of 13
}

// Runs a get with those options, checks its output against `new`, and gives a figure of its result.
static uint64_t get_figure(const char *figure, const char *cid, const char *address,
                           const char *options)
{
    return strtoull(
        run_ok("rm -rf repo; blockfetch get %s --peer %s -o out --json %s >result; " SAME_TREES
               "new out; grep -oP '\"%s\": ?\\K\\d+' result",
               cid, address, options, figure),
        NULL, 10);
}

// `new` has what `old` has, in other files and at other offsets, and 12 bytes more.
static void make_versions(void)
{
    run_ok("mkdir -p old/here new/there");
    write_random_file("old/here/large", 3 * MIB, 1);
    write_random_file("old/here/moved", 700 * KIB, 2);
    write_random_file("old/here/small", 30 * KIB, 3);
    write_random_file("old/edited", 100 * KIB, 4);
    run_ok(
        "cp old/here/{moved,small} new/there; "
        "{ echo 123; head -c 2000000 old/here/large; echo 456; tail -c +2000001 old/here/large; } "
        ">new/shifted; { head -c 5000 old/edited; echo 789; tail -c +5001 old/edited; } "
        ">new/edited");
}

Test(delta, an_update_moves_little_more_than_what_is_new)
{
    make_versions();
    const struct test_node seeder = blockfetch_start("seeder", "");
    static const char *const ways[] = { "", "--profile unixfs-v1-2025",
                                        "--trickle --chunker buzhash" };
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        const char *cid = run_ok("rm -rf out; cp -r old out; %s put new %s", seeder.cli, ways[i]);
        const uint64_t before = status_figure(&seeder, "served_bytes");
        cr_assert_gt(get_figure("reused_bytes", cid, seeder.address, "--update --delete"),
                     3 * MIB + 828 * KIB, "%s", ways[i]);
        cr_assert_lt(status_figure(&seeder, "served_bytes") - before, 8 * KIB, "%s", ways[i]);
    }
}

Test(delta, seeds_are_used_and_left_alone_also_with_two_seeders)
{
    make_versions();
    const struct test_node first = blockfetch_start("first", "");
    const struct test_node second = blockfetch_start("second", "");
    const char *cid =
        run_ok("cp -r old kept; %s put new >/dev/null; %s put new", first.cli, second.cli);
    cr_assert_lt(
        get_figure("wire_bytes", cid, first.address,
                   sandbox_printf("--peer %s --seed old/here --seed old/edited", second.address)),
        8 * KIB);
    run_ok(SAME_TREES "old kept");
    run_failing(2, "--seed absent: No such file", "blockfetch get %s --seed absent", cid);
    run_failing(2, "neither a file nor a directory", "blockfetch get %s --seed /dev/null", cid);
}

Test(delta, an_insertion_far_into_a_file_is_found_before_anything_else_has_matched)
{
    run_ok("mkdir new out");
    write_random_file("out/data", 16 * MIB, 1);
    run_ok("{ head -c 14000000 out/data; echo 123; tail -c +14000001 out/data; } >new/data");
    const struct test_node seeder = blockfetch_start("seeder", "");
    cr_assert_lt(
        get_figure("wire_bytes", run_ok("%s put new", seeder.cli), seeder.address, "--update"),
        8 * KIB);
}

Test(delta, many_small_files_that_all_differ_cross_once_and_in_pieces)
{
    write_random_file("all", 28 * MIB, 1);
    run_ok("mkdir new out; split -b 250000 all out/; "
           "for f in out/*; do echo edit | cat - $f >new/${f#out/}; done");
    const struct test_node seeder = blockfetch_start("seeder", "");
    get_figure("wire_bytes", run_ok("%s put new", seeder.cli), seeder.address, "--update");
    cr_assert_lt(status_figure(&seeder, "served_bytes"), 200 * KIB);
}

Test(delta, content_that_is_one_block_comes_in_pieces_too)
{
    write_random_file("old", 200 * KIB, 1);
    const struct test_node seeder = blockfetch_start("seeder", "");
    const char *cid = run_ok("echo edit | cat - old >new; cp old out; %s put new", seeder.cli);
    get_figure("wire_bytes", cid, seeder.address, "--update");
    run_ok("rm out");
    get_figure("wire_bytes", run_ok("%s put new --profile unixfs-v1-2025", seeder.cli),
               seeder.address, "--seed old");
    run_ok("blockfetch put old --name data; blockfetch pin add %s --name data --replace --peer %s",
           cid, seeder.address);
    cr_assert_lt(status_figure(&seeder, "served_bytes"), 8 * KIB);
}

Test(delta, a_repository_among_the_seeds_is_no_old_data)
{
    run_ok("mkdir old new; blockfetch --repo old/node id; cp old/node/identity new/key");
    const struct test_node seeder = blockfetch_start("seeder", "");
    const char *cid = run_ok("%s put new", seeder.cli);
    cr_assert_eq(get_figure("reused_bytes", cid, seeder.address, "--seed old"), 0);
    run_ok("rm -r out; cp old/node/identity old/copy");
    cr_assert_gt(get_figure("reused_bytes", cid, seeder.address, "--seed old"), 0);
}

Test(delta, unrelated_old_data_costs_under_a_hundredth)
{
    run_ok("mkdir new");
    write_random_file("new/data", 6 * MIB, 1);
    write_random_file("old", 6 * MIB, 2);
    const struct test_node seeder = blockfetch_start("seeder", "");
    const char *cid = run_ok("%s put new", seeder.cli);
    cr_assert_eq(get_figure("reused_bytes", cid, seeder.address, "--seed old"), 0);
    cr_assert_lt(status_figure(&seeder, "served_bytes"), 6 * MIB * 101 / 100);
}

Test(delta, a_replaced_pin_is_old_data)
{
    make_versions();
    const struct test_node seeder = blockfetch_start("seeder", "");
    const char *cid = run_ok("blockfetch put old --name data >/dev/null; %s put new", seeder.cli);
    run_ok("blockfetch pin add %s --name data --replace --peer %s; "
           "blockfetch get --offline %s -o out; " SAME_TREES "new out",
           cid, seeder.address, cid);
    cr_assert_lt(status_figure(&seeder, "served_bytes"), 8 * KIB);
}

Test(delta, a_peer_that_was_not_named_learns_nothing_of_the_pieces_at_hand)
{
    make_versions();
    const struct test_node seeder = blockfetch_start("seeder", "");
    const struct test_node node = blockfetch_start("node", "");
    const char *cid =
        run_ok("mv new/edited .; rm -r new/*; mv edited new; %s connect %s >/dev/null; %s put new",
               seeder.cli, node.address, seeder.cli);
    // That another fetch names it makes no difference.
    start("%s block get %s --peer %s", node.cli,
          run_ok("echo absent >absent; blockfetch put absent"), seeder.address);
    await_figure_at_least(&seeder, "peer_wants", 1);
    run_ok("%s get %s -o out --seed old; " SAME_TREES "new out", node.cli, cid);
    cr_assert_gt(status_figure(&seeder, "served_bytes"), 100 * KIB);
}

Test(delta, beside_a_kubo_changed_blocks_are_left_to_our_own_node)
{
    write_random_file("all", 6 * MIB, 1);
    run_ok("mkdir new out; split -b 250000 all out/; "
           "for f in out/*; do echo edit | cat - $f >new/${f#out/}; done");
    struct test_node kubo = kubo_init("KUBO", "kubo");
    const char *cid = run_ok("%s add -rQ new", kubo.cli);
    kubo_start(&kubo);
    const struct test_node seeder = blockfetch_start("seeder", "");
    const struct test_node node = blockfetch_start("node", "");
    run_ok("%s put new; %s connect %s", seeder.cli, node.cli, seeder.address);
    run_ok("%s get %s -o out --update --peer %s --peer %s --json >result; " SAME_TREES "new out",
           node.cli, cid, seeder.address, kubo.address);
    cr_assert_lt(strtoull(run_ok("grep -oP '\"wire_bytes\": ?\\K\\d+' result"), NULL, 10), MIB);
}

Test(delta, from_kubo_moved_files_and_shifted_data_are_not_fetched)
{
    make_versions();
    struct test_node kubo = kubo_init("KUBO", "kubo");
    const char *cids[] = { run_ok("%s add -rQ new", kubo.cli),
                           run_ok("%s add -rQ --chunker rabin-16384 --raw-leaves new", kubo.cli) };
    kubo_start(&kubo);
    // The leaves that have an insertion, and at most one more after each.
    const uint64_t most[] = { 104 * KIB + 3 * 256 * KIB, 180 * KIB };
    for (size_t i = 0; i < COUNT_OF(cids); i++) {
        run_ok("rm -rf out");
        cr_assert_lt(get_figure("wire_bytes", cids[i], kubo.address, "--seed old"), most[i],
                     "%zu: %s", i, run_ok("cat result"));
    }
}
