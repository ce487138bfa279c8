// JSON from strangers. Jansson's tree can take 80 times the memory of its text, so the size of the
// text is not bound enough.
#pragma once

#include "runtime/base/bytes.h"

#include <jansson.h>

// Arrays, objects and commas together. The tree then takes at most 40 MiB, beside its strings.
enum { JSON_MAX_PARTS = 131072 };

// `flags` are Jansson's. Fails with STATUS_INVALID.
MUST_CHECK json_t *json_parse_bounded(struct view text, size_t flags, struct error *error);
