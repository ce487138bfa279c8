// A partner as a source: the scheduler's questions go out as wantlists, and what comes back is
// hashed, judged and reported.
#pragma once

#include "exchange/bitswap/engine.h"

enum {
    MAX_WANTED_BYTES = 32 << 20,
    CHATTER_BYTES = 2048, // more than pings and window updates come to
};

void client_init(struct partner *partner);
void client_fini(struct partner *partner);
// Whatever it was asked is void.
void client_report_down(struct partner *partner, const char *reason);
void client_note_message(struct partner *partner);
void client_take_block(struct partner *partner, struct cid_prefix prefix, struct view data,
                       struct blob *message);
void client_take_presence(struct partner *partner, const struct cid *cid, bool has);
