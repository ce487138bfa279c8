// A daemon with the API, for suites in the sandbox.
#pragma once

#include "tests/support/nodes.h"

#define ABSENT_CID "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"

struct test_api {
    struct test_node node;
    const char *url, *address, *token; // http://127.0.0.1:PORT, and that as a multiaddr
};

// On loopback, with a token.
struct test_api api_start(const char *repo, const char *options);
// Stops it, and fails the test unless that is clean.
void api_stop(const struct test_api *api);
// Kubo's command, talking to it.
const char *api_kubo_cli(const struct test_api *api);
// A curl command with the token, whose URL ends in the formatted text.
PRINTF_LIKE(3)
const char *api_curl(const struct test_api *api, const char *options, const char *format, ...);
// POSTs to /api/v0/COMMAND, and fails the test unless the status is `status`. Returns the body.
PRINTF_LIKE(4)
const char *api_post(const struct test_api *api, int status, const char *curl_options,
                     const char *format, ...);
// Runs a curl command in the same way.
const char *expect_status(int status, const char *curl);
// The first string of that name in some JSON.
const char *string_in(const char *json, const char *name);
