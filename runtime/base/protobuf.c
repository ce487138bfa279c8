#include "runtime/base/protobuf.h"

#include <pb_common.h>
#include <pb_decode.h>

static bool take_view(pb_istream_t *stream, const pb_field_t *field, void **argument)
{
    (void)field;
    *(struct view *)*argument = view_of(stream->state, stream->bytes_left);
    return pb_read(stream, NULL, stream->bytes_left);
}

static bool take_another_view(pb_istream_t *stream, const pb_field_t *field, void **argument)
{
    struct protobuf_views *views = *argument;
    struct view ignored;
    void *view = views->count < views->capacity ? &views->out[views->count++] : &ignored;
    return take_view(stream, field, &view);
}

pb_callback_t protobuf_into(struct view *view)
{
    return (pb_callback_t){ .funcs.decode = take_view, .arg = view };
}

pb_callback_t protobuf_each_into(struct protobuf_views *views)
{
    return (pb_callback_t){ .funcs.decode = take_another_view, .arg = views };
}

// nanopb hands a callback a number in a temporary buffer, which a view would outlive.
static bool check_fields(struct view bytes, const pb_msgdesc_t *fields, void *message, size_t *left)
{
    pb_istream_t stream = pb_istream_from_buffer(bytes.data, bytes.length);
    pb_field_iter_t field;
    pb_field_iter_begin(&field, fields, message);
    pb_wire_type_t type = PB_WT_STRING;
    uint32_t tag = 0;
    bool at_end = false;
    while (pb_decode_tag(&stream, &type, &tag, &at_end)) {
        if (*left == 0)
            return false;
        --*left;
        const bool has_callback =
            pb_field_iter_find(&field, tag) && PB_ATYPE(field.type) == PB_ATYPE_CALLBACK;
        const bool is_number = type == PB_WT_VARINT && PB_LTYPE(field.type) == PB_LTYPE_UVARINT;
        if ((has_callback && type != PB_WT_STRING && !is_number) || !pb_skip_field(&stream, type))
            return false;
    }
    return at_end;
}

bool protobuf_is_well_typed(struct view bytes, const pb_msgdesc_t *fields, void *message)
{
    return check_fields(bytes, fields, message, &(size_t){ SIZE_MAX });
}

bool protobuf_decode_counted(struct view bytes, const pb_msgdesc_t *fields, void *message,
                             size_t *fields_left)
{
    pb_istream_t stream = pb_istream_from_buffer(bytes.data, bytes.length);
    return check_fields(bytes, fields, message, fields_left) && pb_decode(&stream, fields, message);
}

bool protobuf_decode(struct view bytes, const pb_msgdesc_t *fields, void *message)
{
    return protobuf_decode_counted(bytes, fields, message, &(size_t){ SIZE_MAX });
}

static bool put(pb_ostream_t *stream, const pb_field_t *field, struct view view)
{
    return view.length == 0 || (pb_encode_tag_for_field(stream, field) &&
                                pb_encode_string(stream, view.data, view.length));
}

static bool put_view(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    return put(stream, field, *(const struct view *)*argument);
}

static bool put_views(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct protobuf_views *views = *argument;
    for (size_t i = 0; i < views->count; i++) {
        if (!put(stream, field, views->in[i]))
            return false;
    }
    return true;
}

pb_callback_t protobuf_from(const struct view *view)
{
    return (pb_callback_t){ .funcs.encode = put_view, .arg = (void *)view };
}

pb_callback_t protobuf_each_from(struct protobuf_views *views)
{
    return (pb_callback_t){ .funcs.encode = put_views, .arg = views };
}

static bool append(pb_ostream_t *stream, const pb_byte_t *bytes, size_t length)
{
    buffer_append(stream->state, view_of(bytes, length));
    return true;
}

void protobuf_encode(const pb_msgdesc_t *fields, const void *message, unsigned flags,
                     struct buffer *out)
{
    pb_ostream_t stream = { .callback = append, .state = out, .max_size = SIZE_MAX };
    pb_encode_ex(&stream, fields, message, flags);
}
