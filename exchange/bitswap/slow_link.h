// Kubo sends up to 1 MiB of blocks side by side, each on a new stream, and abandons those that take
// long. On a thin link none ends, however long we wait. So a peer whose new stream crawls is hung
// up on, which alone stops what it has written, and is asked for little at once until it proves
// faster. One that is known to send in order is only asked for little.
#pragma once

#include "exchange/bitswap/engine.h"

void slow_link_init(struct partner *partner);
void slow_link_fini(struct partner *partner);
bool partner_is_thin(const struct partner *partner);
