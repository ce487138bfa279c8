// Whose proxy a command's requests take, with a helper and with a daemon.
#include "tests/exchange/http/fixture.h"
#include "tests/support/nodes.h"

#include <signal.h>
#include <stdlib.h>

#define HELLO "bafkreibm6jg3ux5qumhcn2b3flc3tyu6dmlb4xa7u5bf44yegnrjhc4yeq"
#define ABSENT "QmT78zSuBmuS4z925WZfrqQ1qHaJ56DQaTfyMUF7F8ff5o"

TestSuite(proxy, .init = http_fixture_start, .fini = http_fixture_stop, .timeout = 120);

static const struct http_server *origin, *first, *second;

// As a router it names the origin as the provider. Whoever asks for ABSENT is left waiting.
static void answer(void *context, struct http_call *call)
{
    (void)context;
    char *providers = memory_printf("{\"Providers\":[{\"Schema\":\"peer\",\"ID\":\"" ABSENT
                                    "\",\"Addrs\":[\"/ip4/127.0.0.1/tcp/"
                                    "%u/http\"],\"Protocols\":[\"transport-ipfs-gateway-http\"]}]}",
                                    http_server_port(origin));
    if (strstr(call->target, "/routing/v1/providers/") != NULL)
        http_reply(call, 200, "Content-Type: application/json\r\n", view_of_string(providers));
    else if (strstr(call->target, HELLO) != NULL)
        http_reply(call, 200, "", view_of_string("hello"));
    free(providers);
}

static void start_servers(void)
{
    const struct http_server_options options = { .script = answer };
    origin = http_fixture_serve(options);
    first = http_fixture_serve(options);
    second = http_fixture_serve(options);
}

static void assert_hello_comes_through(const struct http_server *expected, const char *variables)
{
    const struct http_server *const servers[] = { origin, first, second };
    const char *const options[] = { "--gateway", "--router" };
    for (size_t option = 0; option < COUNT_OF(options); option++) {
        unsigned before[COUNT_OF(servers)];
        for (size_t i = 0; i < COUNT_OF(servers); i++)
            before[i] = http_server_requests(servers[i]);
        run_ok("%s blockfetch cat --no-store " HELLO " %s %s | grep hello", variables,
               options[option], http_server_url(origin));
        for (size_t i = 0; i < COUNT_OF(servers); i++)
            cr_assert_eq(http_server_requests(servers[i]) - before[i],
                         servers[i] == expected ? 1 + option : 0, "%s %s: server %zu", variables,
                         options[option], i);
    }
}

Test(proxy, a_helper_takes_each_commands_own_and_never_that_of_the_first)
{
    start_servers();
    start("http_proxy=%s blockfetch cat " ABSENT " --timeout 1h --gateway %s",
          http_server_url(first), http_server_url(origin));
    while (http_server_requests(first) == 0)
        run_ok("sleep 0.01");
    assert_hello_comes_through(origin, "");
    assert_hello_comes_through(second, sandbox_printf("http_proxy=%s", http_server_url(second)));
    assert_hello_comes_through(second, sandbox_printf("HTTP_PROXY=%s", http_server_url(second)));
}

Test(proxy, a_daemons_own_applies_where_the_command_has_none)
{
    start_servers();
    setenv("http_proxy", http_server_url(first), true);
    blockfetch_start("repo", "");
    unsetenv("http_proxy");
    assert_hello_comes_through(first, "");
    assert_hello_comes_through(second, sandbox_printf("all_proxy=%s", http_server_url(second)));
    assert_hello_comes_through(origin, "no_proxy=127.0.0.1");
}

Test(proxy, a_job_keeps_it_over_a_restart_and_never_shows_its_password)
{
    start_servers();
    const struct test_node node = blockfetch_start("repo", "--log-level debug");
    run_ok("http_proxy=http://me:secret@127.0.0.1:%u blockfetch pin add --background " ABSENT
           " --timeout 100ms --gateway %s",
           http_server_port(first), http_server_url(origin));
    run_until_ok("blockfetch jobs --json | grep 'not found'");
    const char *shown = run_ok("blockfetch jobs; blockfetch jobs --json; blockfetch status --json");
    cr_assert_null(strstr(shown, "secret"));
    cr_assert_null(strstr(finish(node.pid, SIGTERM).err, "secret"));

    const unsigned before = http_server_requests(first);
    blockfetch_start("repo", "");
    while (http_server_requests(first) == before && http_server_requests(origin) == 0)
        run_ok("sleep 0.01");
    cr_assert_eq(http_server_requests(origin), 0);
}

Test(proxy, all_proxy_gets_a_note_where_peers_may_be_dialled)
{
    start_servers();
    setenv("all_proxy", http_server_url(first), true);
    const char *cat =
        sandbox_printf("blockfetch cat --no-store " HELLO " --gateway %s", http_server_url(origin));
    cr_assert_str_empty(run_failing(0, "", "%s", cat).err);
    run_failing(0, "peers are dialled directly", "%s --peer /ip4/127.0.0.1/tcp/1/p2p/" ABSENT, cat);
}
