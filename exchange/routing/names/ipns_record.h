// IPNS records (IPFS specs, ipns-record): only what the version 2 signature covers is believed.
#pragma once

#include "exchange/p2p/identity/identity.h"

#include <time.h>

enum { IPNS_MAX_RECORD_BYTES = 10240 };

struct ipns_record {
    struct view value; // within the record's bytes
    uint64_t sequence;
    struct timespec expiry; // it is valid only before this
};

// By the calendar, not by the runtime's clock.
struct timespec ipns_now(void);

// Checks the key against the name, the signature and the expiry. Fails with STATUS_INVALID.
MUST_CHECK bool ipns_record_verify(struct view bytes, const struct peer_id *name,
                                   struct timespec now, struct ipns_record *record,
                                   struct error *error);
bool ipns_record_is_newer(const struct ipns_record *a, const struct ipns_record *b);

// A name's key in the DHT.
void ipns_key_append(const struct peer_id *name, struct buffer *out);
MUST_CHECK bool ipns_key_parse(struct view key, struct peer_id *name);
