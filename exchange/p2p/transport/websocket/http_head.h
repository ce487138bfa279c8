// The start of an HTTP/1.1 message, after which the connection turns into something else.
#pragma once

#include "runtime/base/bytes.h"

// Moves bytes from `wire` to `head`, up to the empty line. Malformed if too long, or not text.
MUST_CHECK enum parse http_head_take(struct buffer *head, struct view *wire);
// Of a whole head. 0 unless it is a response.
unsigned http_head_status(struct view head);
// Empty if there is none.
struct view http_head_field(struct view head, const char *name);
