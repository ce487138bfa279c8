// 16 bytes that stand for a byte string: a 128-bit SipHash under a secret of this process, so that
// collisions can be neither chosen nor expected.
#pragma once

#include "runtime/base/bytes.h"

struct fingerprint {
    uint64_t low, high;
};

struct fingerprint fingerprint_of(struct view bytes);
