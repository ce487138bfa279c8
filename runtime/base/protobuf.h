// Protobuf `bytes` fields as views, through nanopb's callbacks.
#pragma once

#include "runtime/base/bytes.h"

#include <pb_encode.h>

// A repeated field. Decoding fills `out`, and ignores what is over `capacity`.
struct protobuf_views {
    const struct view *in;
    struct view *out;
    size_t count, capacity;
};

pb_callback_t protobuf_into(struct view *view);
pb_callback_t protobuf_each_into(struct protobuf_views *views);
// Whether each field with a callback has the wire type declared. protobuf_decode checks this.
bool protobuf_is_well_typed(struct view bytes, const pb_msgdesc_t *fields, void *message);
MUST_CHECK bool protobuf_decode(struct view bytes, const pb_msgdesc_t *fields, void *message);
// Takes its fields, known or not, off `*fields_left`, and decodes nothing if they are too many.
MUST_CHECK bool protobuf_decode_counted(struct view bytes, const pb_msgdesc_t *fields,
                                        void *message, size_t *fields_left);

// An empty view is left out.
pb_callback_t protobuf_from(const struct view *view);
pb_callback_t protobuf_each_from(struct protobuf_views *views);
void protobuf_encode(const pb_msgdesc_t *fields, const void *message, unsigned flags,
                     struct buffer *out);
