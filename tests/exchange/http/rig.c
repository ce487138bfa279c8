#include "tests/exchange/http/rig.h"

#include "runtime/async/loop.h"

#include <stdlib.h>

struct http_rig http_rig;

void http_rig_start(void)
{
    sandbox_enter();
    const char *settings[] = { "http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy",
                               "ALL_PROXY",  "no_proxy",    "NO_PROXY" };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        unsetenv(settings[i]);
    struct error error;
    http_rig.runtime = loop_new(&error);
    http_rig.names = dns_server_start();
    http_rig.dns = dns_new(http_rig.runtime, dns_server_address(http_rig.names));
    http_rig.client = http_client_new(http_rig.runtime, http_rig.dns);
    dns_server_add(http_rig.names, "secure.test", DNS_RECORD_A, "127.0.0.1");
    dns_server_add(http_rig.names, "inside.test", DNS_RECORD_A, "127.0.0.1");
}

void http_rig_stop(void)
{
    if (http_rig.client != NULL)
        http_client_close(http_rig.client);
    dns_close(http_rig.dns);
    loop_free(http_rig.runtime);
    dns_server_stop(http_rig.names);
    for (size_t i = 0; i < http_rig.server_count; i++)
        http_server_stop(http_rig.servers[i]);
    http_rig = (struct http_rig){ 0 };
    sandbox_leave();
}

struct http_server *http_rig_serve(struct http_server_options options)
{
    cr_assert_lt(http_rig.server_count, COUNT_OF(http_rig.servers));
    return http_rig.servers[http_rig.server_count++] = http_server_start(options);
}

void http_rig_run(void)
{
    struct error error;
    cr_assert(runtime_run(http_rig.runtime, &error), "%s", error.message);
}
