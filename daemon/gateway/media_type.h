// Content types: by a name's extension from the system's /etc/mime.types, and by a file's first
// bytes from libmagic. Only a daemon with a gateway loads them.
#pragma once

#include "runtime/base/bytes.h"

enum { MEDIA_TYPE_SAMPLE_BYTES = 1024 };

struct media_types;

MUST_CHECK struct media_types *media_types_open(struct error *error);
void media_types_close(struct media_types *types);

// NULL unless the name's extension is known.
const char *media_type_of_name(const struct media_types *types, const char *name);
// From the start of the file. The result is valid until the next call.
const char *media_type_of_sample(struct media_types *types, struct view sample, uint64_t now_ms);
// Whether a browser may run scripts in a document of this type, or of none.
bool media_type_is_active(const char *type_or_null);
