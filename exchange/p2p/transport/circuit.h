// Connections through a relay (libp2p specs, relay/circuit-v2). Once the relay has agreed, its
// stream is a byte pipe, which is upgraded like any other: the relay can neither read nor pose.
#pragma once

#include "exchange/p2p/host.h"

extern const struct transport circuit_transport;

// Takes a stop stream that has been answered with OK. `reach` is that which the relay was dialled
// with.
void circuit_accept(struct host *host, struct stream *stream, bool is_limited, enum reach reach);
