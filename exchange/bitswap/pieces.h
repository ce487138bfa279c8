// The client's side of blocks in pieces: a want that a fetch has offered (see reuse.h) becomes a
// series of queries, and whatever goes wrong with those, a want for the whole block.
#pragma once

#include "exchange/bitswap/engine.h"

// False if the caller is to ask for the whole block.
MUST_CHECK bool pieces_ask(struct bitswap_peer *peer, const struct cid *cid, int32_t priority);
// A block takes several round trips, so later ones overtake it without anything being lost.
bool pieces_are_moving(const struct bitswap_peer *peer, const struct cid *cid);
// As source_kind.sends_little_of.
bool pieces_save_most_of(const struct bitswap_peer *peer, const struct cid *cid);
void pieces_forget(struct bitswap_peer *peer, const struct cid *cid);
void pieces_take_answer(struct bitswap_peer *peer, struct view answer);
void pieces_clear(struct bitswap_peer *peer);
