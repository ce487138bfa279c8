#include "exchange/routing/dht/dht_put.h"

#include "exchange/routing/dht/dht_lookup.h"

#include <stdlib.h>

struct dht_put {
    struct dht *dht;
    struct blob *message;
    const struct dht_put_events *events;
    void *context;
    struct dht_lookup *lookup;
    struct put_call {
        struct dht_put *put;
        struct dht_call *call;
    } calls[DHT_BUCKET_SIZE];
    size_t open_calls, stored;
    struct error error;
};

void dht_put_cancel(struct dht_put *put)
{
    if (put == NULL)
        return;
    dht_lookup_cancel(put->lookup);
    for (size_t i = 0; i < COUNT_OF(put->calls); i++) {
        if (put->calls[i].call != NULL)
            put->dht->transport->cancel(put->calls[i].call);
    }
    blob_release(put->message);
    free(put);
}

static void end_if_done(struct dht_put *put)
{
    if (put->open_calls > 0)
        return;
    const struct dht_put ended = *put;
    dht_put_cancel(put);
    ended.events->ended(ended.context, ended.stored,
                        ended.error.status != STATUS_OK ? &ended.error : NULL);
}

// A peer that takes the value echoes it; one that does not resets the stream.
static void on_response(void *context, const struct dht_response *response)
{
    struct put_call *call = context;
    struct dht_put *put = call->put;
    call->call = NULL;
    put->open_calls--;
    if (response->error != NULL) {
        put->error = *response->error;
    } else {
        put->stored++;
        put->events->stored(put->context);
    }
    end_if_done(put);
}

static void on_closest_found(void *context, const struct dht_lookup_result *result)
{
    struct dht_put *put = context;
    struct dht_transport *transport = put->dht->transport;
    put->lookup = NULL;
    if (result->error != NULL)
        put->error = *result->error;
    for (size_t i = 0; i < result->count && i < COUNT_OF(put->calls); i++, put->open_calls++) {
        put->calls[i].put = put;
        put->calls[i].call = transport->call(transport, &result->peers[i].contact, put->message,
                                             true, on_response, &put->calls[i]);
    }
    end_if_done(put);
}

struct dht_put *dht_put_start(struct dht *dht, struct view key, struct view value,
                              const struct dht_put_events *events, void *context)
{
    static const struct dht_lookup_events of_lookup = { .ended = on_closest_found };
    struct buffer message = { 0 };
    dht_message_encode(&(struct dht_message){ .type = DHT_PUT_VALUE, .key = key, .value = value },
                       &message);
    struct dht_put *put = NEW(struct dht_put);
    put->dht = dht;
    put->message = blob_adopt(message.data, message.length, free);
    put->events = events;
    put->context = context;
    put->lookup = dht_lookup_start(dht, DHT_FIND_NODE, key, &of_lookup, put);
    return put;
}
