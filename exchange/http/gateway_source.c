#include "exchange/http/gateway_source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    // Over HTTP/1.1 each request takes a connection. 32 blocks of 256 KiB in each round trip of
    // 50 ms are 160 MiB/s.
    MAX_REQUESTS = 32,
    MAX_MULTIPLEXED_REQUESTS = 96, // HTTP/2 servers allow 100 streams or more
    MAX_BYTES_IN_FLIGHT = 12 << 20,
    // A last resort: the scheduler gives up on a stalled request much sooner.
    REQUEST_TIMEOUT_MS = 5 * 60 * 1000,
    DEFAULT_THROTTLE_MS = 1000, // after a 429 that names no time
    // Its Retry-After concerns one block, and must not hold up the others.
    BLOCK_NOT_FOUND_IN_TIME = 504,
};

struct gateway_source {
    struct source source;
    struct http_client *client;
    struct table_entry entry;
    struct buffer key;
    char *base_url;
    enum reach reach;
    struct table requests;
};

struct block_request {
    struct table_entry entry;
    struct gateway_source *gateway;
    struct cid cid;
    struct http_request *http;
    struct buffer body;
};

static struct gateway_source *gateway_of(struct source *source)
{
    return CONTAINER_OF(source, struct gateway_source, source);
}

static struct block_request *find_request(const struct gateway_source *gateway,
                                          const struct cid *cid)
{
    return TABLE_FIND(&gateway->requests, cid_bytes(cid), struct block_request, entry);
}

static void request_free(struct block_request *request)
{
    buffer_fini(&request->body);
    free(request);
}

static void abandon(struct block_request *request)
{
    http_cancel(request->http);
    table_remove(&request->gateway->requests, &request->entry);
    request_free(request);
}

static void abandon_all(struct gateway_source *gateway)
{
    TABLE_EACH (struct block_request, request, &gateway->requests, entry)
        abandon(request);
}

static void on_body(void *context, const struct http_response *response, struct view bytes)
{
    struct block_request *request = context;
    if (request->body.length == 0)
        buffer_reserve(&request->body, response->content_length);
    buffer_append(&request->body, bytes);
}

static void report_body(struct block_request *request, const struct http_response *response)
{
    struct gateway_source *gateway = request->gateway;
    // A login portal, or a site that is no gateway, deserves better words than "wrong hash".
    if (strcmp(response->content_type, "text/html") == 0 &&
        !cid_matches(&request->cid, buffer_view(&request->body))) {
        abandon_all(gateway);
        source_report_misbehaviour(&gateway->source, "it sent a web page instead of a block");
        return;
    }
    // A body of undeclared length has room to spare, which the block should not keep.
    const size_t length = request->body.length;
    struct blob *blob =
        blob_adopt(memory_resize(request->body.data, MAX(length, 1), 1), length, free);
    request->body = (struct buffer){ 0 };
    source_receive(&gateway->source, &request->cid, blob_view(blob), blob);
    blob_release(blob);
}

static void report_status(const struct block_request *request, const struct http_response *response)
{
    struct source *source = &request->gateway->source;
    const unsigned status = response->status;
    char reason[32];
    snprintf(reason, sizeof reason, "HTTP %u", status);
    if (status == HTTP_TOO_MANY_REQUESTS && response->retry_after_ms == 0)
        source_report_retry(source, &request->cid, DEFAULT_THROTTLE_MS, reason);
    else if (status == BLOCK_NOT_FOUND_IN_TIME)
        source_report_retry(source, &request->cid, 0, reason);
    else if (status == HTTP_TOO_MANY_REQUESTS || status == HTTP_REQUEST_TIMEOUT ||
             status >= HTTP_INTERNAL_ERROR)
        source_report_retry(source, &request->cid, response->retry_after_ms, reason);
    else
        source_report_missing(source, &request->cid, reason);
}

static void report_failure(const struct block_request *request,
                           const struct http_response *response, const struct error *error)
{
    struct gateway_source *gateway = request->gateway;
    if (!response->reached) {
        abandon_all(gateway);
        source_report_down(&gateway->source, error->message);
    } else if (error->status == STATUS_INVALID) {
        source_report_missing(&gateway->source, &request->cid, error->message);
    } else {
        source_report_retry(&gateway->source, &request->cid, response->retry_after_ms,
                            error->message);
    }
}

static void on_done(void *context, const struct http_response *response, const struct error *error)
{
    struct block_request *request = context;
    struct gateway_source *gateway = request->gateway;
    table_remove(&gateway->requests, &request->entry);
    if (response->status != 0)
        gateway->source.limits.max_wants =
            response->multiplexed ? MAX_MULTIPLEXED_REQUESTS : MAX_REQUESTS;
    if (error != NULL)
        report_failure(request, response, error);
    else if (response->status == HTTP_OK)
        report_body(request, response);
    else
        report_status(request, response);
    request_free(request);
}

static void ask(struct source *source, const struct cid *cid, enum source_question question)
{
    static const struct http_events events = { on_body, on_done };
    (void)question;
    struct gateway_source *gateway = gateway_of(source);
    if (find_request(gateway, cid) != NULL)
        return;
    struct block_request *request = NEW(struct block_request);
    request->gateway = gateway;
    request->cid = *cid;
    table_add(&gateway->requests, &request->entry, cid_bytes(&request->cid));

    // The query as well as the header, because caches in front of gateways ignore Accept.
    char *url = memory_printf("%s/ipfs/%s?format=raw", gateway->base_url, cid_format(cid).text);
    const struct http_options options = {
        .url = url,
        .accept = "application/vnd.ipld.raw",
        .reach = gateway->reach,
        .max_body_bytes = BLOCK_MAX_BYTES,
        .timeout_ms = REQUEST_TIMEOUT_MS,
    };
    request->http = http_get(gateway->client, &options, &events, request);
    free(url);
}

static void cancel(struct source *source, const struct cid *cid)
{
    struct block_request *request = find_request(gateway_of(source), cid);
    if (request != NULL)
        abandon(request);
}

static void gateway_free(struct source *source)
{
    struct gateway_source *gateway = gateway_of(source);
    abandon_all(gateway);
    table_remove(http_client_gateways(gateway->client), &gateway->entry);
    buffer_fini(&gateway->key);
    free(gateway->base_url);
    free(gateway);
}

struct source *http_gateway_source(struct http_client *client, const char *url, enum reach reach)
{
    static const struct source_kind kind = { .ask = ask, .cancel = cancel, .free = gateway_free };
    const struct view base = http_url_base(url);
    struct buffer key = { 0 };
    buffer_append_byte(&key, (uint8_t)reach);
    buffer_append(&key, base);
    struct table *gateways = http_client_gateways(client);
    struct gateway_source *gateway =
        TABLE_FIND(gateways, buffer_view(&key), struct gateway_source, entry);
    if (gateway != NULL) {
        buffer_fini(&key);
        return source_retain(&gateway->source);
    }
    gateway = NEW(struct gateway_source);
    gateway->client = client;
    gateway->key = key;
    gateway->base_url = view_copy_string(base);
    gateway->reach = reach;
    table_add(gateways, &gateway->entry, buffer_view(&gateway->key));

    char *name = http_url_without_user(base);
    const struct source_limits limits = { .max_wants = MAX_REQUESTS,
                                          .max_bytes = MAX_BYTES_IN_FLIGHT };
    source_init(&gateway->source, &kind, http_client_runtime(client), name, limits);
    free(name);
    return &gateway->source;
}
