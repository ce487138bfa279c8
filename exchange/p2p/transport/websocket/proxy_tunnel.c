#include "exchange/p2p/transport/websocket/proxy_tunnel.h"

#include "exchange/p2p/transport/websocket/http_head.h"
#include "exchange/p2p/transport/websocket/tcp_by_name.h"
#include "exchange/p2p/transport/websocket/tls_layer.h"
#include "runtime/base/percent.h"
#include "runtime/base/text.h"
#include "runtime/net/host_port.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PORT = 1080, DEFAULT_TLS_PORT = 443 }; // as libcurl's, which takes the same URL

struct connect_layer {
    struct pipe_layer base;
    struct buffer request, head;
};

static bool receive(struct pipe_layer *layer, struct view wire, struct span *plain,
                    struct buffer *out, struct error *error)
{
    struct connect_layer *self = CONTAINER_OF(layer, struct connect_layer, base);
    if (!layer->is_open) {
        buffer_append(out, buffer_view(&self->request));
        buffer_fini(&self->request);
        const enum parse parsed = http_head_take(&self->head, &wire);
        if (parsed == PARSE_NEEDS_MORE)
            return true;
        const unsigned status = parsed == PARSE_OK ? http_head_status(buffer_view(&self->head)) : 0;
        if (status == 0)
            return FAIL(error, STATUS_NOT_FOUND, "the proxy does not speak HTTP");
        if (status / 100 != 2)
            return FAIL(error, STATUS_NOT_FOUND, "the proxy refused a tunnel with HTTP %u", status);
        layer->is_open = true;
    }
    memmove(plain->data + plain->length, wire.data, wire.length);
    plain->length += wire.length;
    return true;
}

static bool send_plain(struct pipe_layer *layer, struct view plain, struct buffer *out,
                       struct error *error)
{
    (void)layer, (void)error;
    buffer_append(out, plain);
    return true;
}

static void close_layer(struct pipe_layer *layer, struct buffer *out)
{
    (void)out;
    struct connect_layer *self = CONTAINER_OF(layer, struct connect_layer, base);
    buffer_fini(&self->request);
    buffer_fini(&self->head);
    free(self);
}

struct pipe_layer *connect_layer_new(const char *authority, struct view credentials)
{
    struct connect_layer *self = NEW(struct connect_layer);
    self->base = (struct pipe_layer){ receive, send_plain, close_layer, false };
    buffer_printf(&self->request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    if (credentials.length > 0) {
        json_t *encoded = text_to_base64(credentials);
        buffer_printf(&self->request, "Proxy-Authorization: Basic %s\r\n",
                      json_string_value(encoded));
        json_decref(encoded);
    }
    buffer_printf(&self->request, "\r\n");
    return &self->base;
}

// `place` is HOST[:PORT].
static struct byte_pipe *connect_to_proxy(struct runtime *runtime, const char *place, bool has_tls,
                                          struct error *error)
{
    const char *port_text = NULL;
    struct view host = host_port_split(place, &port_text);
    uint64_t port = has_tls ? DEFAULT_TLS_PORT : DEFAULT_PORT;
    if (host.length == 0 || (port_text[0] != '\0' && !text_to_count(port_text + 1, &port, error)) ||
        port > UINT16_MAX) {
        error_set(error, STATUS_USAGE, "the proxy's URL is malformed");
        return NULL;
    }
    if (text_starts_with(host, "[") && text_ends_with(host, "]"))
        host = view_of(host.data + 1, host.length - 2);
    char *name = view_copy_string(host);
    struct byte_pipe *pipe = tcp_by_name_new(runtime, name, (uint16_t)port, "the proxy");
    if (has_tls)
        pipe = tls_pipe_new(pipe, name, error);
    free(name);
    return pipe;
}

struct byte_pipe *proxy_tunnel_new(struct runtime *runtime, const char *url, const char *authority,
                                   struct error *error)
{
    const char *scheme_end = strstr(url, "://");
    const bool has_tls = text_starts_with(view_of_string(url), "https://");
    if (scheme_end != NULL && !has_tls && !text_starts_with(view_of_string(url), "http://")) {
        error_set(error, STATUS_USAGE,
                  "WebSocket needs an http or https proxy; no_proxy exempts a host");
        return NULL;
    }
    const char *start = scheme_end != NULL ? scheme_end + strlen("://") : url;
    char *place = view_copy_string(view_of(start, strcspn(start, "/?#")));
    const char *at = strrchr(place, '@');
    struct buffer credentials = { 0 };
    if (at != NULL) {
        const struct view user = view_of(place, (size_t)(at - place));
        percent_decode(user, &credentials);
        if (memchr(user.data, ':', user.length) == NULL)
            buffer_append_byte(&credentials, ':');
    }
    struct byte_pipe *pipe = connect_to_proxy(runtime, at != NULL ? at + 1 : place, has_tls, error);
    if (pipe != NULL)
        pipe = layered_pipe_new(pipe, connect_layer_new(authority, buffer_view(&credentials)));
    buffer_fini(&credentials);
    free(place);
    return pipe;
}
