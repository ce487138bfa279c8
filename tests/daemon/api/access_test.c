// Who may use the API.
#include "tests/daemon/api/fixture.h"

#include <signal.h>

TestSuite(api_access, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

#define CURL "curl -sS --noproxy '*' -m 30 "

Test(api_access, tcp_needs_the_token_which_lasts_and_is_the_owners)
{
    struct test_api api = api_start("repo", "");
    cr_assert_str_eq(run_ok("stat -c '%%a %%s' repo/api.token"), "600 65");
    cr_assert_str_eq(string_in(run_ok("blockfetch status --json"), "api"), api.address);
    api_post(&api, 200, "", "version");
    run_ok("echo secret >file");
    const char *const wrong[] = { "", "-H 'Authorization: Bearer '",
                                  sandbox_printf("-H 'Authorization: Bearer %.63s'", api.token),
                                  sandbox_printf("-H 'Authorization: Bearer %s0'", api.token),
                                  sandbox_printf("-H 'Authorization: %s'", api.token) };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_contains(expect_status(403, sandbox_printf(CURL "%s -F f=@file %s/api/v0/add",
                                                          wrong[i], api.url)),
                        "api.token");
        assert_contains(expect_status(401, sandbox_printf(CURL "%s %s/pins", wrong[i], api.url)),
                        "\"reason\":\"UNAUTHORIZED\"");
    }
    cr_assert_eq(status_figure(&api.node, "blocks"), 0);
    api_stop(&api);
    run_ok("test ! -e repo/api");
    cr_assert_str_eq(api_start("repo", "").token, api.token);
}

Test(api_access, a_token_in_the_query_stays_out_of_the_log)
{
    const struct test_api api = api_start("repo", "--log-level debug");
    api_post(&api, 200, "", "version?api-auth=bearer%%3A%s", api.token);
    const char *log = finish(api.node.pid, SIGTERM).err;
    assert_contains(log, "POST /api/v0/version: 200");
    cr_assert_null(strstr(log, api.token));
}

Test(api_access, an_empty_token_is_refused_at_the_start)
{
    run_ok("blockfetch id && : >repo/api.token");
    run_failing(2, "api.token must hold",
                "blockfetch daemon --listen /ip4/127.0.0.1/tcp/0 --api 127.0.0.1:0");
}

Test(api_access, pages_and_foreign_hosts_are_refused_with_or_without_a_token)
{
    const char *const refused[] = { "-H 'Origin: https://example.org'",
                                    "-H 'Origin: null'",
                                    "-H 'Origin: http://localhost:8080'",
                                    "-e https://example.org/",
                                    "-H 'Host: example.org'",
                                    "-H 'Host: x.ipfs.localhost'" };
    const struct test_api apis[] = { api_start("with", ""),
                                     api_start("without", "--api-auth none") };
    for (const struct test_api *api = apis; api < apis + COUNT_OF(apis); api++) {
        for (size_t i = 0; i < COUNT_OF(refused); i++) {
            api_post(api, 403, refused[i], "version");
            expect_status(403, api_curl(api, refused[i], "/pins"));
        }
        api_post(api, 200, "-H 'Host: localhost:5001'", "version");
        expect_status(405, api_curl(api, "", "/api/v0/repo/gc"));
        cr_assert_null(strcasestr(expect_status(204, api_curl(api, "-i -X OPTIONS", "/api/v0/id")),
                                  "Access-Control"));
    }
    api_post(&apis[0], 200, "-A Mozilla/5.0", "version");
    api_post(&apis[1], 403, "-A Mozilla/5.0", "version");
    run_ok("test ! -e without/api.token");
}

Test(api_access, only_loopback_may_go_without_a_token)
{
    run_failing(2, "for loopback alone",
                "blockfetch daemon --listen /ip4/127.0.0.1/tcp/0 --api 0.0.0.0:0 --api-auth none");
    run_failing(2, "cannot listen on", "blockfetch daemon --api 5001");
}

Test(api_access, a_unix_socket_has_the_repositorys_permissions_and_replaces_only_a_dead_one)
{
    const char *option = "--api /unix$PWD/socket";
    finish(blockfetch_start("repo", option).pid, SIGKILL);
    struct test_node node = blockfetch_start("repo", option);
    cr_assert_str_eq(run_ok("stat -c %%a socket"), "700");
    run_failing(1, "in use", "blockfetch --repo other daemon --listen /ip4/127.0.0.1/tcp/0 %s",
                option);
    expect_status(200, CURL "--unix-socket socket -X POST http://unix/api/v0/id");
    cr_assert_eq(finish(node.pid, SIGTERM).status, 0);

    run_ok("test ! -e socket && echo mine >socket");
    run_failing(1, "in use", "blockfetch daemon --listen /ip4/127.0.0.1/tcp/0 %s", option);
    run_ok("grep mine socket && rm socket");
    blockfetch_start("repo", sandbox_printf("%s --control-group $(id -g)", option));
    cr_assert_str_eq(run_ok("stat -c %%a socket"), "660");
}

Test(api_access, no_request_names_a_file_of_the_nodes)
{
    const struct test_api api = api_start("repo", "");
    run_ok("echo secret >secret && : >empty");
    const char *part = "-F \"f=@empty;filename=secret;headers=\\\"Abspath: $PWD/secret\\\"\"";
    assert_contains(api_post(&api, 400, part, "add?nocopy=true"),
                    "does not support the option nocopy");
    cr_assert_str_eq(string_in(api_post(&api, 200, part, "add"), "Hash"),
                     run_ok("blockfetch put -n empty"));
    assert_contains(api_post(&api, 400, part, "add?arg=secret"), "too many arguments");
    api_post(&api, 500, "", "cat?arg=%s", run_ok("realpath secret"));
    api_post(&api, 200, "-o tar", "get?arg=%s&output=written", run_ok("blockfetch put secret"));
    run_ok("test ! -e written");
}
