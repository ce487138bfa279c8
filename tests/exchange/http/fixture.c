#include "tests/exchange/http/fixture.h"

#include "runtime/async/loop.h"

#include <stdlib.h>

struct http_fixture http_fixture;

void http_fixture_start(void)
{
    sandbox_enter();
    const char *settings[] = { "http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY",
                               "all_proxy",  "ALL_PROXY",  "no_proxy",    "NO_PROXY" };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        unsetenv(settings[i]);
    struct error error;
    http_fixture.runtime = loop_new(&error);
    http_fixture.names = dns_server_start();
    http_fixture.dns = dns_new(http_fixture.runtime, dns_server_address(http_fixture.names));
    http_fixture.client = http_client_new(http_fixture.runtime, http_fixture.dns);
    dns_server_add(http_fixture.names, "secure.test", DNS_RECORD_A, "127.0.0.1");
    dns_server_add(http_fixture.names, "inside.test", DNS_RECORD_A, "127.0.0.1");
}

void http_fixture_stop(void)
{
    if (http_fixture.client != NULL)
        http_client_close(http_fixture.client);
    dns_close(http_fixture.dns);
    loop_free(http_fixture.runtime);
    dns_server_stop(http_fixture.names);
    for (size_t i = 0; i < http_fixture.server_count; i++)
        http_server_stop(http_fixture.servers[i]);
    http_fixture = (struct http_fixture){ 0 };
    sandbox_leave();
}

struct http_server *http_fixture_serve(struct http_server_options options)
{
    cr_assert_lt(http_fixture.server_count, COUNT_OF(http_fixture.servers));
    return http_fixture.servers[http_fixture.server_count++] = http_server_start(options);
}

void http_fixture_run(void)
{
    struct error error;
    cr_assert(runtime_run(http_fixture.runtime, &error), "%s", error.message);
}
