// Makes IPNS records as other publishers might: of version 2 alone, with extra fields and any
// expiry.
#pragma once

#include "exchange/p2p/identity/identity.h"

// `expiry` is RFC 3339 text. Replaces the contents of `out`.
void sign_name(const struct identity *identity, const char *value, uint64_t sequence,
               const char *expiry, struct buffer *out);
