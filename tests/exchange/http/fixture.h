// An HTTP client on a real loop, with a DNS server of its own and no proxy, inside the sandbox.
#pragma once

#include "exchange/http/client.h"
#include "tests/support/dns_server.h"
#include "tests/support/http_server.h"
#include "tests/support/shell.h"

extern struct http_fixture {
    struct runtime *runtime;
    struct dns_server *names;
    struct dns *dns;
    struct http_client *client;
    struct http_server *servers[4];
    size_t server_count;
} http_fixture;

void http_fixture_start(void);
void http_fixture_stop(void);
// A server that stops with the fixture.
struct http_server *http_fixture_serve(struct http_server_options options);
// Until runtime_stop, or until nothing is left to wait for.
void http_fixture_run(void);
