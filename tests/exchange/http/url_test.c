#include "exchange/http/url.h"
#include "runtime/base/memory.h"
#include "runtime/net/proxy.h"
#include "tests/support/shell.h"

#include <stdlib.h>

TestSuite(http_url, .timeout = 20);

Test(http_url, finds_the_base_of_what_was_pasted)
{
    static const char *const cases[][2] = {
        { "https://a.test", "https://a.test" },
        { " HTTP://a.test:8080//\n", "HTTP://a.test:8080" },
        { "https://a.test/ipfs/", "https://a.test" },
        { "https://a.test/sub/ipfs/bafkqaaa/my file?format=raw#top", "https://a.test/sub" },
        { "https://a.test/ipns/name", "https://a.test" },
        { "https://a.test/routing/v1", "https://a.test" },
        { "https://a.test/ipfs-mirror", "https://a.test/ipfs-mirror" },
        { "http://ipfs/ipfs", "http://ipfs" },
        { "http://me:word@[::1]:80/", "http://me:word@[::1]:80" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        cr_assert(http_url_check(cases[i][0], &error), "%s", error.message);
        const struct view base = http_url_base(cases[i][0]);
        cr_assert(view_equal(base, view_of_string(cases[i][1])), "%.*s", VIEW_PRINTF(base));
    }
}

Test(http_url, says_what_is_wrong)
{
    static const char *const cases[][2] = {
        { "", "must start with" },
        { "a.test", "must start with" },
        { "ftp://a.test", "must start with" },
        { "https://", "no host" },
        { "https:///ipfs/x", "no host" },
        { "https://:80", "no host" },
        { "https://[::1", "no host" },
        { "https://a.test:0", "port" },
        { "https://a.test:65536", "port" },
        { "https://a.test:80a", "port" },
        { "https://a b.test", "space" },
        { "https://a.test/\r\nX: y", "control" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        cr_assert_not(http_url_check(cases[i][0], &error), "%s", cases[i][0]);
        cr_assert_eq(error.status, STATUS_USAGE);
        assert_contains(error.message, cases[i][1]);
    }
}

// As the node sees this environment.
static const char *proxy_now(bool is_https, const char *host)
{
    static struct proxies proxies;
    proxies_fini(&proxies);
    proxies_of_environment(&proxies);
    json_t *json = proxies_to_json(&proxies);
    proxies_fini(&proxies);
    proxies_of_json(json, &proxies);
    json_decref(json);
    return proxy_for(&proxies, is_https, host);
}

Test(http_url, a_proxy_is_inherited_only_where_there_is_none)
{
    clearenv();
    setenv("https_proxy", "own", 1);
    setenv("no_proxy", "a.test", 1);
    struct proxies proxies;
    proxies_of_environment(&proxies);
    const struct proxy_rule other = { (char[]){ "other" }, (char[]){ "b.test" } };
    proxies_inherit(&proxies, &(struct proxies){ .http = other, .https = other });
    cr_assert_str_eq(proxy_for(&proxies, true, "b.test"), "own");
    cr_assert_str_eq(proxy_for(&proxies, false, "c.test"), "other");
    cr_assert_null(proxy_for(&proxies, false, "a.test"));
    cr_assert_null(proxy_for(&proxies, false, "b.test"));
    proxies_fini(&proxies);
}

Test(http_url, the_proxy_follows_the_environment)
{
    clearenv();
    setenv("HTTP_PROXY", " caf\xe9\r", 1);
    cr_assert_str_eq(proxy_now(false, "a.test"), "caf%E9");
    setenv("REQUEST_METHOD", "GET", 1);
    cr_assert_null(proxy_now(false, "a.test"));
    setenv("ALL_PROXY", "general", 1);
    setenv("https_proxy", "secure", 1);
    cr_assert_str_eq(proxy_now(false, "a.test"), "general");
    cr_assert_str_eq(proxy_now(true, "a.test"), "secure");

    setenv("NO_PROXY", "a.test, .b.test,,*.c.test,10.16.0.0/12,::1,192.0.2.1/99", 1);
    const char *direct[] = { "a.test", "x.A.test", "b.test", "x.c.test", "10.31.0.1", "0::1" };
    const char *proxied[] = { "aa.test", "test", "10.32.0.1", "::2", "192.0.2.1" };
    for (size_t i = 0; i < COUNT_OF(direct); i++)
        cr_assert_null(proxy_now(true, direct[i]), "%s", direct[i]);
    for (size_t i = 0; i < COUNT_OF(proxied); i++)
        cr_assert_not_null(proxy_now(true, proxied[i]), "%s", proxied[i]);
    setenv("no_proxy", "*", 1);
    cr_assert_null(proxy_now(true, "aa.test"));
}
