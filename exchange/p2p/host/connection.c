#include "exchange/p2p/host/connection.h"

#include "exchange/p2p/host/admission.h"
#include "exchange/p2p/host/peer.h"
#include "exchange/p2p/host/send_scheduler.h"
#include "exchange/p2p/host/stream.h"
#include "exchange/p2p/mux/pipe_muxer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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
    connection->muxer->is_closing = true;
    list_append(&connection->host->failed, &connection->link);
    list_remove(&connection->in_send_scheduler);
    timer_stop(&connection->timer);
    task_wake(&connection->task);
}

size_t connection_send(struct connection *connection, size_t bulk_bytes)
{
    return connection->muxer->methods->send(connection->muxer, bulk_bytes);
}

static struct muxer_output output_of(const struct connection *connection)
{
    return connection->muxer->methods->output(connection->muxer);
}

void connection_wake(struct connection *connection)
{
    const struct muxer_output output = output_of(connection);
    const bool can_send = !output.is_blocked && connection->state != CONNECTION_FAILED;
    if ((can_send && output.has_urgent) || connection->closed_streams.count > 0)
        task_wake(&connection->task);
    if (can_send && output.has_bulk)
        send_scheduler_join(connection);
}

void connection_end_pass(struct connection *connection)
{
    if (connection->state == CONNECTION_FAILED)
        return;
    task_cancel(&connection->task);
    streams_report_progress(connection);
    streams_free_closed(connection);
    if (connection->state == CONNECTION_DRAINING && !streams_have_queued_bytes(connection) &&
        !output_of(connection).is_blocked && !output_of(connection).is_unacknowledged)
        connection_fail(connection, "shutting down");
    connection_wake(connection);
}

static void on_established(struct muxer *muxer, const struct peer_id *peer, enum security security)
{
    struct connection *connection = muxer->user;
    struct host *host = connection->host;
    struct error error;
    connection->peer_id = *peer;
    connection->security = security;
    if (!admission_allows_peer(host, peer, connection->is_dialer, &error)) {
        connection_fail(connection, "%s", error.message);
        return;
    }
    connection->state = CONNECTION_OPEN;
    connection->used_ms = runtime_now_ms(host->runtime);
    list_append(&host->connections, &connection->link);
    timer_start(&connection->timer, KEEP_ALIVE_MS);
    peer_add_connection(connection);
}

// Replies leave in the same pass as the read: Kubo waits for one before each block that it sends.
static void on_pass_ended(struct muxer *muxer, size_t received_bytes)
{
    struct connection *connection = muxer->user;
    if (received_bytes > 0 && connection->peer != NULL) {
        connection->keep_alives_unheard = 0;
        connection->peer->info.bytes_received += received_bytes;
        if (muxer->round_trip_us != 0)
            connection->peer->info.round_trip_us = muxer->round_trip_us;
    }
    connection_send(connection, 0);
    connection_end_pass(connection);
}

static void on_failed(struct muxer *muxer, const char *reason)
{
    struct connection *connection = muxer->user;
    if (connection->state == CONNECTION_OPENING)
        connection->was_turned_away = muxer->is_connected && muxer->bytes_received == 0;
    connection_fail(connection, "%s", reason);
}

static void take_down(struct connection *connection)
{
    struct host *host = connection->host;
    if (connection->watcher != NULL)
        connection->watcher->lost(connection->watcher, &connection->failure);
    if (connection->punch != NULL)
        connection->punch->lost(connection->punch, &connection->failure);
    if (connection->peer != NULL)
        peer_remove_connection(connection);
    streams_free_closed(connection);
    connection->muxer->methods->close(connection->muxer);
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
    connection->muxer->methods->ping(connection->muxer);
    connection_wake(connection);
}

// A peer that dialled us, and that we need nothing from, may prefer to sit out a gap in its link.
void connection_watch_path(struct connection *connection)
{
    const bool is_kept = admission_is_kept(connection->host, &connection->peer_id);
    if (is_kept || connection->is_dialer)
        connection->muxer->methods->watch_path(connection->muxer,
                                               is_kept ? KEPT_PATH_WATCH_MS : PATH_WATCH_MS);
}

void connection_mark_used(struct connection *connection)
{
    const uint64_t now_ms = runtime_now_ms(connection->host->runtime);
    if (now_ms / 1000 != connection->used_ms / 1000) // not for each of a second's messages
        connection_watch_path(connection);
    connection->used_ms = now_ms;
}

// Counts rounds rather than time, so that our own suspension is not held against the peer.
static void keep_alive(struct connection *connection)
{
    if (connection->muxer->bytes_sent != connection->bytes_sent_at_keep_alive)
        connection->keep_alives_blocked = 0;
    connection->bytes_sent_at_keep_alive = connection->muxer->bytes_sent;
    if (++connection->keep_alives_unheard > MAX_STALLED_KEEP_ALIVES) {
        connection_fail(connection, "the peer stopped answering");
    } else if (output_of(connection).is_blocked &&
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
    if (connection->is_replaced)
        connection_fail(connection, "a direct connection has taken its place");
    else if (connection->state == CONNECTION_OPEN)
        keep_alive(connection);
    else if (connection->state == CONNECTION_DRAINING)
        connection_fail(connection, "shutting down");
    else
        connection_fail(connection, "%s timed out",
                        connection->muxer->is_connected ? "the handshake" : "connecting");
}

void connection_replace(struct connection *connection)
{
    if (connection->state != CONNECTION_OPEN || connection->is_replaced)
        return;
    connection->is_replaced = true;
    timer_start(&connection->timer, REPLACED_GRACE_MS);
}

void connection_drain(struct connection *connection)
{
    connection->state = CONNECTION_DRAINING;
    timer_start(&connection->timer, LINGER_MS);
    task_wake(&connection->task);
}

struct connection *connection_new(struct host *host, struct muxer *muxer,
                                  const struct multiaddr *remote, bool is_dialer)
{
    static const struct muxer_events events = {
        .established = on_established,
        .accept = streams_accept,
        .read_target = streams_read_target,
        .data = streams_receive,
        .finished = streams_receive_fin,
        .reset = streams_receive_reset,
        .pass_ended = on_pass_ended,
        .failed = on_failed,
    };
    struct connection *connection = NEW(struct connection);
    connection->host = host;
    connection->muxer = muxer;
    connection->remote = *remote;
    connection->begun_us = runtime_now_us(host->runtime);
    connection->is_dialer = is_dialer;
    muxer->events = &events;
    muxer->user = connection;
    list_append(is_dialer ? &host->outbound_handshakes : &host->inbound_handshakes,
                &connection->link);
    task_init(&connection->task, host->runtime, step);
    timer_init(&connection->timer, host->runtime, on_timer);
    timer_start(&connection->timer, HANDSHAKE_TIMEOUT_MS);
    return connection;
}

struct connection *connection_over_pipe(struct host *host, struct byte_pipe *pipe,
                                        const struct multiaddr *remote,
                                        const struct peer_id *dialled)
{
    struct muxer *muxer =
        pipe_muxer_new(host->runtime, &host->upgraders, host->input, pipe, dialled);
    return connection_new(host, muxer, remote, dialled != NULL);
}
