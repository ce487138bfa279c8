// A closed stream stays allocated until its connection ends the pass, so after any callback it is
// enough to look at the state again.
#include "exchange/p2p/host/stream.h"

#include "exchange/p2p/host/message_reader.h"
#include "exchange/p2p/host/peer.h"

#include <stdlib.h>

enum stream_state { STREAM_NEGOTIATING, STREAM_OPEN, STREAM_CLOSED };

struct stream {
    struct muxer_stream *muxed;
    struct connection *connection;
    struct link in_connection; // among its streams, or its closed ones
    enum stream_state state;
    bool inbound, background;
    struct timer deadline;
    struct link link; // among the connection's partial readers

    struct multistream select;
    const char *protocol;
    struct protocol_handler *handler; // only while it is being accepted

    const struct stream_events *events; // NULL until attached, and once released
    void *context;
    struct message_reader reader;
    size_t partial_bytes;
};

static const struct muxer_methods *methods_of(const struct stream *stream)
{
    return stream->connection->muxer->methods;
}

static void count_partial_message(struct stream *stream)
{
    struct connection *connection = stream->connection;
    const size_t bytes = stream->reader.partial != NULL ? stream->reader.partial->length : 0;
    connection->partial_bytes += bytes - stream->partial_bytes;
    connection->host->partial_bytes += bytes - stream->partial_bytes;
    stream->partial_bytes = bytes;
    if (bytes == 0)
        list_remove(&stream->link);
    else if (stream->link.list == NULL)
        list_append(&connection->partial_readers, &stream->link);
}

static void detach(struct stream *stream)
{
    stream->events = NULL;
    message_reader_fini(&stream->reader);
    count_partial_message(stream);
}

// `error` is NULL for an orderly end.
static void close_stream(struct stream *stream, enum muxer_code code, const struct error *error)
{
    if (stream->state == STREAM_CLOSED)
        return;
    struct connection *connection = stream->connection;
    const struct stream_events *events = stream->events;
    stream->state = STREAM_CLOSED;
    detach(stream);
    methods_of(stream)->remove(stream->muxed, code);
    timer_stop(&stream->deadline);
    connection->inbound_streams -= stream->inbound;
    connection->host->inbound_streams -= stream->inbound;
    list_append(&connection->closed_streams, &stream->in_connection);
    connection_wake(connection);
    if (events != NULL)
        events->closed(stream->context, stream, error);
}

static void abort_stream(struct stream *stream, enum muxer_code code, const char *reason)
{
    struct error error;
    error_set(&error, STATUS_NOT_FOUND, "%s", reason);
    close_stream(stream, code, &error);
}

static void close_if_both_finished(struct stream *stream)
{
    if (stream->muxed->fin_sent && stream->muxed->fin_received)
        close_stream(stream, MUXER_NO_REASON, NULL);
}

static void on_deadline(struct timer *timer)
{
    abort_stream(CONTAINER_OF(timer, struct stream, deadline), MUXER_NO_REASON,
                 "the peer did not answer on the stream in time");
}

static struct stream *new_stream(struct muxer_stream *muxed)
{
    struct connection *connection = muxed->muxer->user;
    struct stream *stream = NEW(struct stream);
    stream->muxed = muxed;
    stream->connection = connection;
    muxed->user = stream;
    list_append(&connection->streams, &stream->in_connection);
    timer_init(&stream->deadline, connection->host->runtime, on_deadline);
    timer_start(&stream->deadline, STREAM_TIMEOUT_MS);
    return stream;
}

static void mark_used(const struct stream *stream)
{
    if (!stream->background)
        connection_mark_used(stream->connection);
}

static void apply_change(struct stream *stream)
{
    if (stream->state == STREAM_CLOSED)
        return;
    methods_of(stream)->update(stream->muxed);
    connection_wake(stream->connection);
}

bool streams_accept(struct muxer_stream *muxed)
{
    struct connection *connection = muxed->muxer->user;
    struct host *host = connection->host;
    const size_t allowed = host->inbound_streams < MAX_INBOUND_STREAMS
                               ? MAX_INBOUND_STREAMS_PER_CONNECTION
                               : ASSURED_INBOUND_STREAMS;
    if (connection->inbound_streams >= allowed)
        return false;
    new_stream(muxed)->inbound = true;
    connection->inbound_streams++;
    host->inbound_streams++;
    return true;
}

static const char *find_handler(void *context, struct view protocol)
{
    struct stream *stream = context;
    LIST_EACH (struct protocol_handler, handler, &stream->connection->host->handlers, link) {
        if (view_equal(protocol, view_of_string(handler->protocol)) &&
            (handler->allows_limited || !stream->connection->is_limited)) {
            stream->handler = handler;
            return handler->protocol;
        }
    }
    return NULL;
}

static size_t count_accepted(const struct peer *peer, const char *protocol)
{
    size_t count = 0;
    LIST_EACH (struct connection, connection, &peer->connections, in_peer)
        LIST_EACH (struct stream, stream, &connection->streams, in_connection)
            count += stream->inbound && stream->protocol == protocol;
    return count;
}

static void on_agreed(struct stream *stream)
{
    stream->state = STREAM_OPEN;
    stream->protocol = stream->select.agreed;
    stream->muxed->held = false;
    apply_change(stream);
    const bool released = !stream->inbound && stream->events == NULL;
    if (!released && !stream->background)
        timer_stop(&stream->deadline);
    if (!stream->inbound) {
        if (!released && stream->events->opened != NULL)
            stream->events->opened(stream->context, stream);
    } else if (count_accepted(stream->connection->peer, stream->protocol) >
               stream->handler->max_streams_per_peer) {
        close_stream(stream, MUXER_OVER_LIMIT, NULL);
    } else {
        stream->handler->accept(stream->handler, stream);
    }
}

static void negotiate(struct stream *stream, struct view *input)
{
    struct buffer reply = { 0 };
    struct error error;
    const bool ok =
        multistream_receive(&stream->select, input, find_handler, stream, &reply, &error);
    methods_of(stream)->write_ahead(stream->muxed, buffer_view(&reply));
    buffer_fini(&reply);
    if (!ok)
        close_stream(stream, MUXER_NEGOTIATION_FAILED, &error);
    else if (stream->select.agreed != NULL)
        on_agreed(stream);
}

static struct connection *largest_holder(const struct host *host, struct connection *largest)
{
    LIST_EACH (struct connection, connection, &host->connections, link)
        if (connection->partial_bytes > largest->partial_bytes)
            largest = connection;
    return largest;
}

// Whoever holds the most loses its oldest, so peers that stall cannot crowd out those that do not.
static void bound_partial_messages(struct connection *connection)
{
    const struct host *host = connection->host;
    while (connection->partial_bytes > MAX_PARTIAL_BYTES_PER_CONNECTION ||
           (host->partial_bytes > MAX_PARTIAL_BYTES && connection->partial_bytes > 0)) {
        const struct connection *holder = largest_holder(host, connection);
        abort_stream(LIST_FIRST_OF(&holder->partial_readers, struct stream, link), MUXER_OVER_LIMIT,
                     "too many messages are incomplete");
    }
}

static void read_message(struct stream *stream, struct view *input)
{
    struct blob *message = NULL;
    struct error error;
    if (!message_reader_take(&stream->reader, input, stream->events->max_message_bytes, &message,
                             &error)) {
        close_stream(stream, MUXER_PROTOCOL_VIOLATION, &error);
        return;
    }
    count_partial_message(stream);
    if (message == NULL) {
        bound_partial_messages(stream->connection);
        return;
    }
    mark_used(stream);
    stream->events->message(stream->context, stream, message);
    blob_release(message);
}

void streams_receive(struct muxer_stream *muxed, struct view input)
{
    struct stream *stream = muxed->user;
    const struct connection *connection = stream->connection;
    if (stream->state == STREAM_NEGOTIATING && connection->state != CONNECTION_FAILED)
        negotiate(stream, &input);
    while (input.length > 0 && stream->events != NULL && stream->events->message != NULL &&
           connection->state != CONNECTION_FAILED)
        read_message(stream, &input);
    if (input.length > 0 && stream->events != NULL && stream->events->data != NULL &&
        connection->state != CONNECTION_FAILED) {
        muxed->unconsumed_bytes += input.length;
        mark_used(stream);
        stream->events->data(stream->context, stream, input);
    }
}

struct span streams_read_target(const struct muxer_stream *muxed)
{
    const struct stream *stream = muxed->user;
    return message_reader_read_target(&stream->reader);
}

void streams_receive_fin(struct muxer_stream *muxed)
{
    struct stream *stream = muxed->user;
    if (stream->connection->state == CONNECTION_FAILED)
        return;
    if (stream->state == STREAM_NEGOTIATING)
        abort_stream(stream, MUXER_NEGOTIATION_FAILED,
                     "the stream ended before a protocol was agreed");
    else if (message_reader_is_midway(&stream->reader))
        abort_stream(stream, MUXER_PROTOCOL_VIOLATION, "the stream ended inside a message");
    else if (stream->events != NULL && stream->events->finished != NULL)
        stream->events->finished(stream->context, stream);
    close_if_both_finished(stream);
}

void streams_receive_reset(struct muxer_stream *muxed, uint32_t code)
{
    abort_stream(muxed->user, MUXER_NO_REASON,
                 code == MUXER_OVER_LIMIT ? "the peer reset the stream: it is over a limit"
                                          : "the peer reset the stream");
}

bool streams_have_queued_bytes(const struct connection *connection)
{
    LIST_EACH (struct stream, stream, &connection->streams, in_connection)
        if (stream->muxed->queue.length > 0)
            return true;
    return false;
}

void streams_report_progress(struct connection *connection)
{
    struct muxer *muxer = connection->muxer;
    for (struct muxer_stream *muxed; (muxed = muxer->methods->next_progressed(muxer)) != NULL;) {
        struct stream *stream = muxed->user;
        mark_used(stream);
        if (stream->events != NULL && stream->events->drained != NULL)
            stream->events->drained(stream->context, stream);
        close_if_both_finished(stream);
    }
}

void streams_close_all(struct connection *connection)
{
    while (connection->streams.count > 0)
        close_stream(LIST_FIRST_OF(&connection->streams, struct stream, in_connection),
                     MUXER_NO_REASON, &connection->failure);
}

void streams_free_closed(struct connection *connection)
{
    LIST_EACH (struct stream, stream, &connection->closed_streams, in_connection) {
        list_remove(&stream->in_connection);
        methods_of(stream)->free_stream(stream->muxed);
        multistream_fini(&stream->select);
        free(stream);
    }
}

void stream_attach(struct stream *stream, const struct stream_events *events, void *context)
{
    stream->events = events;
    stream->context = context;
    stream->muxed->rank = events->bulk_outbound ? MUXER_BULK : MUXER_ORDINARY;
    if (events->bulk_inbound)
        methods_of(stream)->widen(stream->muxed);
    apply_change(stream);
}

struct stream *stream_open_on(struct connection *connection, const char *const *protocols,
                              const struct stream_events *events, void *context)
{
    const char *const *listed = protocols;
    while (*listed != NULL && !string_list_contains(&connection->peer->info.protocols, *listed))
        listed++;
    const bool is_listed = *listed != NULL;

    struct stream *stream = new_stream(connection->muxer->methods->open(connection->muxer));
    struct buffer proposal = { 0 };
    multistream_propose(&stream->select, is_listed ? listed : protocols, is_listed, &proposal);
    methods_of(stream)->write_ahead(stream->muxed, buffer_view(&proposal));
    buffer_fini(&proposal);
    stream->protocol = stream->select.proposals[0];
    stream->muxed->held = !is_listed;
    stream_attach(stream, events, context);
    return stream;
}

struct stream *stream_open(struct host *host, const struct peer_id *id,
                           const char *const *protocols, const struct stream_events *events,
                           void *context)
{
    const struct peer *peer = peer_find(host, id);
    if (peer == NULL)
        return NULL;
    connection_watch_path(peer_best_connection(peer));
    return stream_open_on(peer_best_connection(peer), protocols, events, context);
}

void stream_presume_protocol(struct stream *stream)
{
    stream->select.only_one = true;
    stream->muxed->held = false;
    apply_change(stream);
}

struct connection *stream_connection(const struct stream *stream)
{
    return stream->connection;
}

const struct peer_id *stream_peer(const struct stream *stream)
{
    return &stream->connection->peer_id;
}

const struct multiaddr *stream_remote(const struct stream *stream)
{
    return &stream->connection->remote;
}

bool stream_is_relayed(const struct stream *stream)
{
    return stream->connection->is_relayed;
}

bool stream_came_inbound(const struct stream *stream)
{
    return !stream->connection->is_dialer && !stream->connection->is_relayed;
}

const char *stream_protocol(const struct stream *stream)
{
    return stream->protocol;
}

void stream_keep_in_background(struct stream *stream)
{
    stream->background = true;
    timer_start(&stream->deadline, STREAM_TIMEOUT_MS);
}

void stream_fix_message_length(struct stream *stream, size_t bytes)
{
    stream->reader.fixed_bytes = bytes;
}

static bool takes_writes(const struct stream *stream)
{
    return stream->state != STREAM_CLOSED && !stream->muxed->finishing;
}

void stream_write(struct stream *stream, struct view bytes)
{
    if (takes_writes(stream))
        send_queue_copy(&stream->muxed->queue, bytes);
    apply_change(stream);
}

void stream_write_shared(struct stream *stream, struct view bytes, struct blob *owner)
{
    if (takes_writes(stream))
        send_queue_share(&stream->muxed->queue, bytes, owner);
    apply_change(stream);
}

size_t stream_queued_bytes(const struct stream *stream)
{
    return stream->muxed->queue.length;
}

void stream_consume(struct stream *stream, size_t bytes)
{
    stream->muxed->unconsumed_bytes -= bytes;
    apply_change(stream);
}

void stream_pause(struct stream *stream, bool paused)
{
    stream->muxed->paused = paused;
    apply_change(stream);
}

void stream_finish(struct stream *stream)
{
    stream->muxed->finishing = true;
    apply_change(stream);
}

void stream_release(struct stream *stream)
{
    if (stream->state == STREAM_CLOSED)
        return;
    detach(stream);
    timer_start(&stream->deadline, STREAM_TIMEOUT_MS);
    stream->muxed->paused = false;
    stream->muxed->unconsumed_bytes = 0;
    stream_finish(stream);
    close_if_both_finished(stream);
}

void stream_reset(struct stream *stream)
{
    stream->events = NULL;
    close_stream(stream, MUXER_NO_REASON, NULL);
}
