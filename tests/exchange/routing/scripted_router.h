// Delegated routers that say what a test wants, and the records that they list.
#pragma once

#include "tests/support/http_server.h"
#include "tests/support/nodes.h"

#define MISSING "bafkreibm6jg3ux5qumhcn2b3flc3tyu6dmlb4xa7u5bf44yegnrjhc4yeq"
#define STRANGER "QmT78zSuBmuS4z925WZfrqQ1qHaJ56DQaTfyMUF7F8ff5o"
#define JSON "Content-Type: application/json\r\n"
#define NDJSON "Content-Type: application/x-ndjson\r\n"
#define IPNS "Content-Type: application/vnd.ipfs.ipns-record\r\n"

// What a router says to a target that contains `part`. To anything else it says 404.
struct route {
    const char *part, *headers;
    struct view body;
};

extern struct http_server *routers[8];
extern size_t router_count;
void routers_stop(void);

// The script of a router whose context is an array of routes, ended by an empty one.
void follow_routes(void *context, struct http_call *call);
// These return the new router's URL. `ip` may be NULL.
const char *start_router_at(const char *ip, struct route *routes);
const char *start_scripted(http_script *script, void *context);

const char *router_record(const char *id, const char *addresses);
const char *quoted(const char *text);
// The quoted address of a daemon that has stopped, without its id.
const char *dead_address(void);
const char *put_text(const struct test_node *node, const char *text);
// As a router is asked for it.
const char *as_version_1(const char *text);
