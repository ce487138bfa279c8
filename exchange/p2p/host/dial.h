// host_dial and dial_cancel, and what the rest of the host tells them.
#pragma once

#include "exchange/p2p/host/host_state.h"

// The peer is connected now, whichever side dialled.
void dials_notice_peer(struct host *host, const struct peer_id *id);
