// The stream's bytes arrive in buffers that the inner connection uses too, so they are copied here
// and read from a task.
#include "exchange/p2p/transport/stream_pipe.h"

#include "exchange/p2p/mux/send_queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_QUEUED_BYTES = 256 * KIB };

struct stream_pipe {
    struct byte_pipe base;
    struct task task;
    struct stream *stream; // NULL once closed
    struct send_queue received;
    bool watches_writable;
    char *end_reason; // reported once all is read
};

static struct stream_pipe *self_of(struct byte_pipe *pipe)
{
    return CONTAINER_OF(pipe, struct stream_pipe, base);
}

static size_t room_of(const struct stream_pipe *self)
{
    return self->stream == NULL
               ? 0
               : MAX_QUEUED_BYTES - MIN(stream_queued_bytes(self->stream), MAX_QUEUED_BYTES);
}

static size_t read_bytes(struct byte_pipe *pipe, struct span into)
{
    struct stream_pipe *self = self_of(pipe);
    size_t length = 0;
    while (length < into.length && self->received.length > 0) {
        const struct view piece = send_queue_front(&self->received, into.length - length);
        memcpy(into.data + length, piece.data, piece.length);
        send_queue_drop(&self->received, piece.length);
        length += piece.length;
    }
    if (self->stream != NULL)
        stream_consume(self->stream, length);
    if (length == 0 && self->end_reason != NULL)
        pipe->events->failed(pipe->user, self->end_reason);
    else if (self->received.length > 0 || self->end_reason != NULL)
        task_wake(&self->task);
    return length;
}

static size_t write_bytes(struct byte_pipe *pipe, struct view bytes)
{
    struct stream_pipe *self = self_of(pipe);
    bytes.length = MIN(bytes.length, room_of(self));
    if (bytes.length > 0)
        stream_write(self->stream, bytes);
    return bytes.length;
}

static void watch_writable(struct byte_pipe *pipe, bool is_watched)
{
    self_of(pipe)->watches_writable = is_watched;
}

static void close_pipe(struct byte_pipe *pipe)
{
    struct stream_pipe *self = self_of(pipe);
    if (self->stream != NULL)
        stream_release(self->stream);
    task_cancel(&self->task);
    send_queue_drop(&self->received, self->received.length);
    free(self->end_reason);
    free(self);
}

static void report_ready(struct task *task)
{
    struct stream_pipe *self = CONTAINER_OF(task, struct stream_pipe, task);
    self->base.events->ready(self->base.user, self->received.length > 0 || self->end_reason != NULL,
                             room_of(self) > 0);
}

static void on_data(void *context, struct stream *stream, struct view bytes)
{
    (void)stream;
    struct stream_pipe *self = context;
    send_queue_copy(&self->received, bytes);
    task_wake(&self->task);
}

static void on_drained(void *context, struct stream *stream)
{
    (void)stream;
    struct stream_pipe *self = context;
    if (self->watches_writable)
        task_wake(&self->task);
}

static void note_end(struct stream_pipe *self, const struct error *error)
{
    if (self->end_reason == NULL)
        self->end_reason =
            memory_copy_string(error != NULL ? error->message : "the peer closed the connection");
    task_wake(&self->task);
}

static void on_finished(void *context, struct stream *stream)
{
    (void)stream;
    note_end(context, NULL);
}

static void on_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)stream;
    struct stream_pipe *self = context;
    self->stream = NULL;
    note_end(self, error);
}

struct byte_pipe *stream_pipe_new(struct runtime *runtime, struct stream *stream)
{
    static const struct byte_pipe_methods methods = {
        .read = read_bytes,
        .write = write_bytes,
        .watch_writable = watch_writable,
        .close = close_pipe,
    };
    // Not bulk outbound: the inner connection's bulk data has already paid the upload limit.
    static const struct stream_events events = {
        .data = on_data,
        .finished = on_finished,
        .drained = on_drained,
        .closed = on_closed,
        .bulk_inbound = true,
    };
    struct stream_pipe *self = NEW(struct stream_pipe);
    self->base = (struct byte_pipe){ .methods = &methods, .is_connected = true };
    self->stream = stream;
    stream_attach(stream, &events, self);
    task_init(&self->task, runtime, report_ready);
    task_wake(&self->task);
    return &self->base;
}
