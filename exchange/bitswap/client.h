// A peer as a source: the scheduler's questions go out as wantlists, and what comes back is
// hashed, judged and reported.
#pragma once

#include "exchange/bitswap/engine.h"

enum {
    MAX_WANTED_BYTES = 32 << 20,
    CONTROL_BYTES = 2048, // more than pings and window updates come to
};

void client_init(struct bitswap_peer *peer);
void client_fini(struct bitswap_peer *peer);
// Whatever it was asked is void.
void client_report_down(struct bitswap_peer *peer, const char *reason);
// Asks for it again, at the priority that it had. An empty query is for the whole block.
void client_want_block(struct bitswap_peer *peer, const struct cid *cid, int32_t priority,
                       struct view query);
void client_note_message(struct bitswap_peer *peer);
void client_take_block(struct bitswap_peer *peer, struct cid_prefix prefix, struct view data,
                       struct blob *message);
void client_take_presence(struct bitswap_peer *peer, const struct cid *cid, bool has);
