// zstd frames whose size is known beforehand. Any thread may call these.
#pragma once

#include "runtime/base/bytes.h"

// False if a sample of it looks random, as compressed and encrypted data do. Takes microseconds.
bool compression_may_pay(struct view data);
// Appends one frame, which may refer to `prefix`. Appends nothing, and returns false, unless that
// is shorter than the data by a thirtieth.
MUST_CHECK bool compression_pack(struct view data, struct view prefix, struct buffer *out);
// The size that a frame declares; UINT64_MAX or just under if it declares none.
uint64_t compression_declared_bytes(struct view frame);
// False unless it is a frame of exactly `size` bytes. Needs no memory that the frame could choose.
MUST_CHECK bool compression_unpack(struct view frame, struct view prefix, uint8_t *out,
                                   size_t size);
