// Answers peers' wants from the block reader: peers in turn, and each one's wants by priority. A
// block is read only when its peer's outbound has room for it, so one that does not read holds a
// bounded amount and delays no other.
#pragma once

#include "exchange/bitswap/engine.h"

void server_step(struct task *task);
// The peer has new wants, or its outbounds have more room.
void server_resume(struct bitswap_peer *peer);
void server_forget_wants(struct bitswap_peer *peer);
