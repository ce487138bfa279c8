// Keccak as Ethereum has it: SHA-3 with the padding from before the standard, which OpenSSL 3.0
// lacks. The permutation is Nettle's, loaded on first use. Any thread may call these.
#pragma once

#include "runtime/base/bytes.h"

MUST_CHECK bool keccak_load(struct error *error);
// Once it is loaded. `digest_length` is 32 or 64.
void keccak(struct view data, uint8_t *digest, size_t digest_length);
