// What the daemon tells its service manager and its operator.
#include "tests/service/users.h"
#include "tests/support/network_namespace.h"
#include "tests/support/nodes.h"

#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ABSENT "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyka"

TestSuite(service, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static void expect_readiness_at(const char *name)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    memcpy(address.sun_path, name, strlen(name));
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    const int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(bind(manager, (const struct sockaddr *)&address,
                      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name))),
                 0);
    setenv("NOTIFY_SOCKET", name, 1);

    char message[32] = "";
    run_ok("echo through a helper | blockfetch put -");
    run_failing(2, "", "blockfetch daemon --listen /ip4/127.0.0.1/tcp/0 --control-group no-such");
    cr_assert_eq(recv(manager, message, sizeof message - 1, MSG_DONTWAIT), -1);

    const pid_t daemon = start("blockfetch daemon --listen /ip4/127.0.0.1/tcp/0");
    cr_assert_gt(recv(manager, message, sizeof message - 1, 0), 0);
    cr_assert_str_eq(message, "READY=1");
    assert_contains(run_ok("blockfetch status --json"), "\"daemon\":true");
    cr_assert_eq(finish(daemon, SIGTERM).status, 0);
    close(manager);
}

Test(service, only_a_daemon_that_is_ready_says_so)
{
    expect_readiness_at(sandbox_printf("%s/notify", run_ok("pwd")));
    expect_readiness_at(sandbox_printf("@blockfetch-test-%d", getpid()));
}

// Pins something, refuses a second pin, is fetched from, and fails to find a block.
static const char *log_of_a_day(const char *options)
{
    const struct test_node node = blockfetch_start("served", options);
    const char *cid = run_ok("echo hello | %s put - --name 'a \"name\"'", node.cli);
    run_failing(2, "", "echo other | %s put - --name 'a \"name\"'", node.cli);
    run_ok("blockfetch cat %s --no-store --peer %s", cid, node.address);
    run_failing(3, "", "%s cat " ABSENT " --peer /ip4/127.0.0.1/tcp/1/p2p/%s --timeout 100ms",
                node.cli, run_ok("blockfetch id"));
    return finish(node.pid, SIGTERM).err;
}

Test(service, info_has_the_life_of_the_daemon_and_its_pins)
{
    const char *log = log_of_a_day("");
    assert_contains(log, "Z info  listening on /ip4/127.0.0.1/tcp/");
    assert_contains(log, "is ready on the private network");
    assert_contains(log, "pinned QmZULkCELmmk5XNfCgTnCyFgAVxBRBXyDHGGMVoLFLiXEN as a \"name\"");
    assert_contains(log, "info  a command failed: the name");
    assert_contains(log, "stopping on SIGTERM");
    assert_contains(log, "info  stopped");
    cr_assert_null(strstr(log, "debug"), "%s", log);
}

Test(service, debug_adds_peers_and_failed_lookups_and_json_is_one_object_a_line)
{
    const char *log = log_of_a_day("--log-level debug --log-format json");
    assert_contains(log, "\"level\":\"debug\",\"message\":\"connected to ");
    assert_contains(log, ABSENT);
    for (const char *line = log; *line != '\0'; line += *line == '\n') {
        const size_t length = strcspn(line, "\n");
        json_t *event = json_loadb(line, length, 0, NULL);
        const char *text = NULL;
        cr_assert_eq(
            json_unpack(event, "{ss ss ss !}", "time", &text, "level", &text, "message", &text), 0,
            "%s", line);
        json_decref(event);
        line += length;
    }
}

Test(service, warn_is_silent_on_a_good_day_and_a_fatal_error_follows_the_format)
{
    cr_assert_str_eq(log_of_a_day("--log-level warn"), "");
    run_failing(2, "{\"error\":\"control-group: there is no group",
                "blockfetch daemon --listen /ip4/127.0.0.1/tcp/0 --log-level off --log-format json "
                "--control-group no-such");
}

// The unit restarts the daemon after any other status.
Test(service, a_port_that_needs_a_privilege_is_a_mistake_in_the_settings)
{
    network_namespace_enter(); // where ports below 1024 are privileged, whatever the machine's rule
    sandbox_open_to_all();
    run_ok("install -m 755 \"$(command -v blockfetch)\" .");
    static const char *const options[] = { "--listen /ip4/127.0.0.1/tcp/443",
                                           "--http 127.0.0.1:80" };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        run_failing(2, "Permission denied", "%s ./blockfetch daemon %s", as_user(61001, ""),
                    options[i]);
}

Test(service, the_unit_links_a_new_disk_to_the_settings_and_keeps_a_file_that_is_there)
{
    const char *prepare = run_ok("sed -n 's|%%S|.|g; s|/etc/|../etc/|; s/^ExecStartPre=//p' "
                                 "$SOURCE_DIR/configs/systemd/blockfetch.service");
    run_ok("mkdir etc blockfetch && echo timeout = 7s >etc/blockfetch.conf");
    const char *shown = sandbox_printf("%s && blockfetch --repo blockfetch config", prepare);
    assert_contains(run_ok("%s", shown), "timeout = 7s");
    assert_contains(run_ok("%s", shown), "timeout = 7s");
    run_ok("rm blockfetch/blockfetch.conf && echo timeout = 8s >blockfetch/blockfetch.conf");
    assert_contains(run_ok("%s", shown), "timeout = 8s");
}
