// The WebSocket transports (libp2p specs, websockets). The layers are TCP, a proxy's tunnel if one
// applies, TLS for the secure one, WebSocket, and then all that runs over plain TCP.
#pragma once

#include "exchange/p2p/transport/transport.h"

extern const struct transport websocket_transport, secure_websocket_transport;
