#include "tests/exchange/routing/scripted_router.h"

#include "blockstore/ipld/cid.h"

#include <signal.h>

struct http_server *routers[8];
size_t router_count;

void routers_stop(void)
{
    while (router_count > 0)
        http_server_stop(routers[--router_count]);
}

const char *start_scripted(http_script *script, void *context)
{
    routers[router_count] =
        http_server_start((struct http_server_options){ .script = script, .context = context });
    return http_server_url(routers[router_count++]);
}

void follow_routes(void *context, struct http_call *call)
{
    const struct route *route = context;
    while (route->part != NULL && strstr(call->target, route->part) == NULL)
        route++;
    if (route->part == NULL)
        http_reply(call, 404, "", view_of_string(""));
    else
        http_reply(call, 200, route->headers, route->body);
}

const char *start_router_at(const char *ip, struct route *routes)
{
    routers[router_count] = http_server_start(
        (struct http_server_options){ .script = follow_routes, .context = routes, .ip = ip });
    return http_server_url(routers[router_count++]);
}

const char *router_record(const char *id, const char *addresses)
{
    return sandbox_printf("{\"Schema\":\"peer\",\"ID\":\"%s\",\"Addrs\":[%s]}", id, addresses);
}

const char *quoted(const char *text)
{
    return sandbox_printf("\"%s\"", text);
}

const char *put_text(const struct test_node *node, const char *text)
{
    return run_ok("echo %s | %s put -", text, node->cli);
}

const char *as_version_1(const char *text)
{
    struct cid cid;
    struct error error;
    cr_assert(cid_parse(view_of_string(text), &cid, &error) && cid.version == 0);
    cid = cid_with_codec(&cid, cid.codec);
    return sandbox_printf("%s", cid_format(&cid).text);
}

const char *dead_address(void)
{
    const struct test_node gone = blockfetch_start("gone", "");
    finish(gone.pid, SIGTERM);
    return sandbox_printf("\"%.*s\"", (int)(strstr(gone.address, "/p2p/") - gone.address),
                          gone.address);
}
