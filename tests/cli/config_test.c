#include "tests/support/nodes.h"

#include <signal.h>
#include <unistd.h>

TestSuite(config_command, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 60);

Test(config_command, shows_each_value_with_its_origin_and_makes_no_repository)
{
    const char *shown = run_ok("blockfetch config --timeout 1.5s | tr -s ' ' && test ! -e repo");
    assert_contains(shown, "\ntimeout = 1500ms # flag\n");
    assert_contains(shown, "\nnetwork = private # environment\n");
    assert_contains(shown, "\ncache-size = 10GiB # default\n");
    assert_contains(shown, "\n#http = # default\n");
    assert_contains(run_ok("mkdir repo && echo upload-rate=1KB >repo/blockfetch.conf && "
                           "blockfetch config --json"),
                    "\n{\"name\":\"upload-rate\",\"value\":1000,\"origin\":\"file\"}\n");
}

Test(config_command, its_output_reads_back_as_the_same_settings)
{
    run_ok("mkdir repo && sed -E 's/^#([a-z])/\\1/' $SOURCE_DIR/configs/blockfetch.conf "
           ">repo/blockfetch.conf");
    const char *flags = "--cache-size 1.5GB --gateway http://a.test --gateway http://b.test";
    const char *values = "sed 's/,\"origin.*//'";
    const char *before = run_ok("blockfetch config --json %s | %s", flags, values);
    run_ok("blockfetch config %s >shown && mv shown repo/blockfetch.conf", flags);
    cr_assert_str_eq(run_ok("blockfetch config --json | %s", values), before);
}

Test(config_command, a_dns_server_is_an_address)
{
    run_ok("for s in 127.0.0.1 127.0.0.1:53 ::1 '[::1]:53'; do "
           "blockfetch config --dns-server \"$s\" || exit; done");
    run_failing(2, "is not an address", "blockfetch config --dns-server localhost:53");
    run_failing(2, "is not an address", "blockfetch config --dns-server 127.0.0");
}

Test(config_command, the_default_repository_is_in_the_data_home)
{
    const char *bare = "env -u BLOCKFETCH_REPO -u XDG_DATA_HOME";
    run_ok("%s HOME=$PWD/home blockfetch id && test -d home/.local/share/blockfetch", bare);
    run_ok("%s HOME=$PWD/home blockfetch id --repo=~/named && test -d home/named", bare);
    run_ok("%s XDG_DATA_HOME=$PWD/data blockfetch id && test -d data/blockfetch", bare);
    run_failing(2, "HOME is not set", "%s -u HOME blockfetch id", bare);
}

Test(config_command, without_a_usable_home_reading_works_and_leaves_nothing)
{
    write_random_file("file", MIB, 1);
    const struct test_node peer = blockfetch_start("peer", "");
    const char *cid = run_ok("mkdir tmp closed && chmod 555 closed && %s put file", peer.cli);
    const char *bare = sandbox_printf("%s env -u BLOCKFETCH_REPO -u XDG_DATA_HOME",
                                      geteuid() == 0 ? "setpriv --bounding-set -dac_override" : "");
    static const char *const homes[] = { "-u HOME", "HOME=", "HOME=/dev/null",
                                         "HOME=$PWD/closed/absent" };
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        const char *cli = sandbox_printf("%s %s TMPDIR=$PWD/tmp blockfetch --peer %s", bare,
                                         homes[i], peer.address);
        cr_assert_str_eq(run_ok("%s put -n file", cli), cid);
        run_ok("%s get %s -o out && cmp out file && rm out && %s config", cli, cid, cli);
        run_failing(2, "name a repository with --repo", "%s put file", cli);
        run_failing(2, "name a repository with --repo", "%s get %s -o out --pin", cli, cid);
        cr_assert_str_empty(run_ok("ls -A tmp"));
    }
    const pid_t killed =
        start("%s -u HOME TMPDIR=$PWD/tmp blockfetch cat %s --peer %s --download-rate 1KiB", bare,
              cid, peer.address);
    run_until_ok("test -S tmp/*/run/control.sock");
    finish(killed, SIGKILL);
    run_until_ok("rmdir tmp");
}

Test(config_command, no_output_shows_a_password)
{
    const char *urls = "--gateway http://me:secret@127.0.0.1:9 --router http://secret@127.0.0.1:9";
    const char *absent = run_ok("echo absent | blockfetch put -n -");
    assert_contains(run_ok("blockfetch config %s", urls), "gateway = http://me:***@127.0.0.1:9");
    start("blockfetch daemon --listen /ip4/127.0.0.1/tcp/0 --log-level debug %s 2>log", urls);
    run_ok("blockfetch status --wait && blockfetch pin add %s --background --attempts 1 --timeout "
           "300ms %s",
           absent, urls);
    const char *const commands[] = {
        sandbox_printf("config --json %s", urls),
        "status --json",
        "jobs wait 1",
        "jobs --json",
        sandbox_printf("cat %s --timeout 300ms", absent),
        sandbox_printf("providers %s --timeout 300ms", absent),
        "config --gateway me:secret@a.test",
        "config --gateway 'http://me:my secret@a.test'",
        "id http://me:secret@a.test",
        "cat --json https://me:secret@a.test/no/cid",
        "config --peer http://me:secret@a.test",
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *shown = run("blockfetch %s 2>&1; cat log", commands[i]).out;
        cr_assert(strstr(shown, "is ready") != NULL && strstr(shown, "secret") == NULL, "%s",
                  shown);
    }
}

Test(config_command, a_closed_repository_or_a_lack_of_descriptors_is_not_blamed_on_a_file)
{
    run_ok("blockfetch gc");
    for (int limit = 14; limit < 20; limit++) {
        const char *said =
            run("prlimit --nofile=%d blockfetch gc; echo \"exit $?\" >&2", limit).err;
        cr_assert(!strstr(said, "swarm.key") && !strstr(said, ".conf") && !strstr(said, "exit 2"),
                  "%s", said);
        assert_contains(said, "many open files");
    }
    run_failing(5, "open the repository", "chmod 0 repo && %s blockfetch gc",
                geteuid() == 0 ? "setpriv --bounding-set -dac_override,-dac_read_search" : "");
}
