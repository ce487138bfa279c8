#include "exchange/p2p/transport/websocket/tls_layer.h"

#include "exchange/p2p/security/tls.h"
#include "runtime/base/memory.h"

#include <stdlib.h>

struct tls_layer {
    struct pipe_layer base;
    struct secure *tls;
};

static struct secure *tls_of(struct pipe_layer *layer)
{
    return CONTAINER_OF(layer, struct tls_layer, base)->tls;
}

static bool receive(struct pipe_layer *layer, struct view wire, struct span *plain,
                    struct buffer *out, struct error *error)
{
    struct secure *tls = tls_of(layer);
    if (!tls->established && !tls->methods->handshake(tls, &wire, out, error))
        return false;
    layer->is_open = tls->established;
    for (struct view record = { .length = layer->is_open }; record.length > 0;) {
        const struct span next = { plain->data + plain->length, LAYER_MAX_HELD_BYTES };
        if (!tls->methods->open(tls, &wire, next, NULL, &record, out, error))
            return false;
        plain->length += record.length;
    }
    return true;
}

static bool send_plain(struct pipe_layer *layer, struct view plain, struct buffer *out,
                       struct error *error)
{
    return tls_of(layer)->methods->seal(tls_of(layer), plain, out, error);
}

static void close_layer(struct pipe_layer *layer, struct buffer *out)
{
    (void)out;
    tls_of(layer)->methods->free(tls_of(layer));
    free(CONTAINER_OF(layer, struct tls_layer, base));
}

struct byte_pipe *tls_pipe_new(struct byte_pipe *inner, const char *name, struct error *error)
{
    struct secure *tls = tls_new_web_client(name, error);
    if (tls == NULL) {
        inner->methods->close(inner);
        return NULL;
    }
    struct tls_layer *self = NEW(struct tls_layer);
    *self = (struct tls_layer){ { receive, send_plain, close_layer, false }, tls };
    return layered_pipe_new(inner, &self->base);
}
