// SHA-256 of several inputs side by side in AVX-512 registers, by Intel's multi-buffer library.
// With all lanes full that is three times as fast as the SHA instructions. Any thread may call
// these.
#pragma once

#include "blockstore/ipld/hash.h"

enum { SHA256_LANES = 16 };

// Whether this processor has the lanes, and inputs of these sizes would fill enough of them.
bool sha256_lanes_pay(size_t total_bytes, size_t longest_bytes);
// False, with nothing done, if the library is not there.
MUST_CHECK bool sha256_in_lanes(const struct view *inputs, size_t count,
                                uint8_t (*digests)[SHA2_256_BYTES]);
