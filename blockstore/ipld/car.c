#include "blockstore/ipld/car.h"

#include "blockstore/ipld/car_header.h"
#include "runtime/base/memory.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_SECTION_BYTES = CID_MAX_BYTES + BLOCK_MAX_BYTES };

// What follows a version 2 pragma. The numbers are little-endian.
struct v2_header {
    uint8_t characteristics[16];
    uint64_t data_offset, data_size, index_offset;
};

void car_append_header(struct buffer *out, const struct cid *roots, size_t root_count)
{
    struct buffer header = { 0 };
    car_header_encode(&header, roots, root_count);
    buffer_append_prefixed(out, buffer_view(&header));
    buffer_fini(&header);
}

void car_append_section_start(struct buffer *out, const struct cid *cid, size_t data_length)
{
    buffer_append_varint(out, cid->length + data_length);
    buffer_append(out, cid_bytes(cid));
}

void car_reader_fini(struct car_reader *reader)
{
    free(reader->roots);
    buffer_fini(&reader->input);
    *reader = (struct car_reader){ 0 };
}

uint8_t *car_reader_reserve(struct car_reader *reader, size_t capacity)
{
    buffer_drop_front(&reader->input, reader->consumed);
    reader->consumed = 0;
    return buffer_reserve(&reader->input, capacity);
}

void car_reader_commit(struct car_reader *reader, size_t length)
{
    reader->input.length += length;
}

static bool is_v2(const struct car_reader *reader)
{
    return reader->data_end != 0;
}

// What has arrived and is not consumed, up to the end of the payload.
static struct view unread(const struct car_reader *reader)
{
    size_t length = reader->input.length - reader->consumed;
    if (is_v2(reader))
        length = MIN(length, reader->data_end - reader->position);
    return length == 0 ? view_of("", 0) : view_of(reader->input.data + reader->consumed, length);
}

static void consume(struct car_reader *reader, size_t length)
{
    reader->consumed += length;
    reader->position += length;
}

static enum parse malformed(struct error *error, const char *fault)
{
    error_set(error, STATUS_INVALID, "%s", fault);
    return PARSE_MALFORMED;
}

static enum parse take_frame(struct car_reader *reader, size_t max_bytes, const char *too_long,
                             struct view *frame, struct error *error)
{
    const struct view available = unread(reader);
    struct view rest = available;
    uint64_t length = 0;
    const enum parse result = varint_parse(&rest, &length);
    if (result == PARSE_MALFORMED || length > max_bytes)
        return malformed(error, too_long);
    if (result == PARSE_OK && view_take(&rest, length, frame)) {
        consume(reader, available.length - rest.length);
        return PARSE_OK;
    }
    if (is_v2(reader) && reader->position + available.length == reader->data_end)
        return malformed(error, "a section runs past the end of the payload");
    return PARSE_NEEDS_MORE;
}

static enum parse read_header(struct car_reader *reader, struct error *error)
{
    struct view frame;
    const enum parse result =
        take_frame(reader, CAR_MAX_HEADER_BYTES, "the header is over 1 MiB", &frame, error);
    if (result != PARSE_OK)
        return result;
    struct car_header header;
    if (!car_header_decode(frame, &header, error))
        return PARSE_MALFORMED;
    free(reader->roots);
    reader->roots = header.roots;
    reader->root_count = header.root_count;
    if (header.version == 2 && is_v2(reader))
        return malformed(error, "a version 2 payload must be of version 1");
    reader->stage = header.version == 1 ? CAR_AT_SECTIONS : CAR_AT_V2_HEADER;
    return PARSE_OK;
}

static enum parse read_v2_header(struct car_reader *reader, struct error *error)
{
    struct v2_header header;
    const struct view available = unread(reader);
    if (available.length < sizeof header)
        return PARSE_NEEDS_MORE;
    memcpy(&header, available.data, sizeof header);
    consume(reader, sizeof header);
    reader->data_start = le64toh(header.data_offset);
    if (reader->data_start < reader->position || header.data_size == 0 ||
        __builtin_add_overflow(reader->data_start, le64toh(header.data_size), &reader->data_end))
        return malformed(error, "the payload's offset or size is impossible");
    reader->stage = CAR_AT_V2_DATA;
    return PARSE_OK;
}

static enum parse skip_to_v2_data(struct car_reader *reader)
{
    consume(reader, MIN(unread(reader).length, reader->data_start - reader->position));
    if (reader->position < reader->data_start)
        return PARSE_NEEDS_MORE;
    reader->stage = CAR_AT_START;
    return PARSE_OK;
}

static enum parse read_section(struct car_reader *reader, struct car_section *section,
                               struct error *error)
{
    if (is_v2(reader) && reader->position == reader->data_end) {
        reader->consumed = reader->input.length; // the index, which a stream has no use for
        return PARSE_NEEDS_MORE;
    }
    const struct view rest = unread(reader);
    if (rest.length > 0 && (reader->stage == CAR_AT_PADDING || rest.data[0] == 0)) {
        if (rest.data[0] != 0 || memcmp(rest.data, rest.data + 1, rest.length - 1) != 0)
            return malformed(error, "data follows an empty section or padding");
        reader->stage = CAR_AT_PADDING;
        consume(reader, rest.length);
        return PARSE_NEEDS_MORE;
    }
    const char *too_long = "a block is over the limit of 2 MiB";
    const enum parse result =
        take_frame(reader, MAX_SECTION_BYTES, too_long, &section->data, error);
    if (result != PARSE_OK)
        return result;
    if (!cid_take(&section->data, &section->cid, error))
        return PARSE_MALFORMED;
    return section->data.length <= BLOCK_MAX_BYTES ? PARSE_OK : malformed(error, too_long);
}

enum parse car_reader_next(struct car_reader *reader, struct car_section *section,
                           struct error *error)
{
    for (;;) {
        const enum car_stage stage = reader->stage;
        const uint64_t position = reader->position;
        const enum parse result = stage >= CAR_AT_SECTIONS    ? read_section(reader, section, error)
                                  : stage == CAR_AT_START     ? read_header(reader, error)
                                  : stage == CAR_AT_V2_HEADER ? read_v2_header(reader, error)
                                                              : skip_to_v2_data(reader);
        if (result == PARSE_MALFORMED && position == 0)
            error_prefix(error, "not a CAR file");
        else if (result == PARSE_MALFORMED)
            error_prefix(error, "malformed CAR at byte %" PRIu64, position);
        if (result != PARSE_OK || stage == CAR_AT_SECTIONS)
            return result;
    }
}

bool car_reader_finish(const struct car_reader *reader, struct error *error)
{
    const size_t left = unread(reader).length;
    if (reader->position == 0)
        return FAIL(error, STATUS_INVALID, "not a CAR file: it ends before its header does");
    if (reader->stage < CAR_AT_SECTIONS || left > 0 || reader->position < reader->data_end)
        return FAIL(error, STATUS_INVALID, "the CAR is cut short after %" PRIu64 " bytes",
                    reader->position + left);
    return true;
}
