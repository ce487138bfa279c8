#include "tests/daemon/gateway/fixture.h"

#include "runtime/base/file.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

struct test_gateway gateway_start(const char *repo, const char *options)
{
    const char *http = strstr(options, "--http ") != NULL ? "" : "--http 127.0.0.1:0";
    struct test_gateway gateway = { .node = blockfetch_start(
                                        repo, sandbox_printf("%s %s", http, options)) };
    const char *line = run_ok("%s status | grep '^gateway'", gateway.node.cli);
    gateway.port = (unsigned)strtoul(strrchr(line, ':') + 1, NULL, 10);
    gateway.url = sandbox_printf("http://127.0.0.1:%u", gateway.port);
    return gateway;
}

void gateway_stop(const struct test_gateway *gateway)
{
    const struct outcome outcome = finish(gateway->node.pid, SIGTERM);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
}

int ask(const char *base_url, const char *curl_options, const char *path_format, ...)
{
    char path[8192];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    run_ok(": >body; curl -sSg --noproxy '*' --path-as-is -m 30 -D head -o body %s '%s%s'",
           curl_options, base_url, path);
    return last_status();
}

void load_if_present(const char *path, struct buffer *bytes)
{
    struct stat info;
    cr_assert(stat(path, &info) != 0 || file_load(path, (size_t)info.st_size, bytes));
}

static const char *load(const char *path)
{
    struct buffer bytes = { 0 };
    load_if_present(path, &bytes);
    const char *text = sandbox_printf("%s", buffer_string(&bytes));
    buffer_fini(&bytes);
    return text;
}

int last_status(void)
{
    return (int)strtol(load("head") + strlen("HTTP/1.1 "), NULL, 10);
}

const char *last_header(const char *name)
{
    const char *start = sandbox_printf("\n%s: ", name);
    const char *line = strcasestr(load("head"), start);
    const char *value = line != NULL ? line + strlen(start) : "";
    return sandbox_printf("%.*s", (int)strcspn(value, "\r"), value);
}

const char *last_body(void)
{
    return load("body");
}

void await_metric(const struct test_gateway *gateway, const char *name, unsigned value)
{
    run_until_ok("curl -sS --noproxy '*' %s/metrics | grep -x 'blockfetch_%s %u'", gateway->url,
                 name, value);
}
