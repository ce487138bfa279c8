#include "runtime/base/memory.h"
#include "tests/support/shell.h"

TestSuite(complete, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

Test(complete, offers_only_what_may_follow)
{
    static const char *const cases[][2] = {
        { "car ''", "export import" },
        { "--repo get bl", "block" },
        { "get ''", "" },
        { "put ''", "<files>" },
        { "put a ''", "" },
        { "get --ann", "" },
        { "daemon --ann", "--announce" },
        { "get --timeout ''", "" },
        { "get -o ''", "<files>" },
        { "--network ''", "public private" },
        { "--network=private ver", "verify" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_assert_str_eq(run_ok("blockfetch complete -- %s | cut -f1 | xargs", cases[i][0]),
                         cases[i][1], "%s", cases[i][0]);
    run_ok("test ! -e repo");
}

static void press_tab_in(const char *shell)
{
    run_ok("touch 'some file'");
    cr_assert_str_eq(
        run_ok("$SOURCE_DIR/tests/cli/press_tab.zsh %s 'blockfetch dae' "
               "'blockfetch car ex' 'blockfetch get ipfs://x --keep' "
               "'blockfetch --network pr' 'blockfetch id --network=pr' "
               "'blockfetch put so' 'blockfetch get x --output=so' 'blockfetch cat so'",
               shell),
        "blockfetch daemon\n"
        "blockfetch car export\n"
        "blockfetch get ipfs://x --keep-going\n"
        "blockfetch --network private\n"
        "blockfetch id --network=private\n"
        "blockfetch put some file\n"
        "blockfetch get x --output=some file\n"
        "blockfetch cat so");
}

Test(complete, in_bash)
{
    press_tab_in("bash");
}

Test(complete, in_zsh)
{
    press_tab_in("zsh");
}
