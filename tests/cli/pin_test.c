#include "runtime/base/memory.h"
#include "tests/support/nodes.h"

#include <jansson.h>

TestSuite(pin, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 180);

static const char *cached(const char *text)
{
    return run_ok("echo %s | blockfetch put - --no-pin", text);
}

static const char *absent(const char *text)
{
    return run_ok("echo %s | blockfetch put - --hash-only", text);
}

static const char *names(void)
{
    return run_ok("blockfetch pin ls --json | sed 's/.*\"name\":\\(.*\\),\"blocks.*/\\1/' | "
                  "LC_ALL=C sort | paste -sd,");
}

Test(pin, a_name_moves_only_when_asked_and_once_the_new_dag_is_whole)
{
    const char *old = cached("old");
    const char *new = cached("new");
    cr_assert_str_eq(run_ok("blockfetch pin add %s --name 'my site'", old),
                     sandbox_printf("pinned %s my site", old));
    run_ok("blockfetch pin add %s --name 'my site'", old);
    run_failing(2, "--replace moves it", "blockfetch pin add %s --name 'my site'", new);
    run_failing(3, "not in the store", "blockfetch pin add %s --name 'my site' --replace --offline",
                absent("absent"));
    assert_contains(run_ok("blockfetch pin ls 'my site'"), old);
    run_ok("blockfetch pin add %s --name 'my site' --replace", new);
    cr_assert_str_eq(run_ok("blockfetch pin ls --json"),
                     sandbox_printf("{\"cid\":\"%s\",\"name\":\"my "
                                    "site\",\"blocks\":1,\"bytes\":12,\"audience\":\"private\"}",
                                    new));
    run_failing(3, "no pin has that root", "blockfetch pin ls %s", old);
}

Test(pin, wrong_usage_is_refused)
{
    const char *cid = cached("one");
    run_failing(2, "--name names one pin", "blockfetch pin add %s %s --name x", cid, cid);
    run_failing(2, "--replace needs --name", "blockfetch pin add %s --replace", cid);
    run_failing(2, "not both", "blockfetch pin add %s -", cid);
    run_failing(2, "nonsense", "blockfetch pin add nonsense");
    run_failing(2, "not text", "blockfetch pin add - </dev/zero");
    run_failing(2, "needs a daemon", "blockfetch pin add %s --background", cid);
    run_failing(2, "too few", "blockfetch pin rm");
    run_failing(5, "--max-size", "blockfetch pin add %s --max-size 5", cid);
    cr_assert_str_empty(names());
}

Test(pin, a_path_pins_only_what_it_leads_to)
{
    const char *root = run_ok("mkdir d; echo a >'d/a b'; echo c >d/c; blockfetch put d --no-pin");
    run_ok("echo '%s/a b' | blockfetch pin add - && blockfetch gc", root);
    cr_assert_str_eq(run_ok("blockfetch cat %s --offline", absent("a")), "a");
    run_failing(3, "", "blockfetch cat %s --offline", absent("c"));
}

Test(pin, removal_by_root_takes_no_pin_that_was_not_meant)
{
    const char *cid = cached("shared");
    run_ok("blockfetch pin add %s; for n in a b c; do blockfetch pin add %s --name $n; done", cid,
           cid);
    run_failing(0, "still pinned as \"a\", \"b\", \"c\"", "blockfetch pin rm %s", cid);
    run_failing(2, "give a name, or --all", "blockfetch pin rm %s", cid);
    run_failing(3, "1 of 2 were not removed", "blockfetch pin rm nothing b");
    cr_assert_str_eq(names(), "\"a\",\"c\"");
    run_ok("blockfetch gc && blockfetch cat %s --offline", cid);

    run_ok("blockfetch pin add %s --name %s", cached("other"), cid);
    run_failing(2, "name of one pin and the root of another", "blockfetch pin rm %s", cid);
    run_ok("blockfetch pin rm --name %s", cid);
    run_ok("blockfetch pin rm --all %s", cid);
    cr_assert_str_empty(names());
    run_ok("blockfetch pin add %s --name only && blockfetch pin rm %s", cid, cid);
    cr_assert_str_empty(names());
}

Test(pin, a_list_goes_on_past_what_it_cannot_pin)
{
    const char *missing = absent("missing");
    const char *direct = cached("direct");
    run_ok(
        "printf '%%s recursive two  words \\r\\n\\r\\n%%s recursive lost\\n%%s indirect\\n"
        "junk\\n%%s direct\\n%%s recursive %%s\\n%%s' %s %s %s %s %s $(printf 'é%%.0s' {1..200}) "
        "%s >list",
        cached("1"), missing, cached("2"), direct, cached("3"), cached("4"));
    const char *errors =
        run_failing(2, "2 of 6 pins failed", "blockfetch pin add - --offline <list").err;
    assert_contains(errors, sandbox_printf("pin %s \"lost\": ", missing));
    run_ok("blockfetch pin ls | grep -E '^%s +direct  .private.$'", direct);
    assert_contains(errors, "pin junk: ");
    assert_contains(errors, "at most 255 bytes");
    run_ok("blockfetch pin ls 'two  words' && blockfetch pin ls $(printf 'é%%.0s' {1..127})");
    cr_assert_str_eq(run_ok("blockfetch pin ls | wc -l"), "4");
}

Test(pin, a_direct_one_fetches_and_keeps_one_block_also_as_a_job_or_from_a_list)
{
    const struct test_node peer = blockfetch_start("peer", "");
    const char *cid = run_ok("seq 200000 | %s put -", peer.cli);
    run_ok("blockfetch pin add --direct %s --name top --peer %s", cid, peer.address);
    assert_contains(run_ok("blockfetch gc && blockfetch fsck && blockfetch pin ls --json"),
                    "\"direct\":true");
    const struct test_node copy = blockfetch_start("copy", "");
    run_ok("%s jobs wait $(blockfetch pin ls | %s pin add - --background --peer %s)", copy.cli,
           copy.cli, peer.address);
    cr_assert_str_eq(run_ok("%s pin ls", copy.cli), run_ok("blockfetch pin ls"));
    cr_assert_eq(status_figure(&copy, "blocks"), 1);

    run_ok("blockfetch pin add %s --name top --peer %s", cid, peer.address);
    run_failing(2, "already pinned recursively", "blockfetch pin add --direct %s --name top", cid);
    run_ok("blockfetch gc && blockfetch cat --offline %s | cmp - <(seq 200000)", cid);
}

Test(pin, a_list_may_be_saved_by_an_editor_or_printed_by_pin_ls)
{
    run_ok("printf '\\xef\\xbb\\xbf%%s\\r\\n# a note\\r\\n%%s recursive 5 MiB  more\\r\\n' %s %s "
           ">list",
           cached("1"), cached("2"));
    run_ok("blockfetch pin add - --offline <list && blockfetch pin ls '5 MiB  more'");
    const struct test_node old = blockfetch_start("repo", "");
    run_failing(2, "this would publish them",
                "blockfetch pin ls | blockfetch --repo new pin add - --network public --offline");
    run_ok("blockfetch pin ls | blockfetch --repo new pin add - --peer %s", old.address);
    cr_assert_str_eq(run_ok("blockfetch --repo new pin ls"), run_ok("blockfetch pin ls"));
    cr_assert_str_eq(run_ok("blockfetch --repo new pin ls | wc -l"), "2");

    run_failing(2, "CR alone", "tr -d '\\n' <list >cr && blockfetch pin add - <cr");
    run_failing(2, "in UTF-8", "iconv -f utf-8 -t utf-16 list >wide && blockfetch pin add - <wide");
}

// One after another, the missing ones would outlast the test's own timeout.
Test(pin, many_pins_share_commits_and_timeouts)
{
    const struct test_node peer = blockfetch_start("peer", "");
    run_ok("mkdir here gone; for i in {1..600}; do echo $i >here/$i; done; "
           "for i in {1..200}; do echo gone $i >gone/$i; done");
    run_ok("for pair in peer:here other:gone; do cli=\"blockfetch --repo ${pair%%:*}\"; "
           "$cli ls $($cli put ${pair#*:}) --json | grep -o 'Qm[[:alnum:]]*'; done | sort >list");
    run_failing(3, "200 of 800 pins failed",
                "blockfetch pin add - --peer %s --timeout 5s <list 2>&1 >pinned | tail -1 >&2",
                peer.address);
    cr_assert_str_eq(run_ok("wc -l <pinned"), "600");
    cr_assert_str_eq(run_ok("blockfetch pin ls | cut -d' ' -f1 | sort -u | wc -l"), "600");
}

Test(pin, what_a_gateway_lacks_does_not_hold_up_the_rest)
{
    blockfetch_start("peer", "--http 127.0.0.1:0 2>peer.log");
    run_ok(
        "mkdir here; for i in {1..200}; do echo $i >here/$i; done; cli='blockfetch --repo peer'; "
        "(echo %s; $cli ls $($cli put here) --json | grep -o 'Qm[[:alnum:]]*') >list",
        absent("missing"));
    run_failing(3, "blockfetch: 1 of 201 pins failed",
                "blockfetch pin add - --timeout 5s --gateway $(grep -om1 'http://[0-9.:]*' "
                "peer.log) <list");
}

Test(pin, the_pins_of_kubo_move_over_with_their_names)
{
    struct test_node kubo = kubo_init("KUBO", "kubo");
    run_ok("mkdir tree && echo small >tree/small");
    write_random_file("tree/large", 3 * MIB, 1);
    const char *tree = run_ok("%s add -Qr tree --pin-name 'my photos 2024'", kubo.cli);
    const char *first = run_ok("echo 1 | %s add -Q --pin-name backup", kubo.cli);
    const char *second = run_ok("echo 2 | %s add -Q --pin-name backup --cid-version 1", kubo.cli);
    const char *linking = run_ok("echo '{\"l\":{\"/\":\"%s\"}}' | %s dag put --pin",
                                 run_ok("echo 3 | %s add -Q --pin=false", kubo.cli), kubo.cli);
    kubo_start(&kubo);

    const char *migrate =
        sandbox_printf("%s pin ls --type=recursive --names | blockfetch pin add - --peer %s",
                       kubo.cli, kubo.address);
    run_failing(0, "several pins have its name", "%s", migrate);
    run_ok("%s", migrate);
    run_ok(
        "diff <(%s pin ls --type=recursive -q | sort) <(blockfetch pin ls | cut -d' ' -f1 | sort)",
        kubo.cli);
    assert_contains(run_ok("blockfetch pin ls 'my photos 2024'"), tree);
    assert_contains(run_ok("blockfetch pin ls 'backup (%s)'", first + strlen(first) - 8), first);
    assert_contains(run_ok("blockfetch pin ls 'backup (%s)'", second + strlen(second) - 8), second);
    assert_contains(run_ok("blockfetch pin ls %s --json", linking), "\"name\":null,\"blocks\":2");
    run_ok("blockfetch gc && blockfetch get %s -o out --offline && " SAME_TREES "tree out", tree);
}

Test(pin, a_name_may_be_pinned_again_by_the_other_version_of_its_root)
{
    run_ok("echo hi | blockfetch put --name greeting -");
    run_ok("blockfetch pin add --name greeting "
           "bafybeifdmflkybo26fnmpxrcoakgaeax4yrt2kftctbcz3zz6uz3c5p3xy");
    cr_assert_str_eq(run_ok("blockfetch pin ls | wc -l"), "1");
}

Test(pin, a_name_that_is_too_long_or_not_plain_text_is_refused)
{
    static const char *const names[] = { "$(printf %0256d 0)", "' padded'", "$'two\\nlines'" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        run_failing(2, "a pin's name", "echo text | blockfetch put - --name %s", names[i]);
    run_ok("echo text | blockfetch put - --name %0255d", 0);
}

Test(pin, fsck_describes_100_faults_and_lists_10000_incomplete_pins)
{
    write_random_file("file", 100 * KIB, 1);
    run_ok("seq -f \"$(blockfetch put file --no-pin) recursive %%g\" 10001 | blockfetch pin add - "
           "--offline >pinned && truncate -s 0 repo/store/segments/*");
    json_t *report = json_loads(run_failing(4, "", "blockfetch fsck --json").out, 0, NULL);
    cr_assert_gt(json_integer_value(json_object_get(report, "faults")), 10001);
    cr_assert_eq(json_array_size(json_object_get(report, "details")), 100);
    cr_assert_eq(json_array_size(json_object_get(report, "incomplete_pins")), 10000);
    json_decref(report);
}
