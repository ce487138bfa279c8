// A peer as a DHT or router describes it. Its views borrow from the bytes that were decoded.
#pragma once

#include "exchange/p2p/identity/identity.h"

enum { PEER_RECORD_MAX_ADDRESSES = 128 }; // more are ignored

struct peer_record {
    struct peer_id id;
    struct view addresses[PEER_RECORD_MAX_ADDRESSES]; // binary multiaddrs, not yet checked
    size_t address_count;
};

MUST_CHECK bool peer_record_decode(struct view bytes, struct peer_record *record);
void peer_record_encode(const struct peer_record *record, struct buffer *out);
