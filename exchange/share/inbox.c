#include "exchange/share/inbox.h"

#include "exchange/share/protocol.h"

#include <stdlib.h>

enum { MAX_STREAMS_PER_PEER = 4, MAX_MESSAGE_BYTES = 256 };

struct unread_stream {
    struct link link;
    struct share_inbox *inbox;
    struct stream *stream;
};

static void on_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)stream, (void)error;
    struct unread_stream *unread = context;
    list_remove(&unread->link);
    free(unread);
}

static void on_finished(void *context, struct stream *stream)
{
    stream_release(stream);
    on_closed(context, stream, NULL);
}

static void on_message(void *context, struct stream *stream, struct blob *message)
{
    struct share_inbox *inbox = ((struct unread_stream *)context)->inbox;
    inbox->received(inbox, stream, blob_view(message));
    on_finished(context, stream);
}

static void accept_stream(struct protocol_handler *handler, struct stream *stream)
{
    static const struct stream_events events = { .message = on_message,
                                                 .finished = on_finished,
                                                 .closed = on_closed,
                                                 .max_message_bytes = MAX_MESSAGE_BYTES };
    struct unread_stream *unread = NEW(struct unread_stream);
    unread->inbox = CONTAINER_OF(handler, struct share_inbox, handler);
    unread->stream = stream;
    list_append(&unread->inbox->streams, &unread->link);
    stream_attach(stream, &events, unread);
}

void share_inbox_open(struct share_inbox *inbox, struct host *host)
{
    inbox->handler = (struct protocol_handler){ .protocol = SHARE_PROTOCOL,
                                                .accept = accept_stream,
                                                .max_streams_per_peer = MAX_STREAMS_PER_PEER };
    host_handle(host, &inbox->handler);
}

void share_inbox_close(struct share_inbox *inbox)
{
    list_remove(&inbox->handler.link);
    LIST_EACH (struct unread_stream, unread, &inbox->streams, link) {
        stream_reset(unread->stream);
        on_closed(unread, NULL, NULL);
    }
}
