// libcurl must not be entered from its own callbacks, and our users may do anything in theirs. So
// starting, ending and closing only leave a note, and the client's task does the work.
#include "exchange/http/client.h"

#include "exchange/http/hop.h"
#include "exchange/http/name_cache.h"
#include "exchange/http/url.h"
#include "runtime/base/text.h"
#include "runtime/net/socket_watch.h"

#include <stdlib.h>

enum { MAX_KEPT_CONNECTIONS = 128 }; // beyond it, the oldest idle one is closed

struct http_client {
    struct runtime *runtime;
    CURLM *multi; // NULL until the first request
    struct socket_watcher sockets;
    struct timer curl_timer;
    bool curl_is_due;
    struct name_cache names;
    struct table gateways;
    struct list due;       // requests to start or to end
    struct list transfers; // requests that libcurl has
    struct task task;
    bool closed;
};

struct http_request {
    struct http_client *client;
    struct link due, transfer;
    const struct http_events *events; // NULL once cancelled
    void *context;
    char *url, *accept;
    uint64_t timeout_ms;
    struct timer deadline;
    struct name_waiter waiter;
    struct hop hop;
    unsigned redirects;
    bool ended;
    struct error error; // STATUS_OK unless it failed
};

static void make_due(struct http_request *request)
{
    list_append(&request->client->due, &request->due);
    task_wake(&request->client->task);
}

static void end(struct http_request *request)
{
    if (request->ended)
        return;
    request->ended = true;
    timer_stop(&request->deadline);
    name_waiter_cancel(&request->waiter);
    make_due(request);
}

static void on_deadline(struct timer *timer)
{
    struct http_request *request = CONTAINER_OF(timer, struct http_request, deadline);
    error_set(&request->error, STATUS_NOT_FOUND, "timed out after %s",
              text_of_duration(request->timeout_ms).text);
    end(request);
}

static bool on_body(struct hop *hop, struct view bytes)
{
    struct http_request *request = CONTAINER_OF(hop, struct http_request, hop);
    if (!request->ended)
        request->events->body(request->context, &hop->response, bytes);
    return !request->ended;
}

static bool fail_with_curl(struct http_request *request, CURLMcode code)
{
    return FAIL(&request->error, STATUS_FAILED, "libcurl: %s", libcurl.multi_strerror(code));
}

static bool add_transfer(struct http_request *request)
{
    const CURLMcode code = libcurl.multi_add_handle(request->client->multi, request->hop.easy);
    list_append(&request->client->transfers, &request->transfer);
    return code == CURLM_OK || fail_with_curl(request, code);
}

static void remove_transfer(struct http_request *request)
{
    if (request->transfer.list != NULL)
        libcurl.multi_remove_handle(request->client->multi, request->hop.easy);
    list_remove(&request->transfer);
}

static void on_resolved(struct name_waiter *waiter, const struct dns_answer *answer)
{
    struct http_request *request = CONTAINER_OF(waiter, struct http_request, waiter);
    if (!hop_prepare(&request->hop, answer, &request->error) || !add_transfer(request))
        end(request);
}

static void start_hop(struct http_request *request, const struct hop *previous)
{
    if (!hop_aim(&request->hop, request->url, previous, &request->error))
        end(request);
    else if (hop_needs_addresses(&request->hop))
        name_cache_find(&request->client->names, request->hop.host, &request->waiter);
    else
        on_resolved(&request->waiter, NULL);
}

static void follow_redirect(struct http_request *request, const char *url)
{
    free(request->url);
    request->url = memory_copy_string(url);
    if (++request->redirects > HTTP_MAX_REDIRECTS) {
        error_set(&request->error, STATUS_INVALID, "more than %d redirects", HTTP_MAX_REDIRECTS);
        end(request);
        return;
    }
    remove_transfer(request);
    struct hop previous = request->hop;
    request->hop = (struct hop){
        .accept = previous.accept,
        .max_body_bytes = previous.max_body_bytes,
        .body = on_body,
    };
    start_hop(request, &previous);
    hop_fini(&previous);
}

static void conclude_transfer(CURL *easy, CURLcode code)
{
    char *hop = NULL;
    libcurl.easy_getinfo(easy, CURLINFO_PRIVATE, &hop);
    struct http_request *request = CONTAINER_OF(hop, struct http_request, hop);
    if (request->ended)
        return;
    const char *redirect = NULL;
    if (hop_conclude(&request->hop, code, &redirect, &request->error) && redirect != NULL)
        follow_redirect(request, redirect);
    else
        end(request);
}

// After an error libcurl cannot go on with any of them, and must not run until all are removed.
static void fail_transfers(struct http_client *client, CURLMcode code)
{
    LIST_EACH (struct http_request, request, &client->transfers, transfer) {
        remove_transfer(request);
        if (!request->ended)
            fail_with_curl(request, code);
        end(request);
    }
}

static void on_socket_ready(struct socket_watcher *sockets, int fd, bool readable, bool writable)
{
    struct http_client *client = CONTAINER_OF(sockets, struct http_client, sockets);
    const int events = (readable ? CURL_CSELECT_IN : 0) | (writable ? CURL_CSELECT_OUT : 0);
    int count = 0;
    const CURLMcode code = libcurl.multi_socket_action(client->multi, fd, events, &count);
    if (code != CURLM_OK)
        fail_transfers(client, code);
    for (const CURLMsg *message; (message = libcurl.multi_info_read(client->multi, &count));)
        conclude_transfer(message->easy_handle, message->data.result);
}

static void on_curl_timer(struct timer *timer)
{
    struct http_client *client = CONTAINER_OF(timer, struct http_client, curl_timer);
    client->curl_is_due = true;
    task_wake(&client->task);
}

static int set_curl_timer(CURLM *multi, long delay_ms, void *context)
{
    (void)multi;
    struct http_client *client = context;
    timer_stop(&client->curl_timer);
    if (delay_ms == 0)
        on_curl_timer(&client->curl_timer);
    else if (delay_ms > 0)
        timer_start(&client->curl_timer, (uint64_t)delay_ms);
    return 0;
}

static int watch_socket(CURL *easy, curl_socket_t fd, int what, void *sockets, void *socket_data)
{
    (void)easy, (void)socket_data;
    socket_watch(sockets, fd, what == CURL_POLL_IN || what == CURL_POLL_INOUT,
                 what == CURL_POLL_OUT || what == CURL_POLL_INOUT);
    return 0;
}

static bool start_curl(struct http_client *client, struct error *error)
{
    if (client->multi != NULL)
        return true;
    if (!libcurl_load(error))
        return false;
    CURLM *multi = client->multi = memory_require(libcurl.multi_init());
    libcurl.multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    libcurl.multi_setopt(multi, CURLMOPT_SOCKETDATA, &client->sockets);
    libcurl.multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_curl_timer);
    libcurl.multi_setopt(multi, CURLMOPT_TIMERDATA, client);
    libcurl.multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)MAX_KEPT_CONNECTIONS);
    return true;
}

static void complete(struct http_request *request)
{
    const bool failed = request->error.status != STATUS_OK;
    if (failed && request->redirects > 0) {
        char *target = http_url_without_user(view_of_string(request->url));
        error_prefix(&request->error, "redirect to %s", target);
        free(target);
    }
    if (request->events != NULL)
        request->events->done(request->context, &request->hop.response,
                              failed ? &request->error : NULL);
    remove_transfer(request);
    hop_fini(&request->hop);
    free(request->url);
    free(request->accept);
    free(request);
}

static void client_free(struct http_client *client)
{
    if (client->multi != NULL)
        libcurl.multi_cleanup(client->multi);
    socket_watcher_fini(&client->sockets);
    name_cache_fini(&client->names);
    timer_stop(&client->curl_timer);
    task_cancel(&client->task);
    free(client);
}

static void step(struct task *task)
{
    struct http_client *client = CONTAINER_OF(task, struct http_client, task);
    for (size_t turns = client->due.count; turns > 0; turns--) {
        struct http_request *request = LIST_POP(&client->due, struct http_request, due);
        if (request->ended)
            complete(request);
        else if (start_curl(client, &request->error))
            start_hop(request, NULL);
        else
            end(request);
    }
    if (client->closed && client->due.count == 0) {
        client_free(client);
    } else if (client->curl_is_due) {
        client->curl_is_due = false;
        on_socket_ready(&client->sockets, CURL_SOCKET_TIMEOUT, false, false);
    }
}

struct http_client *http_client_new(struct runtime *runtime, struct dns *dns)
{
    struct http_client *client = NEW(struct http_client);
    client->runtime = runtime;
    client->sockets = (struct socket_watcher){ .runtime = runtime, .ready = on_socket_ready };
    client->names = (struct name_cache){ .runtime = runtime, .dns = dns };
    timer_init(&client->curl_timer, runtime, on_curl_timer);
    task_init(&client->task, runtime, step);
    return client;
}

void http_client_close(struct http_client *client)
{
    client->closed = true;
    task_wake(&client->task);
}

struct runtime *http_client_runtime(const struct http_client *client)
{
    return client->runtime;
}

struct table *http_client_gateways(struct http_client *client)
{
    return &client->gateways;
}

struct http_request *http_get(struct http_client *client, const struct http_options *options,
                              const struct http_events *events, void *context)
{
    struct http_request *request = NEW(struct http_request);
    request->client = client;
    request->events = events;
    request->context = context;
    request->url = memory_copy_string(options->url);
    request->accept = memory_copy_string(options->accept);
    request->timeout_ms = options->timeout_ms;
    request->waiter.resolved = on_resolved;
    request->hop = (struct hop){
        .reach = options->reach,
        .accept = request->accept,
        .max_body_bytes = options->max_body_bytes,
        .body = on_body,
        .response.content_type = "",
    };
    timer_init(&request->deadline, client->runtime, on_deadline);
    timer_start(&request->deadline, options->timeout_ms);
    make_due(request);
    return request;
}

void http_cancel(struct http_request *request)
{
    request->events = NULL;
    end(request);
}
