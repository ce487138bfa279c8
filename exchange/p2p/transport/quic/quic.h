// The QUIC transport. A host listens and dials on one UDP port, so that what peers see of it is
// where it can be reached.
#pragma once

#include "exchange/p2p/transport/transport.h"

extern const struct transport quic_transport;

// Whether the ngtcp2 that we were built with is free of the known ways for a peer to abort it.
bool quic_library_is_trusted(void);
// For the whole process, in which it starts off. `why_off` is static, and NULL turns it on.
void quic_switch(const char *why_off);
