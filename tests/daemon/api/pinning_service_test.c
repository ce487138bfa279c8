#include "tests/daemon/api/fixture.h"

#include <signal.h>

TestSuite(pinning_service, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static const char *post(const struct test_api *api, int status, const char *id, const char *body)
{
    return expect_status(status, api_curl(api, sandbox_printf("-d '%s'", body), "/pins%s%s",
                                          id[0] != '\0' ? "/" : "", id));
}

static const char *request(const struct test_api *api, const char *replaced_id, const char *cid,
                           const char *more)
{
    return string_in(post(api, 202, replaced_id, sandbox_printf("{\"cid\":\"%s\"%s}", cid, more)),
                     "requestid");
}

static const char *await_status(const struct test_api *api, const char *id, const char *status)
{
    return run_until_ok("%s | grep -E '\"status\":\"(%s)\"'", api_curl(api, "", "/pins/%s", id),
                        status);
}

// The names of the results, and the count.
static void assert_listed(const struct test_api *api, const char *query, const char *expected)
{
    cr_assert_str_eq(run_ok("%s | grep -oP '(\"name\":\"|\"count\":)\\K\\w+' | xargs",
                            api_curl(api, "", "/pins?%s", query)),
                     expected, "%s", query);
}

Test(pinning_service, requests_are_filtered_and_paged_newest_first)
{
    const struct test_api api = api_start("repo", "--offline");
    const char *one = run_ok("echo 1 | blockfetch block put"),
               *two = run_ok("echo 2 | blockfetch block put");
    const char *first = await_status(
        &api, request(&api, "", one, ",\"name\":\"Alpha\",\"meta\":{\"a\":\"1\",\"b\":\"2\"}"),
        "pinned");
    const char *second = await_status(
        &api, request(&api, "", one, ",\"name\":\"alphabet\",\"meta\":{\"a\":\"2\"}"), "pinned");
    await_status(&api, request(&api, "", two, ",\"name\":\"Alpha\""), "pinned");
    assert_contains(
        await_status(&api, request(&api, "", ABSENT_CID, ",\"name\":\"lost\""), "failed"),
        "is not in the store");
    assert_contains(first, sandbox_printf("\"delegates\":[\"%s\"", api.node.address));

    assert_listed(&api, "", "Alpha alphabet Alpha 3");
    assert_listed(&api, "status=failed,pinned&limit=2", "lost Alpha 4");
    assert_listed(&api, "status=queued&status=failed", "lost 1");
    assert_listed(&api, sandbox_printf("cid=%s," ABSENT_CID, one), "alphabet Alpha 2");
    assert_listed(&api, "name=alpha", "0");
    assert_listed(&api, "name=alpha&match=iexact", "Alpha Alpha 2");
    assert_listed(&api, "name=alpha&match=partial", "alphabet 1");
    assert_listed(&api, "name=LPH&match=ipartial&limit=1", "Alpha 3");
    assert_listed(&api, "meta={\"a\":\"1\"}", "Alpha 1");
    assert_listed(&api, sandbox_printf("before=%s", string_in(second, "created")), "Alpha 1");
    assert_listed(&api, sandbox_printf("after=%s", string_in(first, "created")),
                  "Alpha alphabet 2");
    const char *zoned =
        run_ok("TZ=UTC-2 date -d %s +%%FT%%T.%%3N001%%:z", string_in(second, "created"));
    assert_listed(&api, sandbox_printf("before=%s", zoned), "alphabet Alpha 2");

    const char *const bad[] = { "limit=0",      "limit=1001",
                                "status=done",  "cid=x",
                                "match=like",   "meta=[]",
                                "before=today", "after=2020-01-01T00:00:00" };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_contains(expect_status(400, api_curl(&api, "", "/pins?%s", bad[i])), "BAD_REQUEST");
    const char *const bodies[] = {
        "", "[]", "{\"cid\":\"x\"}", "{\"cid\":\"bafkqaaa\",\"meta\":{\"a\":1}}",
        sandbox_printf("{\"cid\":\"" ABSENT_CID "\",\"name\":\"%0256d\"}", 0)
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        assert_contains(post(&api, 400, "", bodies[i]), "BAD_REQUEST");
    assert_contains(expect_status(404, api_curl(&api, "", "/pins/unknown")), "NOT_FOUND");
    expect_status(404, api_curl(&api, "-X DELETE", "/pins/1"));
    api_stop(&api);
}

Test(pinning_service, a_request_survives_a_kill_and_is_fetched_from_its_origin)
{
    const struct test_node origin = blockfetch_start("origin", "");
    const char *cid = run_ok("seq 100000 >file && blockfetch put -n file");
    struct test_api api = api_start("repo", "--timeout 1s");
    const char *id = request(&api, "", cid,
                             sandbox_printf(",\"origins\":[\"/unknown\",\"%s\"]", origin.address));
    await_status(&api, id, "queued|pinning");
    finish(api.node.pid, SIGKILL);
    run_ok("%s put file", origin.cli);
    api = api_start("repo", "");
    await_status(&api, id, "pinned");
    run_ok("blockfetch gc && blockfetch cat --offline %s | cmp - file", cid);

    run_ok("blockfetch pin rm request-%s", id);
    await_status(&api, id, "failed");
    api_stop(&api);
}

Test(pinning_service,
     each_request_keeps_its_content_until_it_is_removed_or_its_replacement_is_pinned)
{
    const struct test_node empty = blockfetch_start("empty", "");
    const struct test_api api = api_start("repo", sandbox_printf("--peer %s", empty.address));
    const char *cid = run_ok("echo 1 | blockfetch block put");
    const char *ids[] = { request(&api, "", cid, ""), request(&api, "", cid, "") };
    await_status(&api, ids[0], "pinned");
    await_status(&api, ids[1], "pinned");
    expect_status(202, api_curl(&api, "-X DELETE", "/pins/%s", ids[0]));
    const char *waiting = request(&api, ids[1], ABSENT_CID, "");
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        expect_status(404, api_curl(&api, "", "/pins/%s", ids[i]));
    await_status(&api, waiting, "pinning");
    run_ok("blockfetch gc && blockfetch block get --offline %s", cid);

    const char *other = run_ok("echo 2 | blockfetch block put");
    const char *last = request(&api, waiting, other, "");
    await_status(&api, last, "pinned");
    cr_assert_str_eq(string_in(run_ok("blockfetch pin ls --json"), "cid"), other);
    expect_status(202,
                  api_curl(&api, "-X DELETE", "/pins/%s", request(&api, last, ABSENT_CID, "")));
    await_idle(&api.node);
    cr_assert_eq(status_figure(&api.node, "pins"), 0);
    assert_listed(&api, "status=queued,pinning,pinned,failed", "0");
    api_stop(&api);
}
