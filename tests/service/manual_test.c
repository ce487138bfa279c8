#include "tests/support/shell.h"

#define CHECK_LINKS "python3 $SOURCE_DIR/tests/service/check_links.py "

TestSuite(manual, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

Test(manual, every_link_resolves_and_every_page_is_linked)
{
    const char *faults = run_ok(CHECK_LINKS "$SOURCE_DIR");
    cr_assert_str_empty(faults, "%s", faults);
}

Test(manual, broken_links_are_noticed)
{
    run_ok("mkdir docs && echo '# A `b`, c' | tee docs/a.md >docs/lost.md && "
           "echo '[1](docs/a.md#a-b-c) [2](docs/a.md#d) [3](b.md)' >README.md");
    cr_assert_str_eq(run_ok(CHECK_LINKS "."), "README.md: docs/a.md#d leads nowhere\n"
                                              "README.md: b.md leads nowhere\n"
                                              "docs/lost.md: no link leads here");
}

Test(manual, has_the_glob_rules_of_the_help)
{
    const char *rules =
        run_ok("sed -n '/^```text/,/^```$/ { /^```/!p }' $SOURCE_DIR/docs/reference/globs.md");
    const char *section = sandbox_printf("\n\n%s\n\nExamples:", rules);
    assert_contains(rules, "Globs:");
    assert_contains(run_ok("blockfetch get --help"), section);
    assert_contains(run_ok("blockfetch put --help"), section);
}
