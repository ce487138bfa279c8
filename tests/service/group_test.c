#include "tests/service/users.h"
#include "tests/support/shell.h"
#include "tests/support/skip.h"

#include <signal.h>
#include <unistd.h>

#define GROUP "61000"

static const char *owner, *member, *stranger;

TestSuite(control_group, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static pid_t start_daemon(const char *options)
{
    if (geteuid() != 0)
        skip_test("only root can act as several users");
    owner = as_user(61001, GROUP);
    member = as_user(61002, GROUP);
    stranger = as_user(61003, "");
    sandbox_open_to_all();
    run_ok("test -e blockfetch || install -m 755 \"$(command -v blockfetch)\" .");
    const pid_t pid =
        start("%s ./blockfetch daemon --listen /ip4/127.0.0.1/tcp/0 %s", owner, options);
    run_ok("%s ./blockfetch status --wait", owner);
    return pid;
}

Test(control_group, a_member_works_through_the_daemon_with_its_own_files)
{
    const pid_t daemon = start_daemon("--control-group " GROUP);
    write_random_file("secret", 3 * MIB, 1);
    run_ok("chown 61002 secret && chmod 600 secret");
    const char *cid = run_ok("%s ./blockfetch put secret", member);
    run_ok("%s ./blockfetch get %s -o copy && cmp secret copy", member, cid);
    cr_assert_str_eq(run_ok("stat -c %%u copy"), "61002");
    cr_assert_str_eq(run_ok("%s ./blockfetch id", member), run_ok("%s ./blockfetch id", owner));

    cr_assert_eq(finish(daemon, SIGTERM).status, 0);
    run_failing(2, "its daemon is not running", "%s ./blockfetch cat %s", member, cid);
    run_failing(2, "run its daemon as that user", "%s ./blockfetch daemon", member);
    run_failing(2, "its daemon is not running", "./blockfetch cat %s", cid);
    cr_assert_str_eq(run_ok("find repo ! -uid 61001"), "");
    run_ok("install -d -o 61001 unused");
    run_failing(5, "no daemon has run on it", "./blockfetch --repo unused status");
}

Test(control_group, a_member_can_read_neither_the_key_nor_the_store)
{
    start_daemon("--control-group " GROUP);
    write_random_file("file", MIB, 1);
    run_ok("%s ./blockfetch put file && test -s repo/identity", member);
#define ACCESSIBLE(user, test)                                                                     \
    run_ok("find repo | sort | %s xargs -I{} sh -c 'test ! " test " {} || echo {}'", user)
    cr_assert_str_eq(ACCESSIBLE(member, "-r"), "repo/run\nrepo/run/control.sock\nrepo/run/locks");
    cr_assert_str_eq(ACCESSIBLE(member, "-w"), "repo/run/control.sock");
    cr_assert_str_eq(ACCESSIBLE(stranger, "-r"), "");
}

Test(control_group, others_are_refused_and_so_is_the_group_once_the_setting_goes)
{
    const pid_t daemon = start_daemon("--control-group " GROUP);
    run_failing(5, "control-group: Permission denied", "%s ./blockfetch status", stranger);
    run_ok("%s ./blockfetch status", member);
    finish(daemon, SIGKILL);
    start_daemon("");
    run_failing(5, "control-group: Permission denied", "%s ./blockfetch status", member);
}

Test(control_group, settings_that_cannot_be_read_are_not_shown_as_the_defaults)
{
    start_daemon("--control-group " GROUP);
    run_ok("echo timeout = 7s | install -m 644 /dev/stdin repo/blockfetch.conf");
    assert_contains(run_ok("%s ./blockfetch config", member), "timeout = 7s");
    run_failing(5, "can read the settings", "%s ./blockfetch config", stranger);
    run_ok("chmod 600 repo/blockfetch.conf && %s ./blockfetch status", member);
    run_failing(5, "can read the settings", "%s ./blockfetch config", member);
}

Test(control_group, the_group_must_exist_and_include_the_daemon)
{
    finish(start_daemon(""), SIGTERM);
    const char *daemon =
        sandbox_printf("%s ./blockfetch daemon --listen /ip4/127.0.0.1/tcp/0", owner);
    run_failing(2, "there is no group \"no-such\"", "%s --control-group no-such", daemon);
    run_failing(2, "which the daemon must be in", "%s --control-group root", daemon);
}
