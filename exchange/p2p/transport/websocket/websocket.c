#include "exchange/p2p/transport/websocket/websocket.h"

#include "exchange/p2p/host/connection.h"
#include "exchange/p2p/transport/tcp.h"
#include "exchange/p2p/transport/websocket/framing.h"
#include "exchange/p2p/transport/websocket/libwslay.h"
#include "exchange/p2p/transport/websocket/proxy_tunnel.h"
#include "exchange/p2p/transport/websocket/tls_layer.h"

#include <stdio.h>
#include <string.h>

static bool is_plain(const struct multiaddr *address)
{
    struct websocket_address parts;
    return multiaddr_websocket(address, &parts) && !parts.has_tls;
}

static bool is_secure(const struct multiaddr *address)
{
    struct websocket_address parts;
    return multiaddr_websocket(address, &parts) && parts.has_tls;
}

static struct websocket_address parts_of(const struct multiaddr *address)
{
    struct websocket_address parts;
    if (!multiaddr_websocket(address, &parts))
        abort();
    return parts;
}

static struct multiaddr_text authority_of(const char *host, uint16_t port)
{
    struct multiaddr_text authority;
    snprintf(authority.text, sizeof authority.text, strchr(host, ':') != NULL ? "[%s]:%u" : "%s:%u",
             host, port);
    return authority;
}

static const char *choose_proxy(const struct proxies *proxies, const struct multiaddr *named)
{
    const struct websocket_address parts = parts_of(named);
    return proxy_for(proxies, parts.has_tls, parts.endpoint.name);
}

static struct connection *dial(struct host *host, const struct dial_target *target,
                               struct error *error)
{
    if (!libwslay_load(error))
        return NULL;
    const struct websocket_address named = parts_of(target->named);
    const struct websocket_address resolved = parts_of(target->address);
    const uint16_t port = named.endpoint.port;
    struct byte_pipe *pipe =
        target->proxy != NULL
            ? proxy_tunnel_new(host->runtime, target->proxy,
                               authority_of(named.endpoint.name, port).text, error)
            : tcp_pipe_connect(host->runtime, &resolved.endpoint.socket, error);
    if (pipe != NULL && named.has_tls)
        pipe = tls_pipe_new(pipe, named.server_name, error);
    if (pipe == NULL)
        return NULL;
    pipe = layered_pipe_new(pipe, websocket_layer_new(authority_of(named.server_name, port).text));
    return connection_over_pipe(host, pipe, target->address, target->id);
}

static struct byte_pipe *serve(struct byte_pipe *accepted)
{
    return layered_pipe_new(accepted, websocket_layer_new(NULL));
}

static struct transport_listener *listen_at(struct host *host, const struct multiaddr *address,
                                            struct error *error)
{
    return libwslay_load(error) ? tcp_listen(host, address, serve, error) : NULL;
}

const struct transport websocket_transport = {
    .can_dial = is_plain,
    .dial = dial,
    .listen = listen_at,
    .choose_proxy = choose_proxy,
};

const struct transport secure_websocket_transport = {
    .can_dial = is_secure,
    .dial = dial,
    .choose_proxy = choose_proxy,
};
