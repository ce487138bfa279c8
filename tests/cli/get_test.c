// The reading commands on ordinary content.
#include "tests/cli/sample_tree.h"
#include "tests/support/nodes.h"
#include "tests/support/skip.h"

#include <signal.h>

TestSuite(get, .init = sample_tree_enter, .fini = sandbox_leave, .timeout = 120);

Test(get, files_and_trees_get_their_default_names)
{
    const char *root = put("tree");
    cr_assert_str_eq(run_ok("blockfetch get %s", root), root);
    run_ok(SAME_TREES "tree %s", root);
    cr_assert_str_eq(run_ok("blockfetch get ipfs://%s/sub/big.bin", root), "big.bin");
    run_ok("cmp big.bin tree/sub/big.bin && blockfetch get %s/sub/big.bin -o - | cmp - big.bin",
           root);
    run_ok("blockfetch get %s/link && test $(readlink link) = sub/b.txt", root);
    run_ok("mkdir here && cd here && blockfetch --repo ../repo get %s -o . && " SAME_TREES
           "../tree .",
           root);
    run_failing(3, "no entry named \"none\"", "blockfetch get %s/sub/none", root);
    run_ok("blockfetch get %s -o not/there/yet", root);
    run_ok(SAME_TREES "tree not/there/yet");
    run_failing(3, "", "blockfetch --repo other --offline get %s -o no/where", root);
    run_ok("test ! -e no");
    run_failing(2, "special file", "mkfifo pipe; blockfetch get %s/a.txt -o pipe", root);
    run_failing(2, "--delete needs --update", "blockfetch get %s --delete", root);
    cr_assert_str_eq(run_ok("find . -name '*.blockfetch-part'"), "");
}

Test(get, cat_ls_stat_and_resolve)
{
    const char *root = put("tree");
    run_ok("cmp <(blockfetch cat %s/sub/big.bin --offset 262140 --length 300000) "
           "<(tail -c +262141 tree/sub/big.bin | head -c 300000)",
           root);
    cr_assert_str_eq(run_ok("blockfetch cat %s/a.txt --length 0", root), "");
    cr_assert_str_eq(run_ok("blockfetch cat %s/a.txt --offset 9", root), "");
    run_failing(1, "is a directory", "blockfetch cat %s", root);
    run_failing(5, "No space left", "blockfetch cat %s/a.txt >/dev/full", root);
    const struct outcome closed = run("blockfetch cat %s/sub/big.bin | head -c 1 | wc -c", root);
    cr_assert(closed.status == 128 + SIGPIPE && closed.err[0] == '\0');

    cr_assert_str_eq(run_ok("blockfetch ls %s | xargs", root), "a.txt empty link nothing sub");
    const char *big = put("tree/sub/big.bin");
    assert_contains(run_ok("blockfetch ls -l %s/sub | tr -s ' '", root),
                    sandbox_printf("%s file 3000000 big.bin", big));
    cr_assert_str_eq(run_ok("blockfetch resolve /ipfs/%s/sub/big.bin", root), big);
    assert_contains(run_ok("blockfetch --json stat %s", big), "\"type\":\"file\",\"size\":3000000");
    assert_contains(run_ok("blockfetch stat %s | tr -s ' '", root), "type directory\n");
}

Test(get, what_differs_is_left_alone_unless_told)
{
    const char *get = sandbox_printf("blockfetch get %s -o out", put("tree"));
    run_ok("%s", get);
    run_ok("rm out/a.txt; echo mine > out/sub/b.txt; chmod 600 out/sub/b.txt");
    run_failing(4, "out/sub/b.txt: already exists and differs", "%s", get);
    cr_assert_str_eq(run_ok("test ! -e out/a.txt; cat out/sub/b.txt"), "mine");

    run_ok("touch out/extra out/sub/.hidden");
    run_ok("printf X | dd of=out/sub/big.bin seek=999 conv=notrunc");
    run_ok("%s --update", get);
    run_ok("rm out/sub/.hidden; test -e out/extra");
    run_ok(SAME_TREES "-x extra tree out");
    cr_assert_str_eq(run_ok("stat -c %%a out/sub/b.txt"), "600");
    run_failing(4, "\"extra\" is not in the DAG", "%s", get);

    run_ok("rm -r out/a.txt out/nothing out/sub/deep; mkdir -p out/nothing/x");
    run_ok("touch out/sub/deep out/empty/.x; ln -sfn elsewhere out/link");
    run_failing(4, "--update --delete", "%s --update", get);
    run_ok("test ! -e out/a.txt");
    run_ok("%s --update --delete --hidden", get);
    run_ok(SAME_TREES "tree out");
    assert_contains(run_ok("%s --json", get), "\"files\":0,\"bytes\":0");
}

Test(get, include_and_exclude)
{
    const char *get = sandbox_printf("blockfetch get %s", put("tree"));
    run_ok("%s -o a --include '*.bin'", get);
    cr_assert_str_eq(files_in("a"), "sub sub/big.bin sub/deep sub/deep/c.bin");
    run_ok("%s -o b --include sub --exclude '*.bin'", get);
    cr_assert_str_eq(files_in("b"), "sub sub/b.txt sub/deep");
    run_ok("%s -o c --include 'sub/*/c.*' && %s -o c --include ./a.txt", get, get);
    cr_assert_str_eq(files_in("c"), "a.txt sub sub/deep sub/deep/c.bin");
    run_ok("touch c/old.bin c/old.txt && %s -o c --include '*.bin' --update --delete", get);
    cr_assert_str_eq(files_in("c"), "a.txt old.txt sub sub/big.bin sub/deep sub/deep/c.bin");
}

Test(get, a_glob_that_ends_in_a_slash_matches_only_directories)
{
    run_ok("echo file > tree/deep");
    const char *get = sandbox_printf("blockfetch get %s", put("tree"));
    run_ok("%s -o a --exclude deep/ --exclude empty/", get);
    cr_assert_str_eq(files_in("a"), "a.txt deep link nothing sub sub/b.txt sub/big.bin");
    run_ok("%s -o b --include deep/", get);
    cr_assert_str_eq(files_in("b"), "sub sub/deep sub/deep/c.bin");
    run_ok("touch b/mine && mkdir b/old && %s -o b --include '*/' --update --delete", get);
    cr_assert_str_eq(files_in("b"), "empty mine sub sub/b.txt sub/big.bin sub/deep sub/deep/c.bin");
}

Test(get, an_include_that_matches_nothing_makes_nothing)
{
    const char *get = sandbox_printf("blockfetch get %s -o new/out", put("tree"));
    run_failing(3, "'*.none' matches nothing", "%s --include '*.none'", get);
    run_failing(3, "'a.txt/' matches nothing", "%s --include '*.bin' --include a.txt/", get);
    run_failing(3, "not excluded", "%s --include '*.bin' --exclude sub", get);
    run_failing(3, "matches nothing", "blockfetch get %s/a.txt --include '*.bin'", put("tree"));
    run_failing(2, "braces", "%s --include '*.{bin,txt}'", get);
    run_failing(2, "braces", "%s --exclude '*.{bin,txt}'", get);
    cr_assert_str_eq(run_ok("ls -A | xargs"), "repo tree");
    run_ok("%s --include '**/*.bin' --include new/out/a.txt --include empty/", get);
    cr_assert_str_eq(files_in("new/out"), "a.txt empty sub sub/big.bin sub/deep sub/deep/c.bin");
}

Test(get, zero_blocks_become_holes)
{
    run_ok("truncate -s 8MiB sparse; echo middle >> sparse; truncate -s 16MiB sparse");
    run_ok("blockfetch get %s -o out", put("sparse"));
    run_ok("cmp sparse out; test $(du -k out | cut -f1) -lt 1024");
}

Test(get, a_pins_name_is_a_reference)
{
    const char *root = put("tree --name 'my sets/v1.0'");
    cr_assert_str_eq(run_ok("blockfetch resolve 'my sets/v1.0/'"), root);
    cr_assert_str_eq(run_ok("blockfetch cat 'my sets/v1.0/sub/b.txt'"), "two");
    cr_assert_str_eq(run_ok("blockfetch get 'my sets/v1.0'"), "v1.0");
    run_ok("blockfetch verify 'my sets/v1.0' v1.0");
    assert_contains(run_ok("blockfetch pin add 'my sets/v1.0' --name again"), root);
    run_failing(2, "nor has a pin that name", "blockfetch ls 'my sets'");
    run_failing(2, "", "blockfetch --repo none ls mistyped");
    run_ok("test ! -e none");
}

Test(get, verify_takes_globs)
{
    const char *verify = sandbox_printf("blockfetch verify %s tree", put("tree"));
    run_ok("rm -r tree/a.txt tree/sub/deep; touch tree/new.log");
    assert_contains(run_ok("%s --include b.txt", verify), "in what the globs select");
    run_ok("%s --exclude tree/a.txt --exclude deep/ --exclude '*.log'", verify);
    cr_assert_str_eq(run_failing(4, "1 difference", "%s --include '*.bin'", verify).out,
                     "missing tree/sub/deep/c.bin");
    run_failing(3, "matches nothing", "%s --include '*.none'", verify);
    run_failing(2, "negation", "%s --exclude '!b.txt'", verify);
}

Test(get, verify_tells_symlinks_from_what_they_lead_to)
{
    run_ok("mkdir links copies; ln -s ../tree/a.txt ../tree/sub links; cp -rL links/. copies");
    const char *of_data = put("-L links");
    const char *of_links = put("--dereference-symlinks=false links");
    run_failing(4, "-L compares", "blockfetch verify %s links", of_data);
    run_ok("blockfetch verify -L %s links", of_data);
    run_failing(4, "2 differences", "blockfetch verify %s copies", of_links);
    run_failing(4, "2 differences", "blockfetch verify -L %s links", of_links);
    assert_contains(run_ok("blockfetch verify %s links", of_links), "2 symlinks only as text");
}

Test(get, verify_names_every_difference)
{
    const char *root = put("tree");
    assert_contains(run("touch tree/.x; blockfetch verify %s tree/", root).err, "hidden extra");
    run_ok("blockfetch verify %s tree && blockfetch verify %s/a.txt tree/a.txt", root, root);
    run_ok("blockfetch verify %s/link tree/link && blockfetch verify %s/sub/b.txt tree/link", root,
           root);
    run_ok("ln -s tree alias && blockfetch verify %s alias/", root);
    run_ok("cd tree && rm -r sub/deep nothing && mkdir nothing && touch empty/new && "
           "echo ONE > a.txt && printf X | dd of=sub/big.bin seek=999 conv=notrunc");
    cr_assert_str_eq(run_failing(4, "5 differences", "blockfetch verify %s tree | sort", root).out,
                     "differs tree/a.txt: has other content\n"
                     "differs tree/nothing: is a directory instead of a file\n"
                     "differs tree/sub/big.bin: has other content\n"
                     "extra tree/empty/new\n"
                     "missing tree/sub/deep");
}

Test(get, verify_tells_a_raw_leaf_from_other_content_without_its_block)
{
    const char *root = run_ok("blockfetch put --hash-only --raw-leaves tree/a.txt");
    const char *verify = sandbox_printf("blockfetch --offline verify %s", root);
    run_ok("%s tree/a.txt", verify);
    assert_contains(run_failing(4, "", "%s tree/sub/b.txt", verify).out, "has other content");
    assert_contains(run_failing(4, "", "%s tree/empty", verify).out, "instead of a file");
}

// Leaves are hashed ahead in ever longer runs; these lie at their edges.
Test(get, verify_finds_one_changed_byte_in_any_leaf_of_a_long_file)
{
    static const char *const layouts[] = { "", "--raw-leaves" };
    static const unsigned leaves[] = { 1, 2, 4, 5, 10, 11, 22, 23, 46, 47, 78, 79, 80 };
    run_ok("seq 999999 >numbers && head -c $((80 * 65536 + 9)) numbers >file");
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        const char *root = put(sandbox_printf("file --chunker size-65536 %s", layouts[i]));
        run_ok("blockfetch verify %s file", root);
        for (size_t j = 0; j < COUNT_OF(leaves); j++) {
            run_ok("cp file copy && printf X | dd of=copy bs=1 seek=%u conv=notrunc",
                   leaves[j] * 65536 + 8);
            run_failing(4, "", "blockfetch verify %s copy", root);
        }
    }
}

Test(get, a_failed_write_leaves_no_output_and_can_be_run_again)
{
    const struct test_node node = blockfetch_start("repo", "");
    const char *root = put("tree");
    run_failing(5, "out/sub/big.bin: cannot write",
                "trap '' XFSZ; ulimit -f 1000; %s get %s -o out", node.cli, root);
    run_ok("test ! -e out && %s get %s -o out && " SAME_TREES "tree out", node.cli, root);
}

Test(get, car_export_replaces_only_when_told_and_leaves_nothing_on_failure)
{
    const char *root = put("tree");
    run_ok("blockfetch car export %s -o a.car && blockfetch car export %s | cmp - a.car", root,
           root);
    run_failing(4, "already exists", "blockfetch car export %s/sub -o a.car", root);
    run_ok("blockfetch car export %s/sub -o a.car --update", root);
    run_failing(3, root, "blockfetch --repo other --offline car export %s -o b.car", root);
    run_failing(2, "name of the CAR file", "blockfetch car export %s -o b.car/", root);
    run_ok("! ls -A | grep b.car");
    run_failing(2, "not for a terminal", "blockfetch car export %s >/dev/ptmx", root);
}

// With --no-store the repository has the nodes with links and no others. So whatever then succeeds
// offline has needed no leaf.
Test(get, only_what_is_not_on_the_disk_is_fetched)
{
    const struct test_node server = blockfetch_start("server", "");
    const char *root = run_ok("%s put tree", server.cli);
    run_ok("blockfetch get %s -o out --no-store --peer %s", root, server.address);
    run_failing(3, "big.bin", "blockfetch cat --offline %s/sub/big.bin", root);
    run_ok("blockfetch get --offline %s -o out --no-store && blockfetch verify --offline %s out",
           root, root);

    // Just one leaf is then stored, and it is the one that gets damaged.
    run_ok("blockfetch cat %s/sub/big.bin --offset 600000 --length 1 --peer %s", root,
           server.address);
    const char *damage = "printf XXXX | dd bs=1 seek=600000 conv=notrunc of=";
    run_ok("%sout/sub/big.bin && blockfetch get --offline %s -o out --update", damage, root);
    run_ok(SAME_TREES
           "tree out && mv out/sub/big.bin out/sub/.big.bin.blockfetch-part && "
           "%sout/sub/.big.bin.blockfetch-part && echo junk >> out/sub/.big.bin.blockfetch-part",
           damage);
    run_ok("touch out/stale && mv out .out.blockfetch-part && blockfetch get --offline %s -o out",
           root);
    run_ok(SAME_TREES "tree out && test ! -e .out.blockfetch-part");
}

Test(get, a_killed_get_resumes_and_a_second_one_is_refused_meanwhile)
{
    const struct test_node server = blockfetch_start("server", "--upload-rate 1MiB");
    const char *root = run_ok("%s put tree/sub/big.bin", server.cli);
    const char *get =
        sandbox_printf("blockfetch get %s -o out --no-store --peer %s", root, server.address);
    const pid_t first = start("%s", get);
    run_until_ok("test -s .out.blockfetch-part && kill -STOP %d", first);
    run_failing(1, "another blockfetch is writing it", "%s", get);
    finish(first, SIGKILL);
    run_ok("test ! -e out");
    const char *result = run_ok("%s --json", get);
    cr_assert_null(strstr(result, "\"bytes\":3000000"), "%s", result);
    run_ok("cmp out tree/sub/big.bin");
}

Test(get, without_the_store_no_leaf_is_fetched_twice)
{
    const struct test_node server = blockfetch_start("server", "");
    const struct test_node node = blockfetch_start("repo", "");
    write_random_file("tree/large", 30 * MIB, 2);
    run_ok("cp tree/large tree/sub/deep/copy && truncate -s 50MiB tree/zeroes");
    const char *get = sandbox_printf("blockfetch get -o out --no-store --peer %s", server.address);
    run_ok("%s %s && " SAME_TREES "tree out", get, run_ok("%s put tree", server.cli));
    const uint64_t first = status_figure(&node, "fetched_bytes");
    cr_assert_lt(first, 30 * MIB + 3000000 + 256 * KIB + 100000);

    // Comparing has to fetch this one, to learn that it is still a file.
    write_random_file("tree/a.txt", 200000, 3);
    run_ok("%s %s --update && " SAME_TREES "tree out", get, run_ok("%s put tree", server.cli));
    cr_assert_lt(status_figure(&node, "fetched_bytes") - first, 210000);
}

Test(get, delete_spares_what_is_excluded_and_the_repository)
{
    const char *get = sandbox_printf("blockfetch get %s", put("tree"));
    run_ok("%s -o out && mkdir -p out/old/a out/old/b && touch out/old/{a/x.keep,a/y,b/z}", get);
    run_ok("%s -o out --update --delete --exclude '*.keep'", get);
    cr_assert_str_eq(files_in("out/old"), "a a/x.keep");
    run_ok("rm out/a.txt && mv out/old out/a.txt");
    run_failing(5, "keep what is excluded", "%s -o out --update --delete --exclude '*.keep'", get);
    run_failing(2, "holds the repository", "%s -o . --update --delete", get);
    run_ok("test -e out/a.txt/a/x.keep && test -e tree");
}

Test(get, a_file_never_takes_the_place_of_a_directory_named_with_a_slash)
{
    const char *get = sandbox_printf("blockfetch get %s", put("tree"));
    run_failing(2, "names a directory", "%s/a.txt -o tree/ --update --delete", get);
    run_failing(2, "names a directory", "%s/a.txt -o tree/. --update --delete", get);
    run_failing(2, "names a directory", "%s/a.txt -o new/", get);
    run_ok("%s -o new/ && " SAME_TREES "tree new", get);
}

Test(get, free_space_is_that_of_an_output_that_is_a_mount_point)
{
    const char *mount = "mount -t tmpfs -o size=1m none outer && mkdir outer/out && "
                        "mount -t tmpfs -o size=9m none outer/out";
    if (run("mkdir outer && unshare -rm sh -c '%s'", mount).status != 0)
        skip_test("this user cannot mount");
    run_ok("unshare -rm sh -c '%s && blockfetch get %s -o outer/out'", mount, put("tree"));
}

Test(get, delete_stops_at_another_file_system)
{
    const char *get = sandbox_printf("blockfetch get %s -o out", put("tree"));
    const char *mount = "mount -t tmpfs none out/extra/disk";
    run_ok("%s && mkdir -p out/extra/disk", get);
    if (run("unshare -rm %s", mount).status != 0)
        skip_test("this user cannot mount");
    run_failing(5, "cannot delete extra",
                "unshare -rm sh -c '%s && touch out/extra/disk/precious; %s --update --delete; "
                "status=$?; test -e out/extra/disk/precious && exit $status'",
                mount, get);
}

Test(get, delete_removes_a_read_only_directory)
{
    const char *get = sandbox_printf("blockfetch get %s -o out", put("tree"));
    run_ok("%s && mkdir out/extra && touch out/extra/file && chmod 500 out/extra", get);
    run_ok("%s --update --delete && " SAME_TREES "tree out", get);
}

Test(get, without_the_store_a_missing_block_is_named)
{
    const char *root = put("tree");
    run_ok("blockfetch block get %s | blockfetch --repo bare block put --codec dag-pb -", root);
    const char *get = sandbox_printf("blockfetch --repo bare --offline get %s --no-store", root);
    run_failing(3, "is not in the store", "%s -o first", get);
    run_failing(3, "", "%s -o second --keep-going", get);
}

Test(get, a_missing_root_is_named_once)
{
    const char *root = run_ok("blockfetch put --hash-only tree");
    cr_assert_str_eq(run_failing(3, root, "blockfetch get --offline %s", root).err,
                     sandbox_printf("blockfetch: block %s is not in the store", root));
}

Test(get, pin_keeps_what_was_fetched)
{
    const struct test_node server = blockfetch_start("server", "");
    const char *root = run_ok("%s put tree", server.cli);
    run_ok("blockfetch get %s -o out --pin --name kept --peer %s", root, server.address);
    assert_contains(run_ok("blockfetch --json status"), "\"cached_bytes\":0,");
    run_failing(2, "--replace", "blockfetch get --offline %s/a.txt --pin --name kept", root);
    run_ok("blockfetch get --offline %s -o again && " SAME_TREES "tree again", root);
}
