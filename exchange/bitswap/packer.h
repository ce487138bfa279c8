// The server's side of the delta protocol: replies that take work, since they are compressed or
// answer a query. One turn's go to the pool together, and leave in the order of the turns.
#pragma once

#include "exchange/bitswap/engine.h"

// Of the blocks that are being worked on.
enum { MAX_PACKING_BYTES_PER_PEER = 768 << 10, MAX_PACKING_BYTES = 8 << 20 };

void packers_init(struct engine *engine);
// False if the block is best sent as it is. Otherwise it is retained, and the query is copied.
MUST_CHECK bool packer_take(struct bitswap_peer *peer, struct block *block, struct view query);
void packer_end_turn(struct bitswap_peer *peer);
void packer_clear(struct bitswap_peer *peer);
