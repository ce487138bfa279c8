// A connection that must wait for its handler or its body is suspended, and then libmicrohttpd
// neither watches it nor times it. Nor does it limit how long a request may take to trickle in. One
// timer sweeps the connections for both. We also do the accepting: out of descriptors, the library
// either spins or accepts no more until one of its connections closes.
#include "daemon/http/server.h"

#include "daemon/http/libmicrohttpd.h"
#include "exchange/p2p/address/multiaddr.h"
#include "runtime/base/log.h"
#include "runtime/base/text.h"
#include "runtime/net/acceptor.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    SWEEP_MS = 250,
    CROWDED_PATIENCE_MS = 1000,
    // Holds a request's headers, and then each chunk of a body of unknown size. The library clears
    // all of it for every request, so more would slow small files down.
    CONNECTION_BYTES = 64 << 10,
    SEND_BYTES = 128 << 10, // at a time, of a body whose size is known
    BUSY_SEND_BYTES = 32 << 10,
    BUSY_REQUESTS = 32,
    PIECES_PER_SEND = 4096,
};

// A client may spread each over several lines, of which the library would give us any one.
static const char *const list_headers[] = { "Accept", "Cache-Control", "If-Match",
                                            "If-None-Match" };

struct server {
    struct server_options options;
    struct runtime *runtime;
    struct MHD_Daemon *daemon;
    struct task task;
    struct acceptor acceptor;
    struct socket_watcher watcher;
    struct timer sweep;
    struct list idle;      // clients without a whole request, longest first
    struct list suspended; // round trips
    struct server_stats stats;
    uint16_t port;
};

struct client {
    struct link link;
    int fd;
    uint64_t idle_since_ms;
};

struct round_trip {
    struct request request;
    struct link link;
    struct server *server;
    struct client *client;
    struct MHD_Connection *connection;
    enum { TRIP_NEW, TRIP_READING, TRIP_HANDLING, TRIP_READY, TRIP_SENT_ALL, TRIP_BROKEN } stage;
    bool is_framed; // the client can tell a short body from a whole one
    bool has_moved; // since the last sweep
    unsigned host_lines;
    char *url_host; // of a target that is a whole URL
    struct buffer lists[COUNT_OF(list_headers)];
    char target[];
};

static struct buffer *list_named(struct round_trip *trip, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(list_headers); i++) {
        if (strcasecmp(name, list_headers[i]) == 0)
            return &trip->lists[i];
    }
    return NULL;
}

static enum MHD_Result note_line(void *context, enum MHD_ValueKind kind, const char *name,
                                 const char *value)
{
    (void)kind;
    struct round_trip *trip = context;
    struct buffer *list = list_named(trip, name);
    if (list != NULL && value != NULL)
        buffer_printf(list, "%s%s", list->length > 0 ? ", " : "", value);
    trip->host_lines += strcasecmp(name, "Host") == 0;
    return MHD_YES;
}

// RFC 9112, 3.2.
static void read_headers(struct round_trip *trip, const char *version)
{
    struct request *request = &trip->request;
    mhd.get_connection_values(trip->connection, MHD_HEADER_KIND, note_line, trip);
    request->host = trip->url_host != NULL ? trip->url_host : request_header(request, "Host");
    request->lacks_one_host =
        trip->host_lines > 1 || (trip->host_lines == 0 && strcmp(version, "HTTP/1.0") != 0);
}

const char *request_header(const struct request *request, const char *name)
{
    struct round_trip *trip = CONTAINER_OF(request, struct round_trip, request);
    struct buffer *list = list_named(trip, name);
    return list != NULL && list->length > 0
               ? buffer_string(list)
               : mhd.lookup_connection_value(trip->connection, MHD_HEADER_KIND, name);
}

const char *request_argument(const struct request *request, const char *name)
{
    const struct round_trip *trip = CONTAINER_OF(request, struct round_trip, request);
    return mhd.lookup_connection_value(trip->connection, MHD_GET_ARGUMENT_KIND, name);
}

static void suspend(struct round_trip *trip)
{
    list_append(&trip->server->suspended, &trip->link);
    mhd.suspend_connection(trip->connection);
}

static void resume(struct round_trip *trip)
{
    if (trip->link.list == NULL)
        return;
    list_remove(&trip->link);
    mhd.resume_connection(trip->connection);
    task_wake(&trip->server->task);
}

static void call_handler(struct round_trip *trip)
{
    const struct server_options *options = &trip->server->options;
    if (options->handle(options->context, &trip->request))
        trip->stage = TRIP_READY;
}

static void on_wake(struct task *task)
{
    struct round_trip *trip = CONTAINER_OF(task, struct round_trip, request.task);
    if (trip->stage == TRIP_HANDLING)
        call_handler(trip);
    if (trip->stage != TRIP_HANDLING)
        resume(trip);
}

static void break_off(struct round_trip *trip)
{
    trip->stage = TRIP_BROKEN;
    if (!trip->is_framed) {
        const struct linger reset = { .l_onoff = 1, .l_linger = 0 };
        setsockopt(trip->client->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    }
}

// False if there is no further piece for now.
static bool pull_piece(struct round_trip *trip)
{
    struct http_reply *reply = &trip->request.reply;
    struct error error;
    const enum walk_step step = reply->body->next(reply->body, &reply->start, &error);
    if (step == WALK_ITEM)
        return true;
    reply->start.length = 0;
    if (step == WALK_BUSY) {
        task_yield(&trip->request.task);
    } else if (step == WALK_DONE) {
        trip->stage = TRIP_SENT_ALL;
    } else if (step == WALK_FAILED) {
        log_warn("gateway: broke off %s: %s", trip->target, error.message);
        trip->server->stats.broken++;
        break_off(trip);
    }
    return false;
}

static ssize_t fill(void *context, uint64_t position, char *out, size_t capacity)
{
    (void)position;
    struct round_trip *trip = context;
    struct view *rest = &trip->request.reply.start;
    size_t length = 0;
    for (unsigned pieces = 0; length < capacity && trip->stage == TRIP_READY; pieces++) {
        struct view taken;
        if (rest->length > 0 && view_take(rest, MIN(rest->length, capacity - length), &taken)) {
            memcpy(out + length, taken.data, taken.length);
            length += taken.length;
        } else if (pieces >= PIECES_PER_SEND) {
            task_yield(&trip->request.task);
            break;
        } else if (!pull_piece(trip)) {
            break;
        }
    }
    trip->server->stats.sent_bytes += length;
    trip->has_moved |= length > 0;
    if (length > 0)
        return (ssize_t)length;
    if (trip->stage != TRIP_READY)
        return trip->stage == TRIP_SENT_ALL ? MHD_CONTENT_READER_END_OF_STREAM
                                            : MHD_CONTENT_READER_END_WITH_ERROR;
    suspend(trip);
    return 0;
}

static struct MHD_Response *make_response(struct round_trip *trip)
{
    const struct http_reply *reply = &trip->request.reply;
    const bool has_content =
        reply->status != HTTP_NOT_MODIFIED && strcmp(trip->request.method, "HEAD") != 0;
    if (reply->start.length == reply->size) {
        trip->server->stats.sent_bytes += has_content ? reply->size : 0;
        return memory_require(mhd.create_response_from_buffer(
            reply->size, (void *)reply->start.data, MHD_RESPMEM_PERSISTENT));
    }
    const bool is_chunked = reply->size == REPLY_SIZE_UNKNOWN && trip->is_framed;
    const size_t most = trip->server->stats.requests > BUSY_REQUESTS ? BUSY_SEND_BYTES : SEND_BYTES;
    const size_t send_bytes = has_content && !is_chunked ? MIN(reply->size, most) : 1;
    struct MHD_Response *response = memory_require(
        mhd.create_response_from_callback(reply->size, send_bytes, fill, trip, NULL));
    // Version 0.9.75 would send a last chunk even where there must be no content.
    if (is_chunked && !has_content)
        mhd.set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    return response;
}

static enum MHD_Result send_reply(struct round_trip *trip, const char *version)
{
    const struct http_reply *reply = &trip->request.reply;
    trip->is_framed = reply->size != REPLY_SIZE_UNKNOWN || strcmp(version, "HTTP/1.0") != 0;
    struct MHD_Response *response = make_response(trip);
    for (size_t at = 0; at < reply->headers.length;) {
        const char *name = (const char *)reply->headers.data + at;
        const char *value = name + strlen(name) + 1;
        mhd.add_response_header(response, name, value);
        at += (size_t)(value - name) + strlen(value) + 1;
    }
    const enum MHD_Result result = mhd.queue_response(trip->connection, reply->status, response);
    mhd.destroy_response(response);
    trip->server->stats.responses[reply->status / 100]++;
    log_debug("gateway: %s %s: %u", trip->request.method, trip->target, reply->status);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_bytes, void **state)
{
    (void)context, (void)connection, (void)url, (void)upload;
    struct round_trip *trip = *state;
    trip->request.method = method;
    if (trip->stage == TRIP_NEW) {
        // A reply to this first call closes the connection, which suits only an unwanted upload.
        trip->stage = TRIP_READING;
        if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)
            return MHD_YES;
    }
    if (*upload_bytes > 0) {
        *upload_bytes = 0;
        return MHD_YES;
    }
    if (trip->stage == TRIP_READING) {
        list_remove(&trip->client->link);
        read_headers(trip, version);
        trip->stage = TRIP_HANDLING;
        call_handler(trip);
    }
    if (trip->stage != TRIP_HANDLING)
        return trip->stage == TRIP_READY ? send_reply(trip, version) : MHD_NO;
    suspend(trip);
    return MHD_YES;
}

// A whole URL becomes a host and a path, which is never longer.
static void read_target(struct round_trip *trip, const char *target)
{
    static const char scheme[] = "http://";
    char *path = trip->target;
    if (text_starts_with(view_of_string(target), scheme)) {
        const char *host = target + strlen(scheme);
        target = host + strcspn(host, "/?");
        trip->url_host = view_copy_string(view_of(host, (size_t)(target - host)));
        if (target[0] != '/')
            *path++ = '/';
    }
    memcpy(path, target, strlen(target) + 1);
}

// The one place where the library shows the target before decoding it.
static void *on_request_line(void *context, const char *target, struct MHD_Connection *connection)
{
    struct server *server = context;
    const size_t length = target != NULL ? strlen(target) : 0;
    struct round_trip *trip = memory_zeroed(1, sizeof *trip + length + 1);
    if (target != NULL)
        read_target(trip, target);
    trip->request.target = trip->target;
    trip->server = server;
    trip->connection = connection;
    trip->client =
        mhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    trip->has_moved = true;
    task_init(&trip->request.task, server->runtime, on_wake);
    server->stats.requests++;
    return trip;
}

static void become_idle(struct server *server, struct client *client)
{
    client->idle_since_ms = runtime_now_ms(server->runtime);
    list_append(&server->idle, &client->link);
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode why)
{
    (void)connection;
    struct server *server = context;
    struct round_trip *trip = *state;
    if (trip == NULL)
        return;
    if (why != MHD_REQUEST_TERMINATED_COMPLETED_OK && trip->stage >= TRIP_READY)
        break_off(trip);
    server->stats.dropped += why == MHD_REQUEST_TERMINATED_TIMEOUT_REACHED;
    server->stats.requests--;
    become_idle(server, trip->client);
    reply_fini(&trip->request.reply);
    if (trip->request.state != NULL)
        server->options.release(&trip->request);
    task_cancel(&trip->request.task);
    for (size_t i = 0; i < COUNT_OF(trip->lists); i++)
        buffer_fini(&trip->lists[i]);
    free(trip->url_host);
    free(trip);
    *state = NULL;
}

// The library then finds the connection closed, and cleans up.
static void drop_idle(struct server *server, struct client *client)
{
    list_remove(&client->link);
    shutdown(client->fd, SHUT_RDWR);
    server->stats.dropped++;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event)
{
    struct server *server = context;
    struct client *client = *state;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        list_remove(&client->link);
        free(client);
        server->stats.connections--;
        acceptor_set_full(&server->acceptor, false);
        return;
    }
    *state = client = NEW(struct client);
    client->fd = mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    become_idle(server, client);
    acceptor_set_full(&server->acceptor, ++server->stats.connections >= SERVER_MAX_CONNECTIONS);
    if (!timer_is_running(&server->sweep))
        timer_start(&server->sweep, SWEEP_MS);
}

static void drop_idle_clients(struct server *server)
{
    enum { CROWDED = SERVER_MAX_CONNECTIONS * 7 / 8 };
    const uint64_t now_ms = runtime_now_ms(server->runtime);
    uint64_t connections = server->stats.connections;
    LIST_EACH (struct client, client, &server->idle, link) {
        const uint64_t patience_ms =
            connections-- > CROWDED ? CROWDED_PATIENCE_MS : server->options.patience_ms;
        if (now_ms - client->idle_since_ms < patience_ms)
            break;
        drop_idle(server, client);
    }
}

static void abandon(struct round_trip *trip)
{
    trip->stage = TRIP_BROKEN;
    resume(trip);
}

static void sweep(struct timer *timer)
{
    struct server *server = CONTAINER_OF(timer, struct server, sweep);
    drop_idle_clients(server);
    LIST_EACH (struct round_trip, trip, &server->suspended, link) {
        struct pollfd hang_up = { .fd = trip->client->fd, .events = POLLRDHUP };
        if (!trip->has_moved && poll(&hang_up, 1, 0) > 0)
            abandon(trip);
        trip->has_moved = false;
    }
    task_wake(&server->task); // for the library's own timeout
    if (server->stats.connections > 0)
        timer_start(timer, SWEEP_MS);
}

static void run_library(struct task *task)
{
    struct server *server = CONTAINER_OF(task, struct server, task);
    mhd.run(server->daemon);
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    if (mhd.get_timeout(server->daemon, &wait_ms) == MHD_YES && wait_ms == 0)
        task_yield(task);
}

static void on_sockets_ready(struct socket_watcher *watcher, int fd, bool readable, bool writable)
{
    (void)fd, (void)readable, (void)writable;
    task_wake(&CONTAINER_OF(watcher, struct server, watcher)->task);
}

static void on_accepted(struct acceptor *acceptor, int fd, const struct sockaddr_storage *remote)
{
    struct server *server = CONTAINER_OF(acceptor, struct server, acceptor);
    // It closes one that it refuses. From version 1.0 it takes one in only when it next runs.
    mhd.add_connection(server->daemon, fd, (const struct sockaddr *)remote,
                       socket_address_length(remote));
    mhd.run(server->daemon);
    task_wake(&server->task);
}

static void on_starved(struct acceptor *acceptor)
{
    struct server *server = CONTAINER_OF(acceptor, struct server, acceptor);
    struct client *client = LIST_FIRST_OF(&server->idle, struct client, link);
    if (client != NULL &&
        runtime_now_ms(server->runtime) - client->idle_since_ms >= CROWDED_PATIENCE_MS)
        drop_idle(server, client);
}

static int listen_at(struct sockaddr_storage address, uint16_t *port, struct error *error)
{
    const int fd = acceptor_listen(&address, false, error);
    if (fd < 0) {
        error_prefix(error, "listen");
        return -1;
    }
    *port = ntohs(address.ss_family == AF_INET ? ((struct sockaddr_in *)&address)->sin_port
                                               : ((struct sockaddr_in6 *)&address)->sin6_port);
    return fd;
}

static struct MHD_Daemon *start_library(struct server *server)
{
    // Without TURBO the library ends a connection in good order even after break_off.
    const unsigned flags =
        MHD_USE_NO_LISTEN_SOCKET | MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_TURBO;
    const unsigned patience_s =
        (unsigned)MIN((server->options.patience_ms + 999) / 1000, INT32_MAX);
    // clang-format off
    return mhd.start_daemon(flags, 0, NULL, NULL, on_request, server,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)SERVER_MAX_CONNECTIONS,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, server->options.max_connections_per_address,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, patience_s,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_END);
    // clang-format on
}

struct server *server_open(struct runtime *runtime, const struct server_options *options,
                           struct error *error)
{
    static const struct acceptor_events events = { on_accepted, on_starved };
    uint16_t port = 0;
    const int listener = mhd_load(error) ? listen_at(options->address, &port, error) : -1;
    if (listener < 0)
        return NULL;
    struct server *server = NEW(struct server);
    *server = (struct server){ .options = *options,
                               .runtime = runtime,
                               .watcher = { .runtime = runtime, .ready = on_sockets_ready },
                               .port = port };
    server->daemon = start_library(server);
    if (server->daemon == NULL) {
        error_set_errno(error, STATUS_FAILED, "start libmicrohttpd");
        close(listener);
        free(server);
        return NULL;
    }
    task_init(&server->task, runtime, run_library);
    timer_init(&server->sweep, runtime, sweep);
    socket_watch(&server->watcher,
                 mhd.get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, true,
                 false);
    acceptor_init(&server->acceptor, runtime, listener, &events);
    return server;
}

void server_close(struct server *server)
{
    LIST_EACH (struct round_trip, trip, &server->suspended, link)
        abandon(trip);
    socket_watcher_fini(&server->watcher);
    mhd.stop_daemon(server->daemon);
    acceptor_fini(&server->acceptor);
    timer_stop(&server->sweep);
    task_cancel(&server->task);
    free(server);
}

uint16_t server_port(const struct server *server)
{
    return server->port;
}

struct server_stats server_stats(const struct server *server)
{
    return server->stats;
}
