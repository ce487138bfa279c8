// Percent-encoding (RFC 3986).
#pragma once

#include "runtime/base/bytes.h"

// Appends `raw` in a form that is safe in any part of a URL, a header or an HTML attribute.
void percent_encode(struct buffer *out, struct view raw);
// Appends what `text` stands for. A percent sign that starts no escape is itself.
void percent_decode(struct view text, struct buffer *out);
