// A multipart/form-data body (RFC 7578), read in pieces of any size and in bounded memory.
#pragma once

#include "runtime/base/bytes.h"

enum { MULTIPART_MAX_HEADER_BYTES = 64 << 10 };

enum multipart_event {
    MULTIPART_NEEDS_MORE, // all the input has been taken
    MULTIPART_PART,
    MULTIPART_DATA, // never empty
    MULTIPART_PART_END,
    MULTIPART_END,       // from now on all input is dropped
    MULTIPART_MALFORMED, // fills the error, and is final
};

struct multipart {
    // Of the present part, as they were sent, or empty.
    struct buffer field_name, file_name, content_type;

    enum { MULTIPART_IN_PREAMBLE, MULTIPART_IN_HEADERS, MULTIPART_IN_DATA, MULTIPART_AT_END } place;
    struct buffer delimiter;
    size_t matched; // bytes of the delimiter with which the last input ended
    struct buffer headers;
};

// Whether the value of a Content-Type, which may be NULL, is that of such a body.
bool multipart_is_announced(const char *content_type);
// It must be finished whether or not this succeeds. Every failure here is STATUS_USAGE.
MUST_CHECK bool multipart_init(struct multipart *reader, const char *content_type,
                               struct error *error);
void multipart_fini(struct multipart *reader);
// Takes from the front of `input`. `data` lies in that or in the reader.
MUST_CHECK enum multipart_event multipart_next(struct multipart *reader, struct view *input,
                                               struct view *data, struct error *error);
