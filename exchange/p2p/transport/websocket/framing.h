// WebSocket (RFC 6455) as a layer: the upgrade, then binary frames whose bounds mean nothing.
#pragma once

#include "exchange/p2p/transport/websocket/layered_pipe.h"

// `authority` is the client's HOST:PORT, and NULL for the server. libwslay must be loaded.
struct pipe_layer *websocket_layer_new(const char *authority);
