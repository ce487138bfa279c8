// A block's data in another codec, with the bytes that Kubo's `dag put` and `dag get` give.
#pragma once

#include "runtime/base/bytes.h"

// Appends the value at `path`, which may be empty and crosses no link. Reads and writes raw,
// dag-cbor and dag-json, and reads dag-pb, which is written only from itself. Fails with
// STATUS_INVALID, or STATUS_NOT_FOUND for the path.
MUST_CHECK bool dag_convert(uint64_t from, struct view data, struct view path, uint64_t to,
                            struct buffer *out, struct error *error);
