// Where peers see our connections come from, which behind a NAT is where they might reach us. Only
// connections from a listening port count, and only while they last.
#pragma once

#include "exchange/p2p/host/connection.h"

// The peer says that it sees this connection at that address.
void observed_note(struct connection *connection, struct view address);
