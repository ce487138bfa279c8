#include "exchange/routing/dht/host_transport.h"

#include <stdlib.h>

enum { CALL_TIMEOUT_MS = 10000, MAX_REPLY_BYTES = 4 * MIB };

static const char *const protocols[][2] = {
    [DHT_PUBLIC] = { "/ipfs/kad/1.0.0", NULL },
    [DHT_LAN] = { "/ipfs/lan/kad/1.0.0", NULL },
};

struct dht_call {
    struct host_transport *transport;
    struct peer_id peer;
    struct blob *messages;
    bool expects_reply, is_local;
    struct dial *dial;
    struct stream *stream;
    struct timer deadline;
    dht_call_callback *done;
    void *context;
};

const char *dht_protocol(enum dht_kind kind)
{
    return protocols[kind][0];
}

static void call_free(struct dht_call *call)
{
    if (call->dial != NULL)
        dial_cancel(call->dial);
    if (call->stream != NULL)
        stream_reset(call->stream);
    host_unkeep(call->transport->host, &call->peer);
    timer_stop(&call->deadline);
    blob_release(call->messages);
    free(call);
}

static void complete(struct dht_call *call, struct view message, const struct error *error)
{
    const struct dht_response response = { error, message, call->is_local };
    dht_call_callback *done = call->done;
    void *context = call->context;
    call_free(call);
    done(context, &response);
}

static void fail(struct dht_call *call, const char *why)
{
    struct error error;
    error_set(&error, STATUS_NOT_FOUND, "%s: %s", peer_id_format(&call->peer).text, why);
    complete(call, view_of(NULL, 0), &error);
}

static void on_message(void *context, struct stream *stream, struct blob *message)
{
    struct dht_call *call = context;
    if (!call->expects_reply)
        return;
    blob_retain(message);
    stream_release(stream);
    call->stream = NULL;
    complete(call, blob_view(message), NULL);
    blob_release(message);
}

static void on_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)stream;
    struct dht_call *call = context;
    call->stream = NULL;
    if (error == NULL && !call->expects_reply)
        complete(call, view_of(NULL, 0), NULL);
    else
        fail(call, error != NULL ? error->message : "closed the stream without a reply");
}

static void on_connected(void *context, const struct error *error)
{
    static const struct stream_events events = {
        .message = on_message,
        .closed = on_closed,
        .max_message_bytes = MAX_REPLY_BYTES,
    };
    struct dht_call *call = context;
    const struct host_transport *transport = call->transport;
    call->dial = NULL;
    if (error != NULL) {
        complete(call, view_of(NULL, 0), error);
        return;
    }
    const struct peer_info *peer = host_peer(transport->host, &call->peer);
    call->is_local = peer != NULL && peer_is_local(peer);
    if (call->is_local || !transport->local_only)
        call->stream =
            stream_open(transport->host, &call->peer, protocols[transport->kind], &events, call);
    if (call->stream == NULL) {
        fail(call, peer == NULL ? "disconnected" : "is not on the local network");
        return;
    }
    stream_write_shared(call->stream, blob_view(call->messages), call->messages);
    stream_finish(call->stream);
}

static void on_deadline(struct timer *timer)
{
    fail(CONTAINER_OF(timer, struct dht_call, deadline), "did not answer in time");
}

static struct dht_call *call_start(struct dht_transport *base, const struct contact *peer,
                                   struct blob *messages, bool expects_reply,
                                   dht_call_callback *done, void *context)
{
    struct host_transport *transport = CONTAINER_OF(base, struct host_transport, transport);
    struct dht_call *call = NEW(struct dht_call);
    call->transport = transport;
    call->peer = peer->id;
    call->messages = blob_retain(messages);
    call->expects_reply = expects_reply;
    call->done = done;
    call->context = context;
    timer_init(&call->deadline, transport->runtime, on_deadline);
    timer_start(&call->deadline, CALL_TIMEOUT_MS);

    struct multiaddr addresses[PEER_MAX_ADDRESSES];
    const size_t count = contact_addresses(peer, addresses);
    host_keep(transport->host, &peer->id);
    call->dial =
        host_dial(transport->host, &peer->id, addresses, count, peer->reach, on_connected, call);
    return call;
}

void host_transport_init(struct host_transport *transport, struct runtime *runtime,
                         struct host *host, enum dht_kind kind, bool local_only)
{
    *transport =
        (struct host_transport){ { call_start, call_free }, runtime, host, kind, local_only };
}
