#include "tests/cli/sample_tree.h"
#include "tests/support/nodes.h"

#include <signal.h>

TestSuite(get_list, .init = sample_tree_enter, .fini = sandbox_leave, .timeout = 120);

Test(get_list, lines_are_taken_as_people_write_them)
{
    const char *root = put("tree --name data");
    run_ok("printf '\\xef\\xbb\\xbf%s/a.txt\\r\\n\\r\\n# note\\n  data/sub \\t deep/my copy \\r\\n"
           "%s/a.txt\\t\\n%s' > list",
           root, root, root);
    cr_assert_str_eq(run_ok("blockfetch get --list list -o all | LC_ALL=C sort"),
                     sandbox_printf("all/%s\nall/a.txt\nall/deep/my copy", root));
    run_ok(SAME_TREES "tree/sub 'all/deep/my copy'");
    run_ok(SAME_TREES "tree all/%s", root);
    assert_contains(run("blockfetch get --list - </dev/null").err, "lists nothing");
}

Test(get_list, a_bad_list_fetches_nothing)
{
    const char *get = "blockfetch get --list -";
    put("tree --name data");
    run_failing(2, "line 2: its output ./x is also that of line 1",
                "printf 'data\\tx/\\ndata/sub\\t./x' | %s", get);
    run_failing(2, "is inside that of line 3", "printf 'data\\tx/y\\ndata\\tx-\\ndata\\tx' | %s",
                get);
    run_failing(2, "line 2 (a tab, not a space", "printf 'data\\ndata out' | %s", get);
    run_failing(2, "more than a REF", "printf 'data\\ta\\tb' | %s", get);
    run_failing(2, "climbs out of all", "printf 'data\\ta/../../x' | %s -o all", get);
    run_failing(2, "NUL", "echo data | iconv -t UTF-16 | %s", get);
    run_failing(2, "No such file", "blockfetch get --list none");
    run_failing(2, "REF or --list", "%s data </dev/null", get);
    cr_assert_str_eq(run_ok("ls -A | xargs"), "repo tree");
}

Test(get_list, one_that_cannot_be_had_holds_up_no_other)
{
    const struct test_node server = blockfetch_start("server", "");
    const char *root = run_ok("%s put tree", server.cli);
    const char *absent = run_ok("echo absent | blockfetch put -n -");
    run_ok("echo %s > list; for i in $(seq 20); do printf '%s/a.txt\\tout/%%s\\n' $i; done >> list",
           absent, root);
    const pid_t get = start("blockfetch get --list list --timeout 10m --peer %s", server.address);
    run_until_ok("test $(ls out | wc -l) = 20");
    const struct outcome stopped = finish(get, SIGTERM);
    assert_contains(stopped.err, "the same command resumes");
    assert_contains(run_failing(3, "1 of 21 failed", "blockfetch get --list list --offline").err,
                    "line 1: ");
}
