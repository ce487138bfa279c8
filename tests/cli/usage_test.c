#include "cli/commands/command.h"
#include "tests/support/shell.h"

#include <blockfetch_version.h>

TestSuite(usage, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

#define EMPTY_FILE "QmbFMke1KXqnYyBBWxB74N4c5SBnJMVAiMNRcGu6x1AwQH"

Test(usage, every_command_has_help_with_examples_and_makes_no_repository)
{
    const char *overview = run_ok("blockfetch --help");
    for (const struct command *const *command = commands; *command != NULL; command++) {
        assert_contains(overview, (*command)->summary);
        assert_contains(run_ok("blockfetch %s --help", (*command)->name), "Examples:\n");
        run_ok("blockfetch %s --help | awk 'length > 80 { exit 1 }'", (*command)->name);
    }
    run_ok("blockfetch --help | awk 'length > 80 { exit 1 }'");
    cr_assert_str_eq(run_ok("blockfetch --version"), "blockfetch " BLOCKFETCH_VERSION);
    run_ok("test ! -e repo");
}

Test(usage, mistakes_exit_2_and_name_the_cause)
{
    run_failing(2, "no command", "blockfetch");
    run_failing(2, "the nearest is daemon", "blockfetch deamon");
    run_failing(2, "use put", "blockfetch add file");
    run_failing(2, "the nearest is car export", "blockfetch car exprot");
    run_failing(2, "the nearest is --timeout", "blockfetch cat --timout 1s " EMPTY_FILE);
    run_failing(2, "too few arguments", "blockfetch get");
    run_failing(2, "too many arguments", "blockfetch id now");
    run_failing(2, "needs a value", "blockfetch get " EMPTY_FILE " -o");
    run_failing(2, "--output is empty", "blockfetch get " EMPTY_FILE " -o ''");
    run_failing(2, "the whole DAG", "blockfetch get " EMPTY_FILE " --pin --no-store");
    run_failing(2, "need --pin", "blockfetch get " EMPTY_FILE " --name kept");
    run_failing(2, "does not go with --update", "blockfetch get " EMPTY_FILE " -o - --update");
    run_failing(2, "is not a CID", "blockfetch cat Qmshort");
    run_failing(2, "--peer", "blockfetch cat " EMPTY_FILE " --peer 127.0.0.1:4001");
    run_failing(2, "webrtc-direct",
                "blockfetch connect /ip4/127.0.0.1/udp/1/webrtc-direct/p2p/$(blockfetch id)");
    run_failing(2, "\\x1b[2J", "blockfetch $'\\e[2J'");
    run_failing(2, "\"status\":2}", "blockfetch nonsense --json");
}

Test(usage, advice_is_given_only_where_it_fits)
{
    static const char *const cases[][2] = {
        { "put --only-hash f", "use --hash-only" },
        { "put --pin f", "it pins unless" },
        { "put --to-files f", "no option --to-files (see blockfetch put --help)" },
        { "--update get", "a command's own options follow it" },
        { "--timout 1s get", "the nearest is --timeout" },
        { "rm x", "use pin rm" },
        { "gte x", "is not a command" },
        { "bitswap", "not a command (see blockfetch --help)" },
        { "pin " EMPTY_FILE, "not a command (see blockfetch pin --help)" },
        { "get " EMPTY_FILE " out", "from \"out\" on" },
        { "get " EMPTY_FILE " \u2013o out", "typographic dash" },
        { "get " EMPTY_FILE " --offline false", "--NAME=false" },
        { "put ''", "PATH is empty" },
        { "get https://example.org/a.zip", "\"https://example.org/a.zip\" is not a CID" },
        { "get " EMPTY_FILE "\u200b", "perhaps an invisible one" },
        { "get $(blockfetch id)", "write /ipns/ before it" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        run_failing(2, cases[i][1], "blockfetch %s", cases[i][0]);
    run_failing(4, "write /ipns/ before it",
                "blockfetch ls k51qzi5uqu5dlvj2baxnqndepeb86cbk3ng7n3i46uzyxzyqj2xjonzllnv0v8");
}

Test(usage, an_option_is_not_taken_for_a_file_name)
{
    run_failing(2, "--output needs a value", "blockfetch get bafkqaaa -o --update");
    run_failing(2, "needs two dashes: --output=x", "blockfetch get bafkqaaa -output=x");
    run_ok("blockfetch get bafkqaaa --output=--update && blockfetch get bafkqaaa -o --x");
    cr_assert_str_eq(run_ok("LC_ALL=C ls | xargs"), "--update --x repo");
}

Test(usage, lists_lines_and_files_are_bounded)
{
    const char *gateways = "seq -f gateway=http://127.0.0.1:1/%g";
    run_ok("blockfetch --offline cat bafkqaaa $(%s 4096 | sed s/^/--/)", gateways);
    run_failing(2, "more than 4096 times",
                "%s 20000 >repo/blockfetch.conf && blockfetch --offline daemon --deadline 1m",
                gateways);
    run_ok("rm repo/blockfetch.conf");

    const char *pin = "blockfetch pin add - <list";
    run_failing(2, "line 2 of the input is too long",
                "printf 'bafkqaaa\\n%%16385s\\n' bafkqaaa >list && %s", pin);
    cr_assert_str_empty(run_ok("blockfetch pin ls"));
    run_ok("printf '%%16384s\\n' bafkqaaa >list && %s", pin);

    run_ok("printf '#%%62s\\n' {1..16384} >repo/blockfetch.conf && blockfetch status");
    run_failing(2, "too large", "echo >>repo/blockfetch.conf && blockfetch status");
}

Test(usage, options_may_stand_anywhere)
{
    run_ok("printf hello >./-f && blockfetch --repo=r put --timeout 5s -- -f >cid");
    run_ok("blockfetch get -oone $(cat cid) --repo r && blockfetch --repo r get $(cat cid) "
           "--output=two");
    cr_assert_str_eq(run_ok("cat one two"), "hellohello");
}

Test(usage, the_deadline_ends_a_command_that_is_blocked_on_its_input)
{
    run_ok("mkfifo never");
    run_failing(3, "the deadline of 300ms has passed", "blockfetch put - --deadline 300ms <>never");
}

Test(usage, a_result_that_cannot_be_written_is_a_failure)
{
    run_failing(5, "No space left", "blockfetch id >/dev/full");
}
