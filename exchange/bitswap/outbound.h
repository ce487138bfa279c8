// Writing to a peer, and the count of what waits to leave.
#pragma once

#include "exchange/bitswap/engine.h"

// Blocks queued for all peers together. Past the first, each gets one message at a time.
enum { PLENTY_QUEUED_BYTES = 16 << 20, MAX_QUEUED_BYTES = 56 << 20 };

void outbounds_init(struct bitswap_peer *peer);
void outbounds_close(struct bitswap_peer *peer);
// Sends the message, ending with the block's data if one is given, and empties the buffer.
void outbound_send(struct bitswap_peer *peer, enum outbound outbound, struct buffer *message,
                   const struct block *tail_or_null);
