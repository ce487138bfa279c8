// A tunnel through an HTTP proxy (RFC 9110, CONNECT).
#pragma once

#include "exchange/p2p/transport/websocket/layered_pipe.h"
#include "runtime/async/runtime.h"

// `url` is as in https_proxy; `authority` is HOST:PORT. No error shows the URL's password.
struct byte_pipe *proxy_tunnel_new(struct runtime *runtime, const char *url, const char *authority,
                                   struct error *error);
// Its layer alone. `credentials` are USER:PASSWORD, or empty.
struct pipe_layer *connect_layer_new(const char *authority, struct view credentials);
