// Counts of block bytes, for one peer and for all.
#pragma once

#include "exchange/bitswap/engine.h"

void traffic_note_sent(struct bitswap_peer *peer, size_t bytes);
void traffic_note_received(struct bitswap_peer *peer, size_t bytes, bool is_useful);
