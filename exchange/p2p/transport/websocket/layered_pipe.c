// Each read is decoded whole and in place, so nothing waits here that the inner pipe would not
// announce.
#include "exchange/p2p/transport/websocket/layered_pipe.h"

#include "runtime/base/memory.h"

#include <stdlib.h>

enum { MAX_UNSENT_BYTES = 1 * MIB }; // several batches, so only unread replies add up to it

struct layered_pipe {
    struct byte_pipe base;
    struct byte_pipe *inner;
    struct pipe_layer *layer;
    struct buffer out;
    size_t out_sent;
    // The last byte of a write counts as refused until all of it has left. So the user knows that
    // something is waiting, and offers that byte again.
    bool withholds_last_byte;
    bool user_watches_writable, watches_writable;
    char *end_reason; // reported after the bytes that came before it
};

static struct layered_pipe *self_of(struct byte_pipe *pipe)
{
    return CONTAINER_OF(pipe, struct layered_pipe, base);
}

static void update_watch(struct layered_pipe *self)
{
    const bool wanted =
        self->user_watches_writable || self->out.length > 0 || self->end_reason != NULL;
    if (wanted != self->watches_writable)
        self->inner->methods->watch_writable(self->inner, wanted);
    self->watches_writable = wanted;
}

static void flush(struct layered_pipe *self)
{
    if (self->out.length > 0)
        self->out_sent +=
            self->inner->methods->write(self->inner, view_of(self->out.data + self->out_sent,
                                                             self->out.length - self->out_sent));
    if (self->out_sent == self->out.length) {
        buffer_fini(&self->out);
        self->out_sent = 0;
    }
    update_watch(self);
}

static size_t read_bytes(struct byte_pipe *pipe, struct span into)
{
    struct layered_pipe *self = self_of(pipe);
    struct span plain = { into.data, 0 };
    if (self->end_reason == NULL) {
        struct span wire = { into.data + LAYER_MAX_HELD_BYTES, into.length - LAYER_MAX_HELD_BYTES };
        wire.length = self->inner->methods->read(self->inner, wire);
        if (!self->inner->is_connected)
            return 0;
        struct error error;
        if (!self->layer->receive(self->layer, view_of(wire.data, wire.length), &plain, &self->out,
                                  &error))
            self->end_reason = memory_copy_string(error.message);
        else if (self->out.length > MAX_UNSENT_BYTES)
            self->end_reason =
                memory_copy_string("the peer asks for replies that it does not read");
        pipe->is_connected = self->layer->is_open;
        flush(self);
    }
    if (plain.length == 0 && self->end_reason != NULL)
        pipe->events->failed(pipe->user, self->end_reason);
    return plain.length;
}

static size_t write_bytes(struct byte_pipe *pipe, struct view bytes)
{
    struct layered_pipe *self = self_of(pipe);
    if (self->out.length > 0 || bytes.length == 0)
        return 0;
    const size_t encoded = self->withholds_last_byte;
    struct error error;
    if (bytes.length > encoded &&
        !self->layer->send(self->layer, view_of(bytes.data + encoded, bytes.length - encoded),
                           &self->out, &error)) {
        pipe->events->failed(pipe->user, error.message);
        return 0;
    }
    flush(self);
    self->withholds_last_byte = self->out.length > 0;
    return bytes.length - self->withholds_last_byte;
}

static void watch_writable(struct byte_pipe *pipe, bool is_watched)
{
    self_of(pipe)->user_watches_writable = is_watched;
    update_watch(self_of(pipe));
}

static void watch_path(struct byte_pipe *pipe, uint64_t duration_ms)
{
    struct byte_pipe *inner = self_of(pipe)->inner;
    if (inner->methods->watch_path != NULL)
        inner->methods->watch_path(inner, duration_ms);
}

static void close_pipe(struct byte_pipe *pipe)
{
    struct layered_pipe *self = self_of(pipe);
    self->layer->close(self->layer, &self->out);
    flush(self);
    self->inner->methods->close(self->inner);
    buffer_fini(&self->out);
    free(self->end_reason);
    free(self);
}

static void on_ready(void *user, bool readable, bool writable)
{
    struct layered_pipe *self = user;
    if (writable)
        flush(self);
    self->base.events->ready(self->base.user,
                             readable || !self->base.is_connected || self->end_reason != NULL,
                             writable && self->out.length == 0);
}

static void on_failed(void *user, const char *reason)
{
    const struct layered_pipe *self = user;
    self->base.events->failed(self->base.user, reason);
}

struct byte_pipe *layered_pipe_new(struct byte_pipe *inner, struct pipe_layer *layer)
{
    static const struct byte_pipe_methods methods = {
        .read = read_bytes,
        .write = write_bytes,
        .watch_writable = watch_writable,
        .watch_path = watch_path,
        .close = close_pipe,
    };
    static const struct byte_pipe_events events = { on_ready, on_failed };
    struct layered_pipe *self = NEW(struct layered_pipe);
    self->base.methods = &methods;
    self->inner = inner;
    self->layer = layer;
    inner->events = &events;
    inner->user = self;
    return &self->base;
}
