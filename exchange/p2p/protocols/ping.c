#include "exchange/p2p/protocols/ping.h"

#include "exchange/p2p/host/stream.h"

enum { PING_BYTES = 32, MAX_UNSENT_ECHO_BYTES = 64 * PING_BYTES, MAX_STREAMS_PER_PEER = 8 };

static void echo(void *context, struct stream *stream, struct blob *ping)
{
    (void)context;
    stream_keep_in_background(stream);
    stream_write(stream, blob_view(ping));
    if (stream_queued_bytes(stream) > MAX_UNSENT_ECHO_BYTES)
        stream_reset(stream);
}

static void on_finished(void *context, struct stream *stream)
{
    (void)context;
    stream_release(stream);
}

static void on_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)context, (void)stream, (void)error;
}

static void accept_pings(struct protocol_handler *handler, struct stream *stream)
{
    (void)handler;
    static const struct stream_events events = {
        .message = echo,
        .finished = on_finished,
        .closed = on_closed,
        .max_message_bytes = PING_BYTES,
    };
    stream_attach(stream, &events, NULL);
    stream_fix_message_length(stream, PING_BYTES);
    stream_keep_in_background(stream);
}

void ping_init(struct host *host)
{
    host->ping = (struct protocol_handler){ .protocol = "/ipfs/ping/1.0.0",
                                            .accept = accept_pings,
                                            .allows_limited = true,
                                            .max_streams_per_peer = MAX_STREAMS_PER_PEER };
    host_handle(host, &host->ping);
}
