// A daemon with a gateway, and curl as its client, for suites in the sandbox.
#pragma once

#include "tests/support/nodes.h"

struct test_gateway {
    struct test_node node;
    const char *url; // http://127.0.0.1:PORT
    unsigned port;
};

// On loopback, unless `options` has its own --http.
struct test_gateway gateway_start(const char *repo, const char *options);
// Stops it, and fails the test unless that is clean.
void gateway_stop(const struct test_gateway *gateway);

// Sends a request and returns the status. The headers go to ./head and the content to ./body.
PRINTF_LIKE(3)
int ask(const char *base_url, const char *curl_options, const char *path_format, ...);
// Of the last response; a header is "" if it is absent.
int last_status(void);
const char *last_header(const char *name);
const char *last_body(void);
void load_if_present(const char *path, struct buffer *bytes);

void await_metric(const struct test_gateway *gateway, const char *name, unsigned value);
