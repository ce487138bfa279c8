#include "runtime/base/memory.h"
#include "tests/support/shell.h"

TestSuite(block_commands, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

#define HELLO "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"
#define BLOCK "blockfetch --offline block"

Test(block_commands, a_block_is_cached_unless_pinned)
{
    cr_assert_str_eq(run_ok("printf 'hello world' | " BLOCK " put"), HELLO);
    cr_assert_str_eq(run_ok(BLOCK " get ipfs://" HELLO), "hello world");
    cr_assert_str_eq(run_ok(BLOCK " stat --json " HELLO),
                     "{\"cid\":\"" HELLO "\",\"codec\":\"raw\",\"size\":11}");
    write_random_file("largest", 2 * MIB, 1);
    const char *pinned = run_ok(BLOCK " put --pin --hash blake2b-256 largest");
    run_ok("blockfetch gc && " BLOCK " get %s | cmp - largest", pinned);
    run_failing(3, HELLO, BLOCK " stat " HELLO);
}

Test(block_commands, a_path_leads_to_its_block)
{
    run_ok("mkdir d && printf 'hello world' > d/f");
    const char *root = run_ok("blockfetch put --raw-leaves d");
    cr_assert_str_eq(run_ok(BLOCK " get %s/f", root), "hello world");
    assert_contains(run_ok(BLOCK " stat %s/f", root), HELLO);
    assert_contains(run_ok(BLOCK " stat %s", root), "dag-pb");
}

Test(block_commands, bad_blocks_and_options_are_refused)
{
    run_failing(4, "over the limit of 2 MiB", "head -c 2097153 /dev/zero | " BLOCK " put -");
    run_failing(4, "malformed dag-pb", "echo text | " BLOCK " put --codec dag-pb");
    run_failing(2, "is not a codec", BLOCK " put --codec yaml");
    run_failing(2, "sha1 is refused", BLOCK " put --hash sha1");
    run_failing(2, "none is made", BLOCK " put --name n");
    run_failing(2, "is not a CID", BLOCK " get nonsense");
    run_failing(3, HELLO, "echo '{\"/\":\"" HELLO "\"}' | " BLOCK " put --codec dag-json --pin");
}
