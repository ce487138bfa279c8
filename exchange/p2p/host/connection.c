// Each socket event does one read and each turn one write, so no peer can hold the loop.
#include "exchange/p2p/host/connection.h"

#include "exchange/p2p/host/admission.h"
#include "exchange/p2p/host/peer.h"
#include "exchange/p2p/host/send_scheduler.h"
#include "exchange/p2p/host/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

// A batch doubles while the socket takes it whole and halves when it does not, and the kernel keeps
// unsent only what the link carries in a few milliseconds. So on a slow link a ping waits behind
// little, and a fast one needs few wake-ups.
enum {
    MIN_BATCH_BYTES = 32 * KIB,
    MAX_BATCH_BYTES = 256 * KIB,
    UNSENT_US = 5000,
    MIN_UNSENT_BYTES = 128 * KIB,
    MAX_UNSENT_BYTES = 2 * MIB,
    UNSENT_PER_SAMPLE = 4,   // so that what the kernel keeps hardly adds to the rate
    MAX_SAMPLE_US = 1000000, // or a link that has slowed down would take minutes to show it
};

void connection_fail(struct connection *connection, const char *format, ...)
{
    if (connection->state == CONNECTION_FAILED)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(connection->failure.message, sizeof connection->failure.message, format, arguments);
    va_end(arguments);
    connection->failure.status = STATUS_NOT_FOUND;
    connection->state = CONNECTION_FAILED;
    list_append(&connection->host->failed, &connection->link);
    list_remove(&connection->in_send_scheduler);
    timer_stop(&connection->timer);
    task_wake(&connection->task);
}

static void set_tcp_option(int fd, int option, int value)
{
    setsockopt(fd, IPPROTO_TCP, option, &value, sizeof value);
}

static void start_sample(struct connection *connection, size_t unsent_bytes)
{
    unsent_bytes = MIN(MAX(unsent_bytes, MIN_UNSENT_BYTES), MAX_UNSENT_BYTES);
    if (unsent_bytes != connection->unsent_bytes)
        set_tcp_option(connection->fd, TCP_NOTSENT_LOWAT, (int)unsent_bytes);
    connection->unsent_bytes = unsent_bytes;
    connection->sample_bytes = 0;
    connection->sample_since_us = runtime_now_us(connection->host->runtime);
}

static void follow_rate(struct connection *connection, size_t sent)
{
    connection->sample_bytes += sent;
    const uint64_t elapsed_us =
        runtime_now_us(connection->host->runtime) - connection->sample_since_us;
    if (connection->sample_bytes < UNSENT_PER_SAMPLE * connection->unsent_bytes &&
        elapsed_us < MAX_SAMPLE_US)
        return;
    const uint64_t carried = (uint64_t)connection->sample_bytes * UNSENT_US / MAX(elapsed_us, 1);
    start_sample(connection, MIN(carried, 2 * connection->unsent_bytes));
}

static size_t transmit(struct connection *connection, struct view bytes)
{
    const ssize_t sent = send(connection->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
    if (sent < 0) {
        if (errno != EAGAIN)
            connection_fail(connection, "%s", strerror(errno));
        return 0;
    }
    connection->keep_alives_blocked = 0;
    follow_rate(connection, (size_t)sent);
    return (size_t)sent;
}

size_t connection_send(struct connection *connection, size_t bulk_bytes)
{
    if (connection->backlog != NULL) {
        if (connection->yamux.control.length > MAX_UNSENT_CONTROL_BYTES)
            connection_fail(connection, "the peer asks for replies that it does not read");
        return 0;
    }
    struct error error;
    struct view wire;
    upgrader_begin_batch(&connection->upgrader, &error);
    const size_t ordinary_bytes =
        yamux_produce(&connection->yamux, YAMUX_ORDINARY, connection->batch_bytes);
    bulk_bytes = yamux_produce(&connection->yamux, YAMUX_BULK,
                               MIN(bulk_bytes, connection->batch_bytes - ordinary_bytes));
    if (!upgrader_end_batch(&connection->upgrader, &wire)) {
        connection_fail(connection, "%s", error.message);
        return 0;
    }
    const size_t sent = wire.length > 0 ? transmit(connection, wire) : 0;
    if (sent < wire.length) {
        connection->backlog = blob_copy(view_of(wire.data + sent, wire.length - sent));
        connection->backlog_sent = 0;
        connection->batch_bytes = MAX(connection->batch_bytes / 2, MIN_BATCH_BYTES);
        socket_watch(&connection->socket, connection->fd, true, true);
    } else if (sent >= connection->batch_bytes) {
        connection->batch_bytes = MIN(connection->batch_bytes * 2, MAX_BATCH_BYTES);
    }
    return bulk_bytes;
}

static void send_backlog(struct connection *connection)
{
    const struct blob *backlog = connection->backlog;
    const size_t done = connection->backlog_sent;
    connection->backlog_sent +=
        transmit(connection, view_of(backlog->data + done, backlog->length - done));
    if (connection->backlog_sent < backlog->length)
        return;
    blob_release(connection->backlog);
    connection->backlog = NULL;
    socket_watch(&connection->socket, connection->fd, true, false);
}

void connection_wake(struct connection *connection)
{
    const struct yamux *session = &connection->yamux;
    const bool can_send = connection->backlog == NULL && connection->state != CONNECTION_FAILED;
    const bool has_urgent = session->control.length > 0 || session->turns[YAMUX_ORDINARY].count > 0;
    if ((can_send && has_urgent) || connection->closed_streams.count > 0)
        task_wake(&connection->task);
    if (can_send && session->turns[YAMUX_BULK].count > 0)
        send_scheduler_join(connection);
}

static bool has_unsent_bytes(const struct connection *connection)
{
    TABLE_EACH (struct yamux_stream, stream, &connection->yamux.streams, entry)
        if (stream->queue.length > 0)
            return true;
    return connection->backlog != NULL;
}

void connection_end_pass(struct connection *connection)
{
    if (connection->state == CONNECTION_FAILED)
        return;
    task_cancel(&connection->task);
    streams_report_progress(connection);
    streams_free_closed(connection);
    if (connection->state == CONNECTION_DRAINING && !has_unsent_bytes(connection))
        connection_fail(connection, "shutting down");
    connection_wake(connection);
}

static void open_if_upgraded(struct connection *connection)
{
    if (connection->state != CONNECTION_UPGRADING || connection->upgrader.state != UPGRADER_OPEN)
        return;
    struct host *host = connection->host;
    struct error error;
    if (!admission_allows_peer(host, &connection->upgrader.peer, connection->upgrader.dialer,
                               &error)) {
        connection_fail(connection, "%s", error.message);
        return;
    }
    connection->state = CONNECTION_OPEN;
    connection->used_ms = runtime_now_ms(host->runtime);
    list_append(&host->connections, &connection->link);
    timer_start(&connection->timer, KEEP_ALIVE_MS);
    peer_add_connection(connection);
}

static bool take_in(struct connection *connection, struct span wire, struct error *error)
{
    const uint64_t now_us = runtime_now_us(connection->host->runtime);
    struct view input = upgrader_receive(&connection->upgrader, wire);
    struct view plain;
    do {
        if (!upgrader_read(&connection->upgrader, &input, streams_read_target(connection), &plain,
                           error))
            return false;
        open_if_upgraded(connection);
        if (connection->state == CONNECTION_FAILED)
            return true;
        if (!yamux_receive(&connection->yamux, plain, now_us, error))
            return false;
    } while (plain.length > 0);
    if (connection->peer != NULL) {
        connection->peer->info.bytes_received += wire.length;
        if (connection->yamux.round_trip_us != 0)
            connection->peer->info.round_trip_us = connection->yamux.round_trip_us;
    }
    return true;
}

static void receive(struct connection *connection)
{
    uint8_t *input = connection->host->input;
    const ssize_t length = recv(connection->fd, input, READ_BYTES, 0);
    struct error error;
    if (length > 0) {
        connection->keep_alives_unheard = 0;
        if (!take_in(connection, (struct span){ input, (size_t)length }, &error))
            connection_fail(connection, "%s", error.message);
    } else if (length == 0 || errno != EAGAIN) {
        const bool unanswered = connection->upgrader.state == UPGRADER_CHOOSING_SECURITY;
        connection_fail(
            connection, "%s%s", length == 0 ? "the peer closed the connection" : strerror(errno),
            unanswered ? " (not a libp2p peer, too busy, or its swarm key differs)" : "");
    }
}

static void finish_connecting(struct connection *connection)
{
    int result = 0;
    socklen_t size = sizeof result;
    getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &result, &size);
    if (result != 0) {
        connection_fail(connection, "%s", strerror(result));
        return;
    }
    connection->state = CONNECTION_UPGRADING;
    socket_watch(&connection->socket, connection->fd, true, false);
}

// Replies leave in the same pass as the read: Kubo waits for one before each block that it sends.
static void on_socket_ready(struct socket_watcher *socket, int fd, bool readable, bool writable)
{
    (void)fd;
    struct connection *connection = CONTAINER_OF(socket, struct connection, socket);
    if (connection->state == CONNECTION_CONNECTING)
        finish_connecting(connection);
    if (readable && connection->state != CONNECTION_FAILED)
        receive(connection);
    if (connection->state == CONNECTION_FAILED)
        return;
    if (writable && connection->backlog != NULL)
        send_backlog(connection);
    connection_send(connection, 0);
    connection_end_pass(connection);
}

static void take_down(struct connection *connection)
{
    struct host *host = connection->host;
    // Last words, if the socket takes them: a go-away, or the handshake's alert.
    if (connection->peer != NULL)
        yamux_go_away(&connection->yamux);
    connection_send(connection, 0);
    socket_watcher_fini(&connection->socket);
    close(connection->fd);

    if (connection->watcher != NULL)
        connection->watcher->lost(connection->watcher, &connection->failure);
    if (connection->peer != NULL)
        peer_remove_connection(connection);
    streams_free_closed(connection);
    yamux_fini(&connection->yamux);
    upgrader_fini(&connection->upgrader);
    blob_release(connection->backlog);
    list_remove(&connection->link);
    task_cancel(&connection->task);
    free(connection);
    if (host->closing)
        task_wake(&host->close_task);
}

static void step(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    if (connection->state == CONNECTION_FAILED) {
        take_down(connection);
        return;
    }
    connection_send(connection, 0);
    connection_end_pass(connection);
}

void connection_ping(struct connection *connection)
{
    yamux_ping(&connection->yamux, runtime_now_us(connection->host->runtime));
    connection_wake(connection);
}

// Counts rounds rather than time, so that our own suspension is not held against the peer.
static void keep_alive(struct connection *connection)
{
    if (++connection->keep_alives_unheard > MAX_STALLED_KEEP_ALIVES) {
        connection_fail(connection, "the peer stopped answering");
    } else if (connection->backlog != NULL &&
               ++connection->keep_alives_blocked > MAX_STALLED_KEEP_ALIVES) {
        connection_fail(connection, "the peer stopped reading");
    } else if (admission_should_trim(connection)) {
        connection_fail(connection, "closed while idle");
    } else {
        timer_start(&connection->timer, KEEP_ALIVE_MS);
        connection_ping(connection);
    }
}

static void on_timer(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, timer);
    if (connection->state == CONNECTION_OPEN)
        keep_alive(connection);
    else if (connection->state == CONNECTION_DRAINING)
        connection_fail(connection, "shutting down");
    else
        connection_fail(connection, "%s timed out",
                        connection->state == CONNECTION_CONNECTING ? "connecting"
                                                                   : "the handshake");
}

void connection_drain(struct connection *connection)
{
    connection->state = CONNECTION_DRAINING;
    timer_start(&connection->timer, LINGER_MS);
    task_wake(&connection->task);
}

struct connection *connection_new(struct host *host, int fd, const struct sockaddr_storage *remote,
                                  const struct peer_id *dialled)
{
    const bool dialer = dialled != NULL;
    struct connection *connection = NEW(struct connection);
    connection->host = host;
    connection->state = dialer ? CONNECTION_CONNECTING : CONNECTION_UPGRADING;
    connection->fd = fd;
    connection->socket = (struct socket_watcher){ host->runtime, on_socket_ready, { 0 } };
    connection->remote = *remote;
    connection->batch_bytes = MIN_BATCH_BYTES;
    list_append(dialer ? &host->outbound_handshakes : &host->inbound_handshakes, &connection->link);
    upgrader_init(&connection->upgrader, &host->upgraders, dialled);
    yamux_init(&connection->yamux, &streams_yamux_events, dialer);
    task_init(&connection->task, host->runtime, step);
    timer_init(&connection->timer, host->runtime, on_timer);
    timer_start(&connection->timer, HANDSHAKE_TIMEOUT_MS);
    set_tcp_option(fd, TCP_NODELAY, 1);
    start_sample(connection, MIN_UNSENT_BYTES);
    socket_watch(&connection->socket, fd, !dialer, dialer);
    return connection;
}
