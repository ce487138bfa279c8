#include "daemon/gateway/gateway.h"

#include "daemon/gateway/canonical_url.h"
#include "daemon/gateway/content.h"
#include "daemon/gateway/cors.h"
#include "daemon/gateway/metrics.h"
#include "runtime/net/host_port.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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

// The target from the last of the slashes that it starts with.
static const char *target_of(const struct server_request *request)
{
    return request->target + strspn(request->target, "/") - 1;
}

static bool path_is(const struct server_request *request, const char *path)
{
    const char *target = target_of(request);
    return view_equal(view_of(target, strcspn(target, "?")), view_of_string(path));
}

static bool path_is_under(const struct server_request *request, const char *prefix)
{
    return strncmp(target_of(request), prefix, strlen(prefix)) == 0;
}

static void allow_preflight(struct server_response *response)
{
    response->status = HTTP_OK;
    response_header(response, "Allow", GATEWAY_METHODS);
    cors_allow_any_origin(response);
    response_header(response, "Access-Control-Max-Age", "86400");
}

static void serve_own_path(const struct gateway *gateway, struct server_request *request)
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

static struct web_origin origin_by_settings(const struct gateway *gateway, const char *host)
{
    const struct config *config = gateway->content.core->config;
    return origin_of(host, &config->http_domains, &config->http_sites);
}

// Any domain may be a site too, at the paths that the gateway has no use for.
static bool route(struct gateway *gateway, struct server_request *request, struct web_origin origin)
{
    // A site's own scripts could send this header, so only the shared origin heeds it.
    const char *outer_host = request_header(request, "X-Forwarded-Host");
    if (outer_host != NULL && origin.kind == ORIGIN_SHARED)
        origin = origin_by_settings(gateway, outer_host);
    if (origin.kind != ORIGIN_SHARED)
        return content_start(&gateway->content, request, origin);
    const char *uri = request_argument(request, "uri");
    if (uri != NULL && (path_is(request, "/ipfs/") || path_is(request, "/ipns/"))) {
        redirect_to_uri(&request->response, uri);
        return true;
    }
    if (path_is_under(request, "/ipfs/") || path_is_under(request, "/ipns/"))
        return content_start(&gateway->content, request, origin);
    if (origin.is_foreign && gateway->content.fetches && origin_has_domain_name(&origin) &&
        !path_is(request, "/healthz") && !path_is(request, "/metrics")) {
        origin.kind = ORIGIN_DNSLINK;
        return content_start(&gateway->content, request, origin);
    }
    serve_own_path(gateway, request);
    return true;
}

static bool handle(void *context, struct server_request *request)
{
    if (request->state != NULL)
        return content_continue(request);
    struct gateway *gateway = context;
    struct server_response *response = &request->response;
    const struct web_origin origin = origin_by_settings(gateway, request->host);
    if (request->lacks_one_host) {
        response_message(response, HTTP_BAD_REQUEST, "a request must have one Host header");
    } else if (gateway->is_loopback && origin.is_foreign) {
        response_message(response, HTTP_FORBIDDEN,
                         "the host \"%s\" is refused: this gateway answers to localhost, and "
                         "to the names in its http-domain and http-site settings",
                         request->host);
    } else if (strcmp(request->method, "OPTIONS") == 0) {
        allow_preflight(response);
    } else if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0) {
        response_message(response, HTTP_METHOD_NOT_ALLOWED, "the gateway is read-only");
        response_header(response, "Allow", GATEWAY_METHODS);
    } else if (strlen(request->target) > MAX_TARGET_BYTES) {
        response_message(response, HTTP_URI_TOO_LONG, "a URL may have %d bytes", MAX_TARGET_BYTES);
    } else if (request->target[0] != '/') {
        response_message(response, HTTP_BAD_REQUEST,
                         "the target is neither a path nor an http URL: this is not a proxy");
    } else {
        return route(gateway, request, origin);
    }
    return true;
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
    gateway->serves_metrics = toggle_is_on(config->metrics, gateway->is_loopback);
    options.max_connections_per_address = gateway->is_loopback ? 0 : MAX_CONNECTIONS_PER_STRANGER;
    if (!content_service_init(&gateway->content, core,
                              toggle_is_on(config->http_fetch, gateway->is_loopback),
                              gateway->is_loopback, error)) {
        free(gateway);
        return NULL;
    }
    gateway->server = server_open(core->runtime, &options, error);
    if (gateway->server == NULL) {
        error_prefix(error, "gateway on %s", config->http);
        content_service_fini(&gateway->content);
        free(gateway);
        return NULL;
    }
    gateway->url = memory_printf("http://%.*s:%u", (int)(strrchr(config->http, ':') - config->http),
                                 config->http, server_port(gateway->server));
    core->gateway_url = gateway->url;
    log_info("gateway on %s%s", gateway->url,
             gateway->content.fetches ? "" : ", for stored content only");
    return gateway;
}

void gateway_close(struct gateway *gateway)
{
    server_close(gateway->server);
    content_service_fini(&gateway->content);
    free(gateway->url);
    free(gateway);
}
