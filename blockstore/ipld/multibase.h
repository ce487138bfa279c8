// The text encodings of CIDs and peer ids.
#pragma once

#include "runtime/base/bytes.h"

// Longer text is refused: radix conversion takes quadratic time.
enum { MULTIBASE_MAX_TEXT = 512 };

// The values are the multibase prefixes.
enum base { BASE_32 = 'b', BASE_36 = 'k', BASE_58 = 'z' };

// These two neither write nor expect a prefix. Base 32 and 36 decode in either letter case.
void base_encode(enum base base, struct view bytes, struct buffer *out);
MUST_CHECK bool base_decode(enum base base, struct view text, struct buffer *out);

// Prefixed text in base 16, 32, 36, 58 or 64 (standard or URL alphabet, padded or not).
MUST_CHECK bool multibase_decode(struct view text, struct buffer *out);
