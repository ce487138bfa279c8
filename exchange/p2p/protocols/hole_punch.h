// Hole punching (libp2p specs, relay/DCUtR): two peers that have a relayed connection tell each
// other where their NATs show them, and dial there at the same moment, so that each NAT takes the
// other's packets for replies.
//
// The one that accepted the circuit starts. It first tries the other's public addresses, then sends
// CONNECT, gets CONNECT, sends SYNC and dials half a round trip later. The one that dialled the
// circuit dials on SYNC, and is the client of what comes about.
#pragma once

#include "exchange/p2p/host/connection.h"

void hole_punch_init(struct host *host);
// The peer of a relayed connection has described itself.
void hole_punch_consider(struct connection *circuit);
