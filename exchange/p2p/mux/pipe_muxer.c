// Each event of the pipe does one read and each turn one write, so no peer can hold the loop.
#include "exchange/p2p/mux/pipe_muxer.h"

#include <stdlib.h>
#include <sys/param.h>

// A batch doubles while the pipe takes it whole and halves when it does not. So on a slow link a
// ping waits behind little, and a fast one needs few wake-ups.
enum { MIN_BATCH_BYTES = 32 * KIB, MAX_BATCH_BYTES = 256 * KIB };

static struct pipe_muxer *self_of(const struct muxer *muxer)
{
    return CONTAINER_OF(muxer, struct pipe_muxer, base);
}

static struct yamux_stream *yamux_of(struct muxer_stream *stream)
{
    return CONTAINER_OF(stream, struct yamux_stream, base);
}

static void fail(struct pipe_muxer *self, const char *reason)
{
    self->base.events->failed(&self->base, reason);
}

static void presume_security(struct muxer *muxer)
{
    struct error error;
    muxer->is_presuming = true;
    if (!upgrader_presume_security(&self_of(muxer)->upgrader, &error))
        fail(self_of(muxer), error.message);
}

static struct yamux_stream *new_stream(struct pipe_muxer *self)
{
    struct yamux_stream *stream = NEW(struct yamux_stream);
    stream->base.muxer = &self->base;
    return stream;
}

static struct muxer_stream *open_stream(struct muxer *muxer)
{
    struct yamux_stream *stream = new_stream(self_of(muxer));
    if (!yamux_open(&self_of(muxer)->yamux, stream))
        fail(self_of(muxer), "the connection has run out of stream ids");
    return &stream->base;
}

static void update(struct muxer_stream *stream)
{
    yamux_update(yamux_of(stream));
}

static void write_ahead(struct muxer_stream *stream, struct view bytes)
{
    yamux_write_ahead(yamux_of(stream), bytes);
}

static void widen(struct muxer_stream *stream)
{
    yamux_widen(yamux_of(stream));
}

static void remove_stream(struct muxer_stream *stream, enum muxer_code code)
{
    struct buffer *control = &self_of(stream->muxer)->yamux.control;
    const size_t before = control->length;
    yamux_remove(yamux_of(stream), code);
    if (stream->muxer->is_closing)
        control->length = before; // the go-away says it for all, and gives the true reason
}

static void free_stream(struct muxer_stream *stream)
{
    free(yamux_of(stream));
}

static struct muxer_output output(const struct muxer *muxer)
{
    const struct yamux *session = &self_of(muxer)->yamux;
    return (struct muxer_output){
        .is_blocked = self_of(muxer)->backlog != NULL,
        .has_urgent = session->control.length > 0 || session->turns[MUXER_ORDINARY].count > 0,
        .has_bulk = session->turns[MUXER_BULK].count > 0,
    };
}

static size_t transmit(struct pipe_muxer *self, struct view bytes)
{
    const size_t sent = self->pipe->methods->write(self->pipe, bytes);
    self->base.bytes_sent += sent;
    return sent;
}

static size_t send_batch(struct muxer *muxer, size_t bulk_bytes)
{
    struct pipe_muxer *self = self_of(muxer);
    if (self->backlog != NULL && self->yamux.control.length > MAX_UNSENT_CONTROL_BYTES)
        fail(self, "the peer asks for replies that it does not read");
    if (self->backlog != NULL || !self->pipe->is_connected)
        return 0;
    struct error error;
    struct view wire;
    upgrader_begin_batch(&self->upgrader, &error);
    const size_t ordinary_bytes = yamux_produce(&self->yamux, MUXER_ORDINARY, self->batch_bytes);
    bulk_bytes = yamux_produce(&self->yamux, MUXER_BULK,
                               MIN(bulk_bytes, self->batch_bytes - ordinary_bytes));
    if (!upgrader_end_batch(&self->upgrader, &wire)) {
        fail(self, error.message);
        return 0;
    }
    const size_t sent = wire.length > 0 ? transmit(self, wire) : 0;
    if (sent < wire.length) {
        self->backlog = blob_copy(view_of(wire.data + sent, wire.length - sent));
        self->backlog_sent = 0;
        self->batch_bytes = MAX(self->batch_bytes / 2, MIN_BATCH_BYTES);
        self->pipe->methods->watch_writable(self->pipe, true);
    } else if (sent >= self->batch_bytes) {
        self->batch_bytes = MIN(self->batch_bytes * 2, MAX_BATCH_BYTES);
    }
    return bulk_bytes;
}

static void send_backlog(struct pipe_muxer *self)
{
    const struct blob *backlog = self->backlog;
    const size_t done = self->backlog_sent;
    self->backlog_sent += transmit(self, view_of(backlog->data + done, backlog->length - done));
    if (self->backlog_sent < backlog->length)
        return;
    blob_release(self->backlog);
    self->backlog = NULL;
    self->pipe->methods->watch_writable(self->pipe, false);
}

static struct muxer_stream *next_progressed(struct muxer *muxer)
{
    struct yamux_stream *stream =
        LIST_POP(&self_of(muxer)->yamux.progressed, struct yamux_stream, progressed);
    return stream != NULL ? &stream->base : NULL;
}

static void ping(struct muxer *muxer)
{
    yamux_ping(&self_of(muxer)->yamux, runtime_now_us(self_of(muxer)->runtime));
}

static void watch_path(struct muxer *muxer, uint64_t duration_ms)
{
    struct byte_pipe *pipe = self_of(muxer)->pipe;
    if (pipe->methods->watch_path != NULL)
        pipe->methods->watch_path(pipe, duration_ms);
}

// The last words are a go-away, or the handshake's alert.
static void close_muxer(struct muxer *muxer)
{
    struct pipe_muxer *self = self_of(muxer);
    if (self->is_established)
        yamux_go_away(&self->yamux);
    send_batch(muxer, 0);
    self->pipe->methods->close(self->pipe);
    yamux_fini(&self->yamux);
    upgrader_fini(&self->upgrader);
    blob_release(self->backlog);
    free(self);
}

static struct yamux_stream *on_accept(struct yamux *session)
{
    struct pipe_muxer *self = CONTAINER_OF(session, struct pipe_muxer, yamux);
    struct yamux_stream *stream = new_stream(self);
    if (self->base.events->accept(&stream->base))
        return stream;
    free(stream);
    return NULL;
}

static void on_data(struct yamux_stream *stream, struct view bytes)
{
    stream->base.muxer->events->data(&stream->base, bytes);
}

static void on_finished(struct yamux_stream *stream)
{
    stream->base.muxer->events->finished(&stream->base);
}

static void on_reset(struct yamux_stream *stream, uint32_t code)
{
    stream->base.muxer->events->reset(&stream->base, code);
}

static void on_write(struct yamux *session, struct view bytes)
{
    upgrader_write(&CONTAINER_OF(session, struct pipe_muxer, yamux)->upgrader, bytes);
}

static struct span read_target(const struct pipe_muxer *self)
{
    size_t length = 0;
    const struct yamux_stream *stream = yamux_expected(&self->yamux, &length);
    if (stream == NULL)
        return (struct span){ NULL, 0 };
    const struct span target = self->base.events->read_target(&stream->base);
    return (struct span){ target.data, MIN(target.length, length) };
}

static bool take_in(struct pipe_muxer *self, struct span wire, struct error *error)
{
    const uint64_t now_us = runtime_now_us(self->runtime);
    struct upgrader *upgrader = &self->upgrader;
    struct view input = upgrader_receive(upgrader, wire);
    struct view plain;
    do {
        if (!upgrader_read(upgrader, &input, read_target(self), &plain, error))
            return false;
        if (!self->is_established && upgrader->state == UPGRADER_OPEN) {
            self->is_established = true;
            self->base.events->established(&self->base, &upgrader->peer, upgrader->security);
        }
        if (self->base.is_closing)
            return true;
        if (!yamux_receive(&self->yamux, plain, now_us, error))
            return false;
    } while (plain.length > 0);
    self->base.round_trip_us = self->yamux.round_trip_us;
    return true;
}

static void on_pipe_ready(void *user, bool readable, bool writable)
{
    struct pipe_muxer *self = user;
    struct span wire = { self->input, PIPE_READ_BYTES };
    struct error error;
    wire.length =
        readable && !self->base.is_closing ? self->pipe->methods->read(self->pipe, wire) : 0;
    self->base.is_connected = self->pipe->is_connected;
    self->base.bytes_received += wire.length;
    if (wire.length > 0 && !take_in(self, wire, &error))
        fail(self, error.message);
    self->base.is_presuming &= self->upgrader.state == UPGRADER_CHOOSING_SECURITY;
    if (self->base.is_closing)
        return;
    if (writable && self->backlog != NULL)
        send_backlog(self);
    self->base.events->pass_ended(&self->base, wire.length);
}

static void on_pipe_failed(void *user, const char *reason)
{
    struct pipe_muxer *self = user;
    self->base.is_connected = self->pipe->is_connected;
    const bool is_unanswered =
        self->base.is_connected && self->upgrader.state == UPGRADER_CHOOSING_SECURITY;
    char *text = memory_printf(
        "%s%s", reason, is_unanswered ? " (not a libp2p peer, or its swarm key differs)" : "");
    fail(self, text);
    free(text);
}

struct muxer *pipe_muxer_new(struct runtime *runtime, struct upgrader_context *context,
                             uint8_t *input, struct byte_pipe *pipe, const struct peer_id *dialled)
{
    static const struct muxer_methods methods = {
        .presume_security = presume_security,
        .open = open_stream,
        .update = update,
        .write_ahead = write_ahead,
        .widen = widen,
        .remove = remove_stream,
        .free_stream = free_stream,
        .output = output,
        .send = send_batch,
        .next_progressed = next_progressed,
        .ping = ping,
        .watch_path = watch_path,
        .close = close_muxer,
    };
    static const struct yamux_events yamux_events = { on_accept, on_data, on_finished, on_reset,
                                                      on_write };
    static const struct byte_pipe_events pipe_events = { on_pipe_ready, on_pipe_failed };
    struct pipe_muxer *self = NEW(struct pipe_muxer);
    self->base = (struct muxer){ .methods = &methods, .is_connected = pipe->is_connected };
    self->runtime = runtime;
    self->input = input;
    self->pipe = pipe;
    self->batch_bytes = MIN_BATCH_BYTES;
    pipe->events = &pipe_events;
    pipe->user = self;
    upgrader_init(&self->upgrader, context, dialled);
    yamux_init(&self->yamux, &yamux_events, dialled != NULL);
    return &self->base;
}
