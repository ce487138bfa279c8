// The client's side of compression: asks for it while the link is slower than the compressor, and
// unpacks what comes on the pool.
#pragma once

#include "exchange/bitswap/engine.h"

// Adds to a message for the peer whether we want compression. Each says so, since any may be lost.
void unpacker_add_wish(struct bitswap_peer *peer, struct buffer *message);
// As of the last wish or message.
bool unpacker_finds_link_slow(const struct bitswap_peer *peer);
void unpacker_note_message(struct bitswap_peer *peer);
void unpacker_take(struct bitswap_peer *peer, struct view frame, struct blob *message);
void unpacker_clear(struct bitswap_peer *peer);
