#include "tests/cli/sample_tree.h"
#include "tests/support/nodes.h"
#include "tests/support/skip.h"

#include <signal.h>

TestSuite(one_copy, .init = sample_tree_enter, .fini = sandbox_leave, .timeout = 240);

enum { TREE_BYTES = 3000000, DIRECTORY_BYTES = 5000 };

static const struct test_node own = { .cli = "blockfetch" };

static void assert_only_references(void)
{
    cr_assert_geq(status_figure(&own, "referenced_bytes"), TREE_BYTES);
    cr_assert_lt(status_figure(&own, "pinned_bytes") + status_figure(&own, "cached_bytes"),
                 DIRECTORY_BYTES);
}

static void assert_has_tree(const char *root)
{
    run_ok("rm -rf again; blockfetch get %s -o again --offline --no-store; " SAME_TREES
           "tree again",
           root);
}

Test(one_copy, nocopy_gives_the_cid_of_a_plain_put)
{
    static const char *const options[] = { "", "--profile unixfs-v1-2025", "--chunker buzhash -w",
                                           "--trickle --chunker rabin --hash blake3",
                                           "--preserve-mode --preserve-mtime -L" };
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *root = run_ok("rm -rf repo; blockfetch put --nocopy tree %s", options[i]);
        cr_assert_str_eq(root, run_ok("blockfetch put --repo plain tree %s", options[i]));
        cr_assert_lt(status_figure(&own, "pinned_bytes"), 40000);
        run_ok("cmp <(blockfetch car export %s --offline) <(blockfetch car export %s --repo plain)",
               root, root);
    }
    assert_contains(run_ok("blockfetch pin ls"), "(by reference)");
    assert_contains(run_ok("blockfetch status"), "referenced in files");
    run_ok("blockfetch put --nocopy tree --name data; blockfetch pin ls data | blockfetch pin add "
           "- --offline");
    cr_assert_str_eq(run_ok("blockfetch pin ls data --json | grep -c referenced_blocks || true"),
                     "0");
}

Test(one_copy, nocopy_is_refused_where_it_cannot_work)
{
    run_failing(2, "read again", "blockfetch put --nocopy - < tree/a.txt");
    run_failing(2, "--nocopy", "blockfetch put --nocopy <(cat tree/a.txt)");
    run_failing(2, "needs --from", "blockfetch pin add %s --nocopy", put("-n tree"));
    cr_assert_str_empty(run_ok("blockfetch pin ls"));

    const struct test_node server = blockfetch_start("server", "");
    const char *root = run_ok("%s put tree", server.cli);
    blockfetch_start("repo", "--control-group $(id -gn)");
    run_failing(2, "from a group", "blockfetch put --nocopy tree");
    run_ok("blockfetch get %s -o out --peer %s; rm -r out", root, server.address);
    assert_has_tree(root);
}

Test(one_copy, a_node_in_another_mount_namespace_gets_copies)
{
    const char *inside =
        "unshare -cm --keep-caps sh -c 'mount -t tmpfs none hidden; cp tree/a.txt hidden";
    if (run("unshare -cm true").status != 0)
        skip_test("this user cannot make a mount namespace");
    const struct test_node server = blockfetch_start("server", "");
    const char *root = run_ok("%s put tree", server.cli);
    blockfetch_start("repo", "");
    run_ok("mkdir hidden; echo secret > hidden/a.txt");
    run_failing(2, "sees another file", "%s; blockfetch put --nocopy hidden/a.txt'", inside);
    run_ok("%s; blockfetch get %s -o hidden/out --peer %s'", inside, root, server.address);
    cr_assert_eq(status_figure(&own, "referenced_bytes"), 0);
    assert_has_tree(root);
}

Test(one_copy, a_pin_adopts_files_and_fetches_no_leaf)
{
    const struct test_node server = blockfetch_start("server", "");
    const char *root = run_ok("%s put tree --trickle --chunker buzhash", server.cli);
    const char *adopt =
        sandbox_printf("blockfetch pin add %s --peer %s --from mine/", root, server.address);
    run_ok("cp -a tree mine; touch mine/extra");
    cr_assert_str_eq(run_ok("%s --nocopy --name data", adopt),
                     sandbox_printf("pinned %s data", root));
    assert_only_references();
    assert_has_tree(root);

    run_ok("rm -r repo; %s; mv mine moved", adopt);
    assert_has_tree(root);
    run_ok("rm -r repo; blockfetch get %s -o moved --update --pin --peer %s; mv moved mine", root,
           server.address);
    assert_has_tree(root);
    cr_assert_lt(status_figure(&server, "served_bytes"), 3 * DIRECTORY_BYTES);

    run_ok("rm -r repo; printf x | dd of=mine/sub/big.bin bs=1 seek=2000000 conv=notrunc");
    run_failing(4, "mine/sub/big.bin: has other content", "%s --nocopy", adopt);
    run_failing(4, "mine/a.txt: is missing", "cp tree/sub/big.bin mine/sub; rm mine/a.txt; %s",
                adopt);
    cr_assert_str_empty(run_ok("blockfetch pin ls"));
}

Test(one_copy, an_output_stands_for_its_data)
{
    const struct test_node server = blockfetch_start("server", "");
    run_ok("cp tree/sub/big.bin tree/twin; truncate -s 2M tree/holes");
    const char *root = run_ok("%s put tree", server.cli);
    const char *get = sandbox_printf("blockfetch get --peer %s", server.address);
    run_ok("%s %s -o out", get, root);
    assert_only_references();
    assert_has_tree(root);

    // The pin reads the output, and no longer needs it.
    const uint64_t served = status_figure(&server, "served_bytes");
    run_ok("blockfetch pin add %s --peer %s; rm -r out", root, server.address);
    cr_assert_eq(status_figure(&server, "served_bytes"), served);
    assert_has_tree(root);

    run_ok("rm -r repo; %s %s -o out --copy; rm -r out", get, root);
    assert_has_tree(root);
    run_ok("rm -r repo; %s %s -o out --no-store", get, root);
    cr_assert_eq(status_figure(&own, "referenced_bytes"), 0);

    // Nothing is written by these: all is there, in the output or in a stage.
    run_ok("rm -r repo; %s %s -o out", get, root);
    assert_has_tree(root);
    run_ok("rm -r repo; mv out .out.blockfetch-part; %s %s -o out", get, root);
    assert_has_tree(root);

    run_ok("rm -r repo out; printf '%s/sub\\tone\\n%s/a.txt\\ttwo' | %s --list - -o all", root,
           root, get);
    run_ok("%s %s -o some --include 'holes'", get, root);
    assert_only_references();
    run_ok(
        "for f in sub/big.bin a.txt holes; do blockfetch cat --offline %s/$f | cmp - tree/$f; done",
        root);
}

Test(one_copy, an_update_reuses_the_output_that_it_replaces)
{
    static const char *const methods[] = { "", "--atomic", "--file-by-file" };
    const struct test_node server = blockfetch_start("server", "");
    const char *get =
        sandbox_printf("blockfetch get --peer %s -o out --update --delete", server.address);
    run_ok("%s $(%s put tree)", get, server.cli);
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        // Each leaf moves within the file that is being replaced.
        run_ok("cd tree/sub; (dd if=big.bin bs=256K skip=1 count=10; head -c 262144 big.bin; "
               "echo %zu) > new; mv new big.bin",
               i);
        const char *root = run_ok("%s put tree", server.cli);
        const uint64_t served = status_figure(&server, "served_bytes");
        run_ok("%s %s %s; " SAME_TREES "tree out", get, root, methods[i]);
        cr_assert_lt(status_figure(&server, "served_bytes") - served, DIRECTORY_BYTES);
        assert_has_tree(root);
    }
}

Test(one_copy, many_references_wait_on_the_disk)
{
    const struct test_node server = blockfetch_start("server", "");
    const char *root = run_ok("%s put tree --chunker size-150", server.cli);
    run_ok("blockfetch get %s -o out --peer %s", root, server.address);
    assert_has_tree(root);
}

Test(one_copy, a_changed_file_gives_no_wrong_byte)
{
    static const char *const changes[] = {
        "printf no | dd of=data/file bs=1 seek=1500000 conv=notrunc; touch -r original data/file",
        "truncate -s 1000000 data/file",
        "head -c 3000000 /dev/urandom > new; touch -r original new; mv new data/file",
        "rm data/file; mkfifo data/file",
        "mv data moved",
    };
    const struct test_node node = blockfetch_start("repo", "--http 127.0.0.1:0");
    const char *restore = "rm -rf data moved; mkdir data; cp -p original data/file";
    run_ok("mv tree/sub/big.bin original; %s", restore);
    const char *root = put("--nocopy data/file");
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        run_ok("%s", changes[i]);
        run_failing(3, "/data/file", "blockfetch cat %s --offline > part", root);
        run_ok("cmp -n $(stat -c %%s part) part original");
        run_failing(3, "/data/file",
                    "blockfetch get %s -o out --offline; s=$?; test ! -e out && exit $s", root);
        run_failing(3, "/data/file", "blockfetch pin add %s --name copy --offline", root);
        cr_assert_neq(
            run(": > part; curl -sf -o part %s/ipfs/%s", daemon_gateway(&node), root).status, 0);
        run_ok("cmp -n $(stat -c %%s part) part original");
        cr_assert_null(
            strstr(run("curl -si -r 1500000-1500009 %s/ipfs/%s", daemon_gateway(&node), root).out,
                   "data/file"));
        run_ok("%s; blockfetch cat %s --offline | cmp - original", restore, root);
    }
}

Test(one_copy, kubo_fetches_from_an_output_and_past_one_that_has_changed)
{
    struct test_node kubo = kubo_init("KUBO", "kubo");
    run_ok("%s config --json Experimental.FilestoreEnabled true", kubo.cli);
    const char *root = run_ok("%s --repo-dir $PWD/kubo add -Qr --nocopy $PWD/tree", kubo.cli);
    kubo_start(&kubo);
    const struct test_node whole = blockfetch_start("repo", "");
    const struct test_node changed = blockfetch_start("changed", "");
    run_ok("cp -a tree mine; blockfetch pin add %s --from mine --nocopy --peer %s", root,
           kubo.address);
    assert_only_references();
    finish(kubo.pid, SIGKILL);
    run_ok("%s get %s -o out --peer %s", changed.cli, root, whole.address);

    struct test_node reader = kubo_init("KUBO", "reader");
    kubo_start(&reader);
    run_ok("%s swarm connect %s", reader.cli, changed.address);
    run_ok("%s --timeout 40s get %s -o first; " SAME_TREES "tree first; %s repo gc", reader.cli,
           root, reader.cli);
    run_ok("rm out/a.txt; printf wrong | dd of=out/sub/big.bin bs=1 seek=1500000 conv=notrunc");
    run_ok("%s swarm connect %s", reader.cli, whole.address);
    run_ok("%s --timeout 40s get %s -o second; " SAME_TREES "tree second", reader.cli, root);
    run_ok("rm -r out; blockfetch --repo third get %s -o third-out --peer %s --peer %s; " SAME_TREES
           "tree third-out",
           root, changed.address, whole.address);
}

Test(one_copy, copies_share_pages_where_the_file_system_can)
{
    if (run("truncate -s 320M image && mkfs.xfs -q image && mkdir disk && unshare -m mount -o loop "
            "image disk")
            .status != 0)
        skip_test("this user cannot make and mount an XFS image");
    write_random_file("original", 16 * MIB + 5000, 2);
    run_ok(
        "unshare -m bash -eo pipefail -c '"
        "mount -o loop image disk; cp original disk/file; cd disk; export "
        "BLOCKFETCH_REPO=$PWD/repo;"
        "used() { sync -f .; df --output=used . | tail -1; }; blockfetch status;"
        "before=$(used); a=$(blockfetch put file); b=$(blockfetch put file --profile "
        "unixfs-v1-2025);"
        "c=$(blockfetch put file --nocopy --chunker size-524288); blockfetch pin add $c --offline;"
        "blockfetch put file; echo $before $(used) >&2; test $(($(used) - before)) -lt 8192;"
        "dd if=/dev/urandom of=file bs=1M count=16 conv=notrunc;"
        "for cid in $a $b $c; do blockfetch cat --offline $cid | cmp - ../original; done;"
        "blockfetch fsck; blockfetch pin rm $a $b $c; blockfetch gc; blockfetch fsck;"
        "test $(du -sk repo/store/segments | cut -f1) -le 16'");
}
