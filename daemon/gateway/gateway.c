#include "daemon/gateway/gateway.h"

#include "daemon/gateway/content.h"
#include "daemon/gateway/metrics.h"
#include "runtime/net/host_port.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define METHODS "GET, HEAD, OPTIONS"

enum {
    MAX_TARGET_BYTES = 4096,
    MAX_CONNECTIONS_PER_STRANGER = SERVER_MAX_CONNECTIONS / 4,
    CLIENT_TIMEOUT_FACTOR = 2, // how long a client may keep us waiting
    MIN_CLIENT_TIMEOUT_MS = 2000,
};

struct gateway {
    struct web_server *server;
    struct content_service content;
    bool is_loopback, serves_metrics;
    char *url;
};

static bool path_is(const struct server_request *request, const char *path)
{
    return view_equal(view_of(request->target, strcspn(request->target, "?")),
                      view_of_string(path));
}

static bool path_is_under(const struct server_request *request, const char *prefix)
{
    return strncmp(request->target, prefix, strlen(prefix)) == 0;
}

static void allow_preflight(struct server_response *response)
{
    response->status = HTTP_OK;
    response_header(response, "Allow", METHODS);
    response_header(response, "Access-Control-Allow-Origin", "*");
    response_header(response, "Access-Control-Allow-Methods", METHODS);
    response_header(response, "Access-Control-Allow-Headers", "*");
    response_header(response, "Access-Control-Max-Age", "86400");
}

static void answer_own_path(const struct gateway *gateway, struct server_request *request)
{
    struct server_response *response = &request->response;
    if (path_is(request, "/healthz")) {
        response_message(response, HTTP_OK, "ok");
    } else if (!path_is(request, "/metrics")) {
        response_message(response, HTTP_NOT_FOUND, "content is at /ipfs/CID and /ipns/NAME");
    } else if (!gateway->serves_metrics) {
        response_message(response, HTTP_NOT_FOUND, "metrics are off: see the metrics setting");
    } else {
        const struct server_stats http = server_stats(gateway->server);
        metrics_response(gateway->content.core, &http, response);
    }
    response_header(response, "Cache-Control", "no-store");
}

static bool handle(void *context, struct server_request *request)
{
    if (request->state != NULL)
        return content_continue(request);
    struct gateway *gateway = context;
    struct server_response *response = &request->response;
    const struct http_host host = http_host_of(request->host);
    if (request->lacks_one_host) {
        response_message(response, HTTP_BAD_REQUEST, "a request must have one Host header");
    } else if (gateway->is_loopback && host.kind == HOST_FOREIGN) {
        response_message(response, HTTP_FORBIDDEN,
                         "the host \"%s\" is refused: this gateway answers to localhost",
                         host.text);
    } else if (strcmp(request->method, "OPTIONS") == 0) {
        allow_preflight(response);
    } else if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0) {
        response_message(response, HTTP_METHOD_NOT_ALLOWED, "the gateway is read-only");
        response_header(response, "Allow", METHODS);
    } else if (strlen(request->target) > MAX_TARGET_BYTES) {
        response_message(response, HTTP_URI_TOO_LONG, "a URL may have %d bytes", MAX_TARGET_BYTES);
    } else if (!path_is_under(request, "/")) {
        response_message(response, HTTP_BAD_REQUEST,
                         "the target is neither a path nor an http URL: this is not a proxy");
    } else if (host.kind == HOST_SITE || path_is_under(request, "/ipfs/") ||
               path_is_under(request, "/ipns/")) {
        return content_start(&gateway->content, request, host);
    } else {
        answer_own_path(gateway, request);
    }
    return true;
}

static bool is_on(enum toggle toggle, bool if_auto)
{
    return toggle == TOGGLE_AUTO ? if_auto : toggle == TOGGLE_ON;
}

struct gateway *gateway_open(struct core *core, struct error *error)
{
    const struct config *config = core->config;
    struct server_options options = {
        .timeout_ms = MAX(CLIENT_TIMEOUT_FACTOR * config->timeout_ms, MIN_CLIENT_TIMEOUT_MS),
        .handle = handle,
        .release = content_release,
    };
    if (!listen_address_parse(config->http, &options.address, error))
        return NULL;
    struct gateway *gateway = options.context = NEW(struct gateway);
    gateway->is_loopback = ip_scope_of((struct sockaddr *)&options.address) == IP_LOOPBACK;
    gateway->serves_metrics = is_on(config->metrics, gateway->is_loopback);
    options.max_connections_per_address = gateway->is_loopback ? 0 : MAX_CONNECTIONS_PER_STRANGER;
    gateway->server = server_open(core->runtime, &options, error);
    if (gateway->server == NULL) {
        error_prefix(error, "gateway on %s", config->http);
        free(gateway);
        return NULL;
    }
    content_service_init(&gateway->content, core, is_on(config->http_fetch, gateway->is_loopback));
    gateway->url = memory_printf("http://%.*s:%u", (int)(strrchr(config->http, ':') - config->http),
                                 config->http, server_port(gateway->server));
    core->gateway_url = gateway->url;
    log_info("gateway on %s%s", gateway->url,
             gateway->content.scope.offline ? ", for stored content only" : "");
    return gateway;
}

void gateway_close(struct gateway *gateway)
{
    server_close(gateway->server);
    content_service_fini(&gateway->content);
    free(gateway->url);
    free(gateway);
}
