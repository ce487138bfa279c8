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

struct gateway {
    struct source source;
    struct http_client *client;
    struct table_entry entry;
    struct buffer key;
    char *base_url;
    enum reach reach;
    struct table downloads;
};

struct download {
    struct table_entry entry;
    struct gateway *gateway;
    struct cid cid;
    struct http_request *request;
    struct buffer body;
};

static struct gateway *gateway_of(struct source *source)
{
    return CONTAINER_OF(source, struct gateway, source);
}

static struct download *find_download(const struct gateway *gateway, const struct cid *cid)
{
    return TABLE_FIND(&gateway->downloads, cid_bytes(cid), struct download, entry);
}

static void download_free(struct download *download)
{
    buffer_fini(&download->body);
    free(download);
}

static void abandon(struct download *download)
{
    http_cancel(download->request);
    table_remove(&download->gateway->downloads, &download->entry);
    download_free(download);
}

static void abandon_all(struct gateway *gateway)
{
    TABLE_EACH (struct download, download, &gateway->downloads, entry)
        abandon(download);
}

static void on_body(void *context, const struct http_response *response, struct view bytes)
{
    struct download *download = context;
    if (download->body.length == 0)
        buffer_reserve(&download->body, response->content_length);
    buffer_append(&download->body, bytes);
}

static void report_body(struct download *download, const struct http_response *response)
{
    struct gateway *gateway = download->gateway;
    // A login portal, or a site that is no gateway, deserves better words than "wrong hash".
    if (strcmp(response->content_type, "text/html") == 0 &&
        !cid_matches(&download->cid, buffer_view(&download->body))) {
        abandon_all(gateway);
        source_report_misbehaviour(&gateway->source, "it sent a web page instead of a block");
        return;
    }
    // A body of undeclared length has room to spare, which the block should not keep.
    const size_t length = download->body.length;
    struct blob *blob =
        blob_adopt(memory_resize(download->body.data, MAX(length, 1), 1), length, free);
    download->body = (struct buffer){ 0 };
    source_receive(&gateway->source, &download->cid, blob_view(blob), blob);
    blob_release(blob);
}

static void report_status(const struct download *download, const struct http_response *response)
{
    struct source *source = &download->gateway->source;
    const unsigned status = response->status;
    char reason[32];
    snprintf(reason, sizeof reason, "HTTP %u", status);
    if (status == HTTP_TOO_MANY_REQUESTS && response->retry_after_ms == 0)
        source_report_retry(source, &download->cid, DEFAULT_THROTTLE_MS, reason);
    else if (status == BLOCK_NOT_FOUND_IN_TIME)
        source_report_retry(source, &download->cid, 0, reason);
    else if (status == HTTP_TOO_MANY_REQUESTS || status == HTTP_REQUEST_TIMEOUT ||
             status >= HTTP_INTERNAL_ERROR)
        source_report_retry(source, &download->cid, response->retry_after_ms, reason);
    else
        source_report_missing(source, &download->cid, reason);
}

static void report_failure(const struct download *download, const struct http_response *response,
                           const struct error *error)
{
    struct gateway *gateway = download->gateway;
    if (!response->reached) {
        abandon_all(gateway);
        source_report_down(&gateway->source, error->message);
    } else if (error->status == STATUS_INVALID) {
        source_report_missing(&gateway->source, &download->cid, error->message);
    } else {
        source_report_retry(&gateway->source, &download->cid, response->retry_after_ms,
                            error->message);
    }
}

static void on_done(void *context, const struct http_response *response, const struct error *error)
{
    struct download *download = context;
    struct gateway *gateway = download->gateway;
    table_remove(&gateway->downloads, &download->entry);
    if (response->status != 0)
        gateway->source.limits.max_wants =
            response->multiplexed ? MAX_MULTIPLEXED_REQUESTS : MAX_REQUESTS;
    if (error != NULL)
        report_failure(download, response, error);
    else if (response->status == HTTP_OK)
        report_body(download, response);
    else
        report_status(download, response);
    download_free(download);
}

static void ask(struct source *source, const struct cid *cid, enum question question)
{
    static const struct http_events events = { on_body, on_done };
    (void)question;
    struct gateway *gateway = gateway_of(source);
    if (find_download(gateway, cid) != NULL)
        return;
    struct download *download = NEW(struct download);
    download->gateway = gateway;
    download->cid = *cid;
    table_add(&gateway->downloads, &download->entry, cid_bytes(&download->cid));

    // The query as well as the header, because caches in front of gateways ignore Accept.
    char *url = memory_printf("%s/ipfs/%s?format=raw", gateway->base_url, cid_format(cid).text);
    const struct http_options options = {
        .url = url,
        .accept = "application/vnd.ipld.raw",
        .reach = gateway->reach,
        .max_body_bytes = BLOCK_MAX_BYTES,
        .timeout_ms = REQUEST_TIMEOUT_MS,
    };
    download->request = http_get(gateway->client, &options, &events, download);
    free(url);
}

static void cancel(struct source *source, const struct cid *cid)
{
    struct download *download = find_download(gateway_of(source), cid);
    if (download != NULL)
        abandon(download);
}

static void gateway_free(struct source *source)
{
    struct gateway *gateway = gateway_of(source);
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
    struct gateway *gateway = TABLE_FIND(gateways, buffer_view(&key), struct gateway, entry);
    if (gateway != NULL) {
        buffer_fini(&key);
        return source_retain(&gateway->source);
    }
    gateway = NEW(struct gateway);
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
