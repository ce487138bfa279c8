// Kubo sends up to 1 MiB of blocks side by side, each on a new stream, and abandons those that take
// long. On a slow link none ends, however long we wait. So a peer whose new stream crawls is
// disconnected, which alone stops what it has written, and is asked for little at once until it
// proves faster. One that is known to send in order is only asked for little.
#pragma once

#include "exchange/bitswap/engine.h"

void slow_link_init(struct bitswap_peer *peer);
void slow_link_fini(struct bitswap_peer *peer);
bool slow_link_is_slow(const struct bitswap_peer *peer);
