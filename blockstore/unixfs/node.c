#include "blockstore/unixfs/node.h"

#include "blockstore/unixfs/unixfs.pb.h"
#include "runtime/base/protobuf.h"

#include <assert.h>
#include <inttypes.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <string.h>

enum { NANOSECONDS_PER_SECOND = 1000000000 };

static bool count_block_size(pb_istream_t *stream, const pb_field_t *field, void **argument)
{
    (void)field;
    if (stream->bytes_left == 0)
        return true;
    uint64_t size = 0;
    ++*(size_t *)*argument;
    return pb_decode_varint(stream, &size);
}

bool unixfs_decode(struct view message, struct unixfs_node *node, struct error *error)
{
    *node = (struct unixfs_node){ .data = view_of(message.data, 0), .encoded = message };
    UnixfsData fields = {
        .data = protobuf_into(&node->data),
        .block_sizes = { .funcs.decode = count_block_size, .arg = &node->block_size_count },
    };
    if (!protobuf_is_well_typed(message, UnixfsData_fields, &fields))
        return FAIL(error, STATUS_INVALID, "malformed UnixFS: a field is cut short or mistyped");
    pb_istream_t stream = pb_istream_from_buffer(message.data, message.length);
    if (!pb_decode_ex(&stream, UnixfsData_fields, &fields, PB_DECODE_NOINIT))
        return FAIL(error, STATUS_INVALID, "malformed UnixFS: %s", PB_GET_ERROR(&stream));
    if (fields.type > UNIXFS_SHARD)
        return FAIL(error, STATUS_INVALID, "unknown UnixFS type %" PRIu32, fields.type);
    if (fields.mtime.nanoseconds >= NANOSECONDS_PER_SECOND)
        return FAIL(error, STATUS_INVALID, "malformed UnixFS: mtime has %" PRIu32 " nanoseconds",
                    fields.mtime.nanoseconds);
    node->type = (enum unixfs_type)fields.type;
    node->has_file_size = fields.has_file_size;
    node->file_size = fields.file_size;
    node->hash_type = fields.hash_type;
    node->fanout = fields.fanout;
    node->metadata = (struct unixfs_metadata){ .has_mode = fields.has_mode,
                                               .mode = fields.mode,
                                               .has_mtime = fields.has_mtime,
                                               .mtime_seconds = fields.mtime.seconds,
                                               .mtime_nanoseconds = fields.mtime.nanoseconds };
    return true;
}

bool unixfs_next_block_size(const struct unixfs_node *node, struct block_size_cursor *cursor,
                            uint64_t *size)
{
    const size_t end = node->encoded.length;
    if (cursor->offset == end)
        return false;
    pb_istream_t stream =
        pb_istream_from_buffer(node->encoded.data + cursor->offset, end - cursor->offset);
    while (end - stream.bytes_left >= cursor->packed_end) {
        pb_wire_type_t type = PB_WT_VARINT;
        uint32_t tag = 0;
        uint32_t packed_length = 0;
        bool at_end = false;
        if (!pb_decode_tag(&stream, &type, &tag, &at_end))
            return false;
        if (tag == UnixfsData_block_sizes_tag && type == PB_WT_VARINT)
            break;
        if (tag == UnixfsData_block_sizes_tag ? !pb_decode_varint32(&stream, &packed_length)
                                              : !pb_skip_field(&stream, type))
            return false;
        cursor->packed_end = end - stream.bytes_left + packed_length;
    }
    if (!pb_decode_varint(&stream, size))
        return false;
    cursor->offset = end - stream.bytes_left;
    return true;
}

static bool encode_block_sizes(pb_ostream_t *stream, const pb_field_t *field, void *const *argument)
{
    const struct unixfs_node *node = *argument;
    for (size_t i = 0; i < node->block_size_count; i++)
        if (!pb_encode_tag_for_field(stream, field) ||
            !pb_encode_varint(stream, node->block_sizes[i]))
            return false;
    return true;
}

// Returns the message's length; with PB_OSTREAM_SIZING that is all it does.
static size_t encode(const struct unixfs_node *node, pb_ostream_t stream)
{
    const struct unixfs_metadata *metadata = &node->metadata;
    const UnixfsData fields = {
        .type = node->type,
        .data = protobuf_from(&node->data),
        .has_file_size = node->has_file_size,
        .file_size = node->file_size,
        .block_sizes = { .funcs.encode = encode_block_sizes, .arg = (void *)node },
        .has_hash_type = node->hash_type != 0,
        .hash_type = node->hash_type,
        .has_fanout = node->fanout != 0,
        .fanout = node->fanout,
        .has_mode = metadata->has_mode,
        .mode = metadata->mode,
        .has_mtime = metadata->has_mtime,
        .mtime = { .seconds = metadata->mtime_seconds,
                   .has_nanoseconds = metadata->mtime_nanoseconds != 0,
                   .nanoseconds = metadata->mtime_nanoseconds },
    };
    const bool encoded = pb_encode(&stream, UnixfsData_fields, &fields);
    assert(encoded);
    (void)encoded;
    return stream.bytes_written;
}

static size_t encoded_length(const struct unixfs_node *node)
{
    return encode(node, (pb_ostream_t)PB_OSTREAM_SIZING);
}

void unixfs_append(struct buffer *block, const struct unixfs_node *node)
{
    const size_t length = encoded_length(node);
    dag_pb_append_data_header(block, length);
    block->length += encode(node, pb_ostream_from_buffer(buffer_reserve(block, length), length));
}

static bool write_unless_in_place(pb_ostream_t *stream, const pb_byte_t *bytes, size_t length)
{
    if (stream->state != bytes)
        memcpy(stream->state, bytes, length);
    stream->state = (pb_byte_t *)stream->state + length;
    return true;
}

struct view unixfs_wrap_in_place(const struct unixfs_node *node, uint8_t *data)
{
    const size_t length = encoded_length(node);
    const struct unixfs_node up_to_data = { .type = node->type, .data = node->data };
    uint8_t *message = data - (encoded_length(&up_to_data) - node->data.length);
    encode(node, (pb_ostream_t){
                     .callback = write_unless_in_place, .state = message, .max_size = length });
    const size_t header_length = dag_pb_prepend_data_header(message, length);
    return view_of(message - header_length, header_length + length);
}

bool unixfs_is_file_data(const struct block *block)
{
    if (block->cid.codec != CODEC_DAG_PB)
        return block->cid.codec == CODEC_RAW;
    struct dag_pb_node outer;
    struct unixfs_node node;
    struct error ignored;
    return block_is_dag_pb_leaf(block->data) && dag_pb_decode(block->data, &outer, &ignored) &&
           unixfs_decode(outer.data, &node, &ignored) && node.data.length > 0 &&
           (node.type == UNIXFS_FILE || node.type == UNIXFS_RAW);
}
