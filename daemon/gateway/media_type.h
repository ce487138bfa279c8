// Content types. They come from tables of our own, so every machine serves a CID alike.
#pragma once

#include "runtime/base/bytes.h"

enum { MEDIA_TYPE_SAMPLE_BYTES = 1024 };

// NULL unless the name's extension is known.
const char *media_type_of_name(const char *name);
// From the start of a file.
const char *media_type_of_sample(struct view sample);
// Whether a browser may run scripts in a document of this type, or of none.
bool media_type_is_active(const char *type_or_null);
