// Answers /ipfs/ping/1.0.0 (libp2p specs, ping). Our own round trips come from the muxer.
#pragma once

#include "exchange/p2p/host/host_state.h"

void ping_init(struct host *host);
