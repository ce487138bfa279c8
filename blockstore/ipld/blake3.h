// BLAKE3 (https://github.com/BLAKE3-team/BLAKE3-specs), unkeyed. Debian 12 has no C library of it.
#pragma once

#include "runtime/base/bytes.h"

// Its output has no end; a shorter digest is a prefix of this one.
enum { BLAKE3_DIGEST_BYTES = 128 };

void blake3(struct view data, uint8_t digest[static BLAKE3_DIGEST_BYTES]);
