// The hash functions that we trust to identify content. Any thread may call these.
#pragma once

#include "runtime/base/bytes.h"

// Multihash codes.
enum {
    HASH_IDENTITY = 0x00,
    HASH_SHA2_256 = 0x12,
    HASH_SHA2_512 = 0x13,
    HASH_BLAKE3 = 0x1e,
    HASH_BLAKE2B_256 = 0xb220,
};

enum { HASH_MIN_DIGEST_BYTES = 20, HASH_MAX_DIGEST_BYTES = 128, SHA2_256_BYTES = 32 };

// Accepts all of SHA-2, and what Kubo does but SHA-1. Refuses, by name, any other or a short
// digest.
MUST_CHECK bool hash_check(uint64_t code, uint64_t digest_length, struct error *error);
// For a function other than identity that passed hash_check. A shorter digest is a prefix of this.
void hash_compute(uint64_t code, struct view data, uint8_t digest[static HASH_MAX_DIGEST_BYTES]);
// Finds an accepted function by its multihash name, such as "sha2-256", and its usual length.
// Fails with STATUS_USAGE.
MUST_CHECK bool hash_by_name(const char *name, uint64_t *code, size_t *digest_length,
                             struct error *error);
