#include "cli/files/scan/local_file.h"
#include "cli/ui/output.h"
#include "runtime/base/memory.h"
#include "tests/support/shell.h"

#include <fcntl.h>
#include <unistd.h>

TestSuite(put, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

#define HASH "blockfetch put --hash-only"
#define HELLO "Qmf412jQZiuVUtdgnB36FXFX7xg5V6KEbSJ4dpQuhkLyfD"

static void assert_same_output(const char *first, const char *second)
{
    const char *expected = run_ok("%s", first);
    const char *actual = run_ok("%s", second);
    cr_assert_str_eq(actual, expected, "%s\n%s", first, second);
}

Test(put, hash_only_prints_the_cid_alone_and_makes_no_repository)
{
    run_ok("printf 'hello world' > f");
    static const char *const inputs[] = { "f", "- < f", "/dev/stdin < f", "<(cat f)" };
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        const struct outcome outcome = run(HASH " %s", inputs[i]);
        cr_assert_str_eq(outcome.out, HELLO, "%s: %s", inputs[i], outcome.err);
        cr_assert_str_empty(outcome.err);
    }
    run_ok("test ! -e repo");
}

Test(put, a_pipe_that_trickles_gives_the_cid_of_the_file)
{
    write_random_file("f", 600000, 1);
    assert_same_output(HASH " f", "dd if=f bs=997 status=none | " HASH " -");
}

Test(put, says_what_it_left_out)
{
    run_ok("mkdir -p d/.git d/sub && echo abc | tee d/a d/.git/x d/sub/.b d/sub/c.tmp");
    run_failing(0, "left out 2 hidden entries", HASH " d");
    cr_assert_str_empty(run(HASH " --hidden d").err);
    const char *result = run_ok(HASH " --json --exclude '*.tmp' d");
    assert_contains(result, "\"bytes\":4,\"files\":1,\"blocks\":3,\"hidden\":2,\"excluded\":1,"
                            "\"pinned\":false}");
}

Test(put, a_glob_matches_a_name_anywhere_or_a_path_from_the_root)
{
    run_ok(
        "mkdir -p d/{a,b}/cache d/b/a && touch d/{.,a,b,b/a}/{x.log,y} d/a/cache/z && cp -r d e");
    run_ok("rm -r e/a/x.log e/{a,b}/cache");
    assert_same_output(HASH " e", HASH " --exclude 'a/*.log' --exclude cache d/");
    assert_same_output(HASH " e", HASH " --exclude './a/*.log' --exclude cache/ --exclude y/ d");
}

Test(put, what_cannot_be_stored_is_an_error_that_names_it)
{
    run_ok("mkdir -p d/sub && mkfifo d/sub/pipe");
    cr_assert_str_empty(run_failing(1, "d/sub/pipe: it is a FIFO", HASH " d").out);
    run_ok(HASH " --exclude pipe d");
    run_failing(1, "/dev/zero: it is a device", HASH " /dev/zero");
    run_failing(1, "absent: cannot open it: No such file", HASH " absent");
    run_failing(1, "standard input: cannot read it: Is a directory", HASH " - < d");
    run_failing(1, "do not have the size that it reports", HASH " /proc/version");
    run_ok(HASH " - < /proc/version");
}

Test(put, an_unreadable_file_or_directory_is_an_error_that_names_it)
{
    const char *user =
        geteuid() == 0 ? "setpriv --bounding-set -dac_override,-dac_read_search" : "";
    run_ok("mkdir -p d/sub && touch d/sub/secret && chmod 0 d/sub/secret");
    run_failing(1, "d/sub/secret: cannot open it: Permission denied", "%s " HASH " d", user);
    run_ok("chmod 0 d/sub");
    run_failing(1, "d/sub: cannot open it: Permission denied", "%s " HASH " d", user);
}

Test(put, a_file_that_changes_while_it_is_read_is_an_error)
{
    static const char *const changes[] = { "echo more >> f", "truncate -s 5 f",
                                           "printf X | dd of=f conv=notrunc" };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        run_ok("printf 0123456789 > f && touch -d 2020-01-01 f");
        struct local_file file;
        struct read_progress progress = { .observer = &terminal_observer };
        struct error error;
        uint8_t chunk[8];
        size_t length = 0;
        cr_assert(local_file_open(&file, AT_FDCWD, "f", false, &progress, &error));
        cr_assert(local_file_read(&file, chunk, sizeof chunk, &length, &error));
        run_ok("%s", changes[i]);
        cr_assert_not(local_file_read(&file, chunk, sizeof chunk, &length, &error));
        assert_contains(error.message, "changed while it was being read");
        close(file.fd);
    }
}

Test(put, depth_meets_its_stated_limit_and_not_the_stack_or_descriptors)
{
    const char *nest = "mkdir -p $(printf 'abcdefgh/%.0s' $(seq 1000))";
    run_ok("%s && touch abcdefgh/abcdefgh/f && mkdir abcdefgh/{a,z} abcdefgh/abcdefgh/{a,z}", nest);
    run_ok("ulimit -n 16 -s 2048 && " HASH " abcdefgh");
    run_failing(1, "nested more than 1000 deep", HASH " .");
}

Test(put, wrong_options_are_usage_errors)
{
    static const char *const cases[][2] = {
        { "--profile v1", "use unixfs-v0-2015 or unixfs-v1-2025" },
        { "--cid-version 2", "0 or 1" },
        { "--chunker fastcdc", "size-N" },
        { "--chunker size-0", "size-N" },
        { "--chunker size-2096897", "from 1 to 2096896" },
        { "--raw-leaves --preserve-mode", "cannot go with" },
        { "--no-pin --name n", "none is made" },
        { "--hash-only --name n", "none is made" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        run_failing(2, cases[i][1], "blockfetch put - %s", cases[i][0]);
    run_ok("test ! -e repo");
}

Test(put, what_was_put_reads_back_and_only_a_pin_survives_gc)
{
    write_random_file("pinned", 700000, 1);
    write_random_file("cached", 700000, 2);
    const char *pinned = run_ok("blockfetch put --name kept pinned");
    const char *cached = run_ok("blockfetch put --no-pin - < cached");
    cr_assert_str_eq(pinned, run_ok(HASH " pinned"));
    run_ok("blockfetch --offline cat %s | cmp - cached", cached);
    run_ok("blockfetch gc && blockfetch --offline cat %s | cmp - pinned", pinned);
    run_failing(3, cached, "blockfetch --offline cat %s", cached);
    run_ok("blockfetch pin ls | grep %s | grep kept", pinned);
}

Test(put, a_failed_put_pins_nothing)
{
    run_ok("mkdir -p d/sub && echo a > d/a && mkfifo d/sub/pipe");
    run_failing(1, "FIFO", "blockfetch put d");
    write_random_file("large", 4 * MIB, 1);
    run_failing(5, "cache", "blockfetch --cache-size 1MiB put --no-pin large");
    cr_assert_str_empty(run_ok("blockfetch pin ls"));
}

Test(put, stat_shows_the_mode_and_mtime_that_were_kept)
{
    const char *cid = run_ok("echo text >file && chmod 640 file && touch -d @1000000000 file && "
                             "blockfetch put --preserve-mode --preserve-mtime file");
    const char *described = run_ok("blockfetch stat --json %s", cid);
    assert_contains(described, "\"mode\":\"0640\"");
    assert_contains(described, "\"mtime\":1000000000");
}

Test(put, an_exclusion_works_at_any_depth_and_as_the_shell_completes_it)
{
    run_ok("mkdir -p pr/a/b clean/a/b && touch pr/{.,a,a/b}/id.key {pr,clean}/a/x && ln -s pr to");
    assert_same_output(HASH " clean", HASH " pr --exclude '**/*.key'");
    run_ok("touch clean/{a,a/b}/id.key");
    static const char *const forms[] = { "pr --exclude pr/id.key", "./pr/ --exclude $PWD/pr/id.key",
                                         "$PWD/pr --exclude ./pr/id.key",
                                         "-L to --exclude to/id.key" };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_same_output(HASH " clean", sandbox_printf(HASH " %s", forms[i]));
    cr_assert_str_empty(run(HASH " pr --exclude x").err);
    run_failing(0, "--exclude '*.pem' matched nothing", HASH " pr --exclude '*.pem'");
    run_failing(0, "{\"unmatched\":\"*.pem\",\"note\":", HASH " pr --exclude '*.pem' --json");
}

Test(put, unsupported_glob_syntax_stores_nothing_unless_it_names_something)
{
    run_ok("mkdir d && touch d/a.key");
    run_failing(2, "braces", "blockfetch put d --exclude '*.{key,pem}'");
    run_failing(2, "braces", "blockfetch put d/a.key --exclude '*.{key,pem}'");
    run_ok("test ! -e repo && cp -r d e && touch 'e/{a,b}'");
    assert_same_output(HASH " d", "blockfetch put e --exclude '{a,b}'");
}

Test(put, every_repository_is_left_out_and_named)
{
    run_ok("mkdir -p d/{partial,keyed,plain/store} && echo me | tee "
           "d/plain/{identity,blockfetch.conf.txt,store/format.c} && mkdir clean && cp -r d/plain "
           "clean && "
           "blockfetch id && echo x | blockfetch put - && cp -r repo d/renamed && cp -r repo "
           "d/.hidden && cp repo/identity d/partial && touch d/keyed/{swarm.key,blockfetch.conf}");
    const struct outcome outcome = run_failing(0, "", "blockfetch put -H d --repo d/own");
    cr_assert_str_eq(outcome.out, run_ok(HASH " clean"));
    static const char *const names[] = { "own", "renamed", ".hidden", "partial", "keyed" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_contains(outcome.err,
                        sandbox_printf("left out d/%s: a blockfetch repository", names[i]));

    run_ok("ln -s ../repo d/whole && ln -s ../repo/identity d/key && ln -s ../repo/store d/part");
    cr_assert_str_eq(
        run_failing(0, "{\"repository\":\"d/key\",", HASH " -HL --json d | cut -d'\"' -f4").out,
        outcome.out);
}

Test(put, a_repository_with_only_its_name_keys_or_its_token_is_left_out)
{
    run_ok("mkdir -p d/{names/keys,names/run,api,plain/keys} clean && touch d/plain/api.token "
           "d/names/{keys/self.key,run/locks} d/api/{api.token,blockfetch.conf} && "
           "cp -r d/plain clean");
    assert_same_output(HASH " clean", HASH " d");
}

Test(put, a_repository_and_its_files_are_refused)
{
    run_ok("blockfetch id && blockfetch gc && touch repo/{swarm.key,api.token} && ln -s "
           "repo/identity key && "
           "ln -s repo link && echo a >repo/notes");
    static const char *const paths[] = { "repo",       "repo/identity",    "repo/run/../swarm.key",
                                         "link/",      "link/identity",    "-L key",
                                         "repo/store", "repo/store/index", "repo/api.token" };
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        run_failing(2, "the blockfetch repository /", "blockfetch put %s", paths[i]);
    run_ok(HASH " repo/notes");
}

Test(put, a_tree_of_symlinks_that_leave_it_needs_a_choice)
{
    run_ok("mkdir -p blobs snapshots/main/sub copy/sub && echo a | tee blobs/1 copy/{a,sub/b} && "
           "cd snapshots/main && ln -s ../../blobs/1 a && ln -s $PWD/../../blobs/1 sub/b");
    run_failing(2, "give -L", "blockfetch put snapshots/main");
    cr_assert_str_empty(run_ok("blockfetch pin ls"));
    run_failing(0, "2 symlinks lead out", HASH " --dereference-symlinks=false snapshots/main");
    assert_same_output(HASH " copy", "blockfetch put -L snapshots/main");

    run_ok("ln -s ../a copy/sub/inside && ln -s ./sub/.././a copy/too");
    cr_assert_str_empty(run(HASH " copy").err);
    run_failing(0, "{\"leaving_symlinks\":1,",
                "ln -s sub/../../x copy/out && " HASH " --json copy");
}

Test(put, following_symlinks_finds_its_way_back_and_refuses_loops_and_dead_ends)
{
    run_ok("mkdir -p d/{a,m,z}/in far/{x,y}/deep && for n in a m z; do ln -s ../../far d/$n/link; "
           "done && cp -rL d copy");
    assert_same_output(HASH " copy", HASH " -L d");
    run_failing(1, "d/gone: cannot follow the symlink: No such file",
                "ln -s absent d/gone && " HASH " -L d");
    run_failing(1, "Too many levels", "ln -sfn gone d/gone && " HASH " -L d");
    assert_same_output(HASH " copy", HASH " -L d --exclude gone");
    run_failing(1, "d/gone: symlinks make a loop", "ln -sfn . d/gone && " HASH " -L d");
    run_failing(1, "symlinks make a loop", "rm d/gone && ln -s ../../d far/x/up && " HASH " -L d");
}

Test(put, says_when_an_executable_loses_its_mode)
{
    run_ok("mkdir d && touch d/{a,b,c} && chmod +x d/{a,b}");
    run_failing(0, "2 executable files are stored without their mode", HASH " d");
    run_failing(0, "{\"executables\":1,\"note\":", HASH " --json d/a");
    cr_assert_str_empty(run(HASH " --preserve-mode d").err);
}

Test(put, a_file_that_is_itself_excluded_is_not_stored)
{
    run_ok("mkdir pr && touch pr/id.key id.key");
    static const char *const forms[] = { "id.key --exclude '*.key'",
                                         "-w pr/id.key --exclude id.key",
                                         "pr/id.key --exclude $PWD/pr/id.key",
                                         "./pr/id.key --exclude 'pr/*'" };
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        run_failing(2, "id.key itself", "blockfetch put %s", forms[i]);
    run_ok("test ! -e repo && " HASH " pr/id.key --exclude '*.pem'");
}

Test(put, a_symlink_alone_needs_a_choice)
{
    run_ok("printf 'hello world' >blob && ln -s blob model");
    run_failing(2, "model: it is a symlink: give -L", "blockfetch put model");
    run_failing(2, "give -L", "blockfetch put -w model");
    cr_assert_str_empty(run_ok("blockfetch pin ls"));
    cr_assert_str_eq(run_ok(HASH " -L model"), HELLO);
    assert_contains(run_ok("blockfetch stat $(blockfetch put --dereference-symlinks=false model)"),
                    "symlink");
}
