// Every shape that Kubo writes, carried over in a CAR file, reads as it does there.
#include "tests/support/fixtures.h"
#include "tests/support/nodes.h"

#include <stdlib.h>

static struct test_node kubo;

static void set_up(void)
{
    sandbox_enter();
    setenv("BLOCKFETCH_OFFLINE", "true", 1);
}

TestSuite(read_shapes, .init = set_up, .fini = sandbox_leave, .timeout = 240);

static void make_tree(void)
{
    kubo = kubo_init("KUBO", "kubo");
    run_ok("mkdir -p tree/many tree/empty && cd tree && : > nothing && ln -s many/7 link && "
           "head -c 600000 /dev/zero > zeroes && for i in $(seq 40); do echo $i > many/$i; done");
    write_random_file("tree/random", 700000, 1);
}

static void assert_reads(const char *add_options)
{
    const char *root = run_ok("%s add -Qr %s tree", kubo.cli, add_options);
    run_ok("%s dag export %s > kubo.car && blockfetch car import kubo.car", kubo.cli, root);
    run_ok("blockfetch car export %s | cmp - kubo.car # %s", root, add_options);
    run_ok("rm -rf out; blockfetch get %s -o out && " SAME_TREES "tree out # %s", root,
           add_options);
    run_ok("blockfetch verify %s tree && test $(blockfetch cat %s/many/17) = 17", root, root);
}

Test(read_shapes, layouts_and_chunkers)
{
    make_tree();
    assert_reads("--trickle --chunker size-1000");
    assert_reads("--chunker rabin-512-1024-4096 --raw-leaves");
    assert_reads("--chunker buzhash --cid-version 1");
    assert_reads("--inline --inline-limit 100 --chunker size-40000");
}

Test(read_shapes, hashes)
{
    make_tree();
    assert_reads("--hash blake2b-256");
    assert_reads("--hash sha3-512 --raw-leaves=false");
    const char *weak = run_ok("%s add -Q --hash sha1 tree/random", kubo.cli);
    run_failing(4, "sha1", "blockfetch get %s -o weak", weak);
}

Test(read_shapes, shards_of_any_fanout)
{
    make_tree();
    assert_reads("--max-directory-links 2 --max-hamt-fanout 8");
    assert_reads("--max-directory-links 2 --max-hamt-fanout 1024");
}

Test(read_shapes, modes_and_mtimes)
{
    make_tree();
    run_ok("chmod 750 tree/random tree/many && chmod 604 tree/nothing && "
           "touch -h -d @1000000000.5 tree/* tree");
    assert_reads("--preserve-mode --preserve-mtime");
    run_ok("diff <(cd tree; stat -c '%%n %%a %%y' . *) <(cd out; stat -c '%%n %%a %%y' . *)");
}

Test(read_shapes, one_block_under_several_cids_is_exported_as_by_kubo)
{
    kubo = kubo_init("KUBO", "kubo");
    const char *v0 = run_ok("echo text | %s add -Q", kubo.cli);
    const char *v1 = run_ok("%s cid base32 %s", kubo.cli, v0);
    const char *root = run_ok(
        "printf '{\"zz\":{\"/\":\"%s\"},\"b\":[{\"/\":\"%s\"},{\"/\":\"%s\"}]}' | %s dag put", v0,
        v1, v1, kubo.cli);
    run_ok("%s dag export %s > kubo.car && blockfetch car import kubo.car", kubo.cli, root);
    run_ok("blockfetch car export %s | cmp - kubo.car", root);
    cr_assert_str_eq(run_ok("blockfetch cat %s/b/1", root), "text");
}

Test(read_shapes, public_car_files_export_as_from_kubo)
{
    kubo = kubo_init("KUBO", "kubo");
    const char *cars = sandbox_printf("$(find %s -name '*.car' -not -name '*missing-block*') %s",
                                      fixture_path("gateway-conformance"),
                                      fixture_path("kubo/lotus_devnet_genesis.car"));
    run_ok("set -e; for car in %s; do %s dag import $car; done", cars, kubo.cli);
    run_ok("set -e; for root in $(%s pin ls -q -t recursive); do %s dag export $root > kubo.car; "
           "blockfetch car import kubo.car; blockfetch car export $root | cmp - kubo.car; done",
           kubo.cli, kubo.cli);
}
