#include "tests/exchange/p2p/test_hosts.h"

#include "exchange/p2p/host/connection.h"
#include "runtime/async/loop.h"
#include "tests/support/random.h"
#include "tests/support/samples.h"
#include "tests/support/sockets.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

struct runtime *test_runtime;
static struct list hosts;
static struct runtime_driver skipping_driver;
static uint64_t skipped_us, stopped_at_us;
static uv_timer_t tick;

static uint64_t skipping_now_us(const struct runtime *runtime)
{
    (void)runtime;
    return (stopped_at_us > 0 ? stopped_at_us : uv_hrtime() / 1000) + skipped_us;
}

void hosts_stop_clock(void)
{
    stopped_at_us = uv_hrtime() / 1000;
}

// The loop's own timer knows nothing of skipped time.
static void on_tick(uv_timer_t *timer)
{
    (void)timer;
    runtime_fire_due_timers(test_runtime);
}

void hosts_skip_time(uint64_t duration_ms)
{
    skipped_us += duration_ms * 1000;
    runtime_fire_due_timers(test_runtime);
}

void hosts_enter(void)
{
    struct error error;
    sandbox_enter();
    test_runtime = loop_new(&error);
    skipping_driver = *test_runtime->driver;
    skipping_driver.now_us = skipping_now_us;
    test_runtime->driver = &skipping_driver;
    uv_timer_init(loop_handle(test_runtime), &tick);
    uv_timer_start(&tick, on_tick, 2, 2);
    uv_unref((uv_handle_t *)&tick);
}

void hosts_enter_on_stopped_clock(void)
{
    hosts_enter();
    hosts_stop_clock();
}

static void free_recorders(struct list *recorders)
{
    LIST_EACH (struct recorder, recorder, recorders, link) {
        buffer_fini(&recorder->received);
        free(recorder);
    }
}

void test_host_free(struct test_host *host)
{
    if (host->host != NULL)
        test_host_close(host);
    free_recorders(&host->accepted);
    free_recorders(&host->opened);
    list_remove(&host->link);
    free(host);
}

void hosts_leave(void)
{
    stopped_at_us = 0;
    LIST_EACH (struct test_host, host, &hosts, link)
        test_host_free(host);
    uv_run(loop_handle(test_runtime), UV_RUN_DEFAULT);
    uv_close((uv_handle_t *)&tick, NULL);
    loop_free(test_runtime);
    sandbox_leave();
}

void hosts_turn(void)
{
    uv_run(loop_handle(test_runtime), UV_RUN_ONCE);
}

void hosts_pass_time(uint64_t duration_ms)
{
    for (uint64_t passed = 0; passed < duration_ms; passed += 1000) {
        hosts_skip_time(1000);
        hosts_turn();
    }
}

struct outcome run_beside_hosts(const char *format, ...)
{
    char command[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    unlink("ended");
    const pid_t pid = start("sh -c '\"$@\"; status=$?; touch ended; exit $status' sh %s", command);
    AWAIT(access("ended", F_OK) == 0);
    return finish(pid, 0);
}

static void on_opened(void *context, struct stream *stream)
{
    (void)stream;
    ((struct recorder *)context)->opened = true;
}

static void on_message(void *context, struct stream *stream, struct blob *message)
{
    (void)stream;
    struct recorder *recorder = context;
    recorder->messages++;
    buffer_append(&recorder->received, blob_view(message));
}

static void on_finished(void *context, struct stream *stream)
{
    (void)stream;
    ((struct recorder *)context)->finished = true;
}

static void on_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)stream;
    struct recorder *recorder = context;
    cr_assert_not(recorder->closed);
    recorder->closed = true;
    recorder->stream = NULL;
    if (error != NULL)
        recorder->error = *error;
}

static struct recorder *new_recorder(const struct test_host *host, struct list *list)
{
    struct recorder *recorder = NEW(struct recorder);
    recorder->events = (struct stream_events){
        .opened = on_opened,
        .message = on_message,
        .finished = on_finished,
        .closed = on_closed,
        .max_message_bytes = TEST_MAX_MESSAGE_BYTES,
        .bulk_inbound = host->bulk,
        .bulk_outbound = host->bulk,
    };
    list_append(list, &recorder->link);
    return recorder;
}

static void on_accept(struct protocol_handler *handler, struct stream *stream)
{
    struct test_host *host = CONTAINER_OF(handler, struct test_host, handler);
    struct recorder *recorder = new_recorder(host, &host->accepted);
    recorder->stream = stream;
    stream_attach(stream, &recorder->events, recorder);
}

static void on_connected(struct host_observer *observer, const struct peer_info *peer)
{
    (void)peer;
    CONTAINER_OF(observer, struct test_host, observer)->connects++;
}

static void on_identified(struct host_observer *observer, const struct peer_info *peer)
{
    (void)peer;
    CONTAINER_OF(observer, struct test_host, observer)->identifies++;
}

static void on_disconnected(struct host_observer *observer, const struct peer_id *id,
                            const struct error *why)
{
    (void)id;
    struct test_host *host = CONTAINER_OF(observer, struct test_host, observer);
    host->disconnects++;
    host->last_disconnect = *why;
}

struct test_host *test_host_new(struct host_options options)
{
    struct identity identity;
    identity_generate(&identity);
    if (options.identity == NULL)
        options.identity = &identity;
    if (options.security == 0)
        options.security = SECURITY_TLS | SECURITY_NOISE;
    struct test_host *host = NEW(struct test_host);
    *host = (struct test_host){
        .host = host_new(test_runtime, &options),
        .id = options.identity->id,
        .handler = { .protocol = TEST_PROTOCOL, .accept = on_accept, .max_streams_per_peer = 64 },
        .observer = { .connected = on_connected,
                      .identified = on_identified,
                      .disconnected = on_disconnected },
    };
    list_append(&hosts, &host->link);
    host_handle(host->host, &host->handler);
    host_observe(host->host, &host->observer);
    struct error error;
    cr_assert(multiaddr_parse(view_of_string("/ip4/127.0.0.1/tcp/0"), &host->address, &error));
    cr_assert(host_listen(host->host, &host->address, &error), "%s", error.message);
    cr_assert_eq(host_addresses(host->host, &host->address, 1), 1);
    return host;
}

static void release_streams(const struct list *recorders)
{
    LIST_EACH (struct recorder, recorder, recorders, link)
        if (recorder->stream != NULL)
            stream_release(recorder->stream);
}

void test_host_close(struct test_host *host)
{
    release_streams(&host->accepted);
    release_streams(&host->opened);
    list_remove(&host->handler.link);
    list_remove(&host->observer.link);
    host_close(host->host);
    host->host = NULL;
}

struct multiaddr mute_port(bool listening)
{
    uint16_t port = 0;
    const int fd = socket_bound_to(SOCK_STREAM, "127.0.0.1", &port);
    cr_assert(!listening || listen(fd, 8) == 0);
    return multiaddr_of(sandbox_printf("/ip4/127.0.0.1/tcp/%u", port));
}

static void on_dialled(void *outcome, const struct error *error)
{
    cr_assert(error == NULL || error->status == STATUS_NOT_FOUND);
    *(const char **)outcome = error != NULL ? sandbox_printf("%s", error->message) : "";
}

const char *test_dial(struct test_host *from, const struct peer_id *id, const char *addresses,
                      enum reach reach)
{
    struct multiaddr parsed[PEER_MAX_ADDRESSES];
    size_t count = 0;
    struct error error;
    while (*addresses != '\0') {
        const size_t length = strcspn(addresses, " ");
        cr_assert(multiaddr_parse(view_of(addresses, length), &parsed[count++], &error), "%s",
                  error.message);
        addresses += length + strspn(addresses + length, " ");
    }
    const char *outcome = NULL;
    host_dial(from->host, id, parsed, count, reach, on_dialled, &outcome);
    cr_assert_null(outcome);
    AWAIT(outcome != NULL);
    return outcome;
}

const char *test_dial_host(struct test_host *from, const struct test_host *to)
{
    return test_dial(from, &to->id, multiaddr_format(&to->address).text, REACH_ANYWHERE);
}

static bool has_identified(const struct test_host *host, const struct test_host *other)
{
    const struct peer_info *peer = host_peer(host->host, &other->id);
    return peer != NULL && peer->identified;
}

void test_connect(struct test_host *from, struct test_host *to)
{
    const char *failure = test_dial_host(from, to);
    cr_assert_str_empty(failure, "%s", failure);
    AWAIT(has_identified(from, to) && has_identified(to, from));
}

struct test_host *test_client_of(struct test_host *server)
{
    struct test_host *client = test_host_new((struct host_options){ 0 });
    test_connect(client, server);
    return client;
}

struct test_host *test_paired_client_of(struct test_host *server, int buffer_bytes)
{
    struct test_host *client = test_host_new((struct host_options){ 0 });
    int ends[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends), 0);
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
    connection_over_pipe(server->host, tcp_pipe_new(test_runtime, ends[0], false), &server->address,
                         NULL);
    connection_over_pipe(client->host, tcp_pipe_new(test_runtime, ends[1], true), &server->address,
                         &server->id);
    AWAIT(has_identified(client, server) && has_identified(server, client));
    return client;
}

void test_claim_agent(struct test_host *from, const struct peer_id *to, const char *agent)
{
    static const char *const push[] = { "/ipfs/id/push/1.0.0", NULL };
    struct recorder *recorder = test_open(from, to, push);
    test_send(recorder, view_of_string(sandbox_printf("\x32%c%s", (int)strlen(agent), agent)));
    stream_finish(recorder->stream);
    AWAIT(recorder->closed);
}

struct connection *test_connection_of(const struct test_host *host)
{
    return LIST_FIRST_OF(&host->host->connections, struct connection, link);
}

struct pipe_muxer *pipe_muxer_of(const struct connection *connection)
{
    return CONTAINER_OF(connection->muxer, struct pipe_muxer, base);
}

struct tcp_pipe *tcp_pipe_of(const struct connection *connection)
{
    return CONTAINER_OF(pipe_muxer_of(connection)->pipe, struct tcp_pipe, base);
}

void test_stop_reading(const struct test_host *host)
{
    socket_watcher_fini(&test_socket_of(host)->socket);
    timer_stop(&test_connection_of(host)->timer);
}

struct recorder *test_open(struct test_host *from, const struct peer_id *to,
                           const char *const *protocols)
{
    static const char *const usual[] = { TEST_PROTOCOL, NULL };
    struct recorder *recorder = new_recorder(from, &from->opened);
    recorder->stream = stream_open(from->host, to, protocols != NULL ? protocols : usual,
                                   &recorder->events, recorder);
    cr_assert_not_null(recorder->stream);
    return recorder;
}

struct recorder *test_accepted(struct test_host *host, size_t index)
{
    AWAIT(host->accepted.count > index);
    struct link *link = host->accepted.head;
    while (index-- > 0)
        link = link->next;
    return CONTAINER_OF(link, struct recorder, link);
}

static void send_length(struct recorder *recorder, size_t length)
{
    uint8_t prefix[VARINT_MAX_BYTES];
    stream_write(recorder->stream, view_of(prefix, varint_encode(length, prefix)));
}

void test_send(struct recorder *recorder, struct view message)
{
    send_length(recorder, message.length);
    stream_write(recorder->stream, message);
}

struct blob *test_send_random(struct recorder *recorder, size_t length, uint64_t seed)
{
    struct blob *blob = blob_new(length);
    random_fill(&(struct random){ seed }, blob->data, length);
    send_length(recorder, length);
    stream_write_shared(recorder->stream, blob_view(blob), blob);
    return blob;
}
