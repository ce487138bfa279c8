#include "tests/support/shell.h"

TestSuite(ls, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 60);

Test(ls, lists_a_whole_tree_by_path)
{
    const char *cid =
        run_ok("mkdir -p d/a/{b,empty} && touch d/z d/a/b/c && ln -s z d/link && blockfetch put d");
    cr_assert_str_eq(run_ok("blockfetch ls -r %s | xargs", cid), "a a/b a/b/c a/empty link z");
    cr_assert_str_eq(run_ok("blockfetch ls -r %s/a/ | xargs", cid), "b b/c empty");
    assert_contains(run_ok("blockfetch ls -lr %s | tr -s ' '", cid), " file 0 a/b/c\n");
    assert_contains(run_ok("blockfetch ls -r --json %s", cid),
                    "\"name\":\"c\",\"path\":\"a/b/c\"}");
}

Test(ls, sizes_are_rounded_on_a_terminal_alone)
{
    const char *cid = run_ok("mkdir d && truncate -s 1536K d/f && blockfetch put d");
    assert_contains(run_ok("blockfetch ls -l %s", cid), " 1572864 f");
    assert_contains(run_ok("script -qec 'blockfetch ls -l %s' /dev/null", cid), " 1.5 MiB f");
}

Test(ls, json_tells_a_name_that_is_not_utf8_from_its_escaped_form)
{
    const char *cid = run_ok(
        "mkdir d && touch d/$'\\xff' 'd/\\xff' && ln -s $'\\xfe' d/link && blockfetch put d");
    const char *listed = run_ok("blockfetch ls -l --json %s", cid);
    assert_contains(listed, "\"name\":\"\\\\xff\"}");
    assert_contains(listed, "\"name\":\"\\\\xff\",\"name_base64\":\"/w==\"}");
    assert_contains(listed, "\"target_base64\":\"/g==\"");
    assert_contains(run_ok("blockfetch car export --json %s -o $'\\xff'", cid),
                    "\"path_base64\":\"/w==\"");
    assert_contains(run_ok("blockfetch status --json --repo $'\\xfe'"), "\"repo_base64\":\"/g==\"");
}
