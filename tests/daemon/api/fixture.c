#include "tests/daemon/api/fixture.h"

#include <signal.h>
#include <stdlib.h>

struct test_api api_start(const char *repo, const char *options)
{
    struct test_api api = { .node = blockfetch_start(
                                repo, sandbox_printf("--api 127.0.0.1:0 %s", options)) };
    api.address = run_ok("cat %s/api", repo);
    api.url = sandbox_printf("http://127.0.0.1:%s", strrchr(api.address, '/') + 1);
    api.token = run("cat %s/api.token", repo).out;
    return api;
}

void api_stop(const struct test_api *api)
{
    const struct outcome outcome = finish(api->node.pid, SIGTERM);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
}

const char *api_kubo_cli(const struct test_api *api)
{
    return sandbox_printf("env IPFS_TELEMETRY=off IPFS_PATH=none %s --api %s --api-auth bearer:%s",
                          require_variable("KUBO"), api->address, api->token);
}

__attribute__((format(printf, 1, 0))) static const char *format_text(const char *format,
                                                                     va_list arguments)
{
    char *text = memory_vprintf(format, arguments);
    const char *kept = sandbox_printf("%s", text);
    free(text);
    return kept;
}

const char *api_curl(const struct test_api *api, const char *options, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *path = format_text(format, arguments);
    va_end(arguments);
    return sandbox_printf("curl -sSg --noproxy '*' -m 50 -H 'Authorization: Bearer %s' %s '%s%s'",
                          api->token, options, api->url, path);
}

const char *expect_status(int status, const char *curl)
{
    const char *out = run_ok("%s -w '%%{http_code}'", curl);
    const int length = (int)strlen(out) - 3;
    cr_assert_eq(strtol(out + length, NULL, 10), status, "%s gave %s", curl, out);
    return sandbox_printf("%.*s", length - (length > 0 && out[length - 1] == '\n'), out);
}

const char *api_post(const struct test_api *api, int status, const char *curl_options,
                     const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *command = format_text(format, arguments);
    va_end(arguments);
    return expect_status(
        status, api_curl(api, sandbox_printf("-X POST %s", curl_options), "/api/v0/%s", command));
}

const char *string_in(const char *json, const char *name)
{
    const char *start = sandbox_printf("\"%s\":\"", name);
    assert_contains(json, start);
    const char *value = strstr(json, start) + strlen(start);
    return sandbox_printf("%.*s", (int)strcspn(value, "\""), value);
}
