// Writing to a partner, and the count of what waits to leave.
#pragma once

#include "exchange/bitswap/engine.h"

// Blocks queued for all partners together. Past the first, each gets one message at a time.
enum { PLENTY_QUEUED_BYTES = 16 << 20, MAX_QUEUED_BYTES = 56 << 20 };

void lanes_init(struct partner *partner);
void lanes_close(struct partner *partner);
// Sends the message, ending with the block's data if one is given, and empties the buffer.
void lane_send(struct partner *partner, enum lane lane, struct buffer *message,
               const struct block *tail_or_null);
