#include "daemon/http/multipart.h"

#include "runtime/base/text.h"

#include <string.h>
#include <sys/param.h>

enum { MAX_BOUNDARY_BYTES = 200 }; // the RFC says 70

// A token, or a quoted string. As in Go, a backslash escapes only punctuation.
static void take_value(struct view *text, struct buffer *out)
{
    if (!text_starts_with(*text, "\"")) {
        buffer_append(out, text_trim(view_before(*text, ";")));
        return;
    }
    size_t at = 1;
    for (; at < text->length && text->data[at] != '"'; at++) {
        at += text->data[at] == '\\' && at + 1 < text->length &&
              strchr("()<>@,;:\\\"/[]?=", text->data[at + 1]) != NULL;
        buffer_append_byte(out, text->data[at]);
    }
    *text = view_after(*text, at);
}

// Of a header's value such as `type; name="value"`. Leaves `out` empty if there is none.
static void find_parameter(struct view text, const char *name, struct buffer *out)
{
    for (size_t at; (at = view_before(text, ";").length) < text.length;) {
        text = view_after(text, at + 1);
        const size_t name_length = view_before(text, "=").length;
        if (name_length == text.length)
            break;
        const bool is_wanted = text_is_word(text_trim(view_of(text.data, name_length)), name);
        text = text_trim(view_after(text, name_length + 1));
        out->length = 0;
        take_value(&text, out);
        if (is_wanted)
            return;
    }
    out->length = 0;
}

bool multipart_is_announced(const char *content_type)
{
    return content_type != NULL && text_starts_with(view_of_string(content_type), "multipart/");
}

bool multipart_init(struct multipart *reader, const char *content_type, struct error *error)
{
    // The first delimiter may lack its line break.
    *reader = (struct multipart){ .matched = strlen("\r\n") };
    struct buffer boundary = { 0 };
    if (multipart_is_announced(content_type))
        find_parameter(view_of_string(content_type), "boundary", &boundary);
    const bool is_valid = boundary.length > 0 && boundary.length <= MAX_BOUNDARY_BYTES &&
                          view_before(buffer_view(&boundary), "\r").length == boundary.length;
    buffer_printf(&reader->delimiter, "\r\n--%s", buffer_string(&boundary));
    buffer_fini(&boundary);
    return is_valid ||
           FAIL(error, STATUS_USAGE, "the body must be multipart/form-data, with a boundary");
}

void multipart_fini(struct multipart *reader)
{
    buffer_fini(&reader->field_name);
    buffer_fini(&reader->file_name);
    buffer_fini(&reader->content_type);
    buffer_fini(&reader->delimiter);
    buffer_fini(&reader->headers);
}

// Where the delimiter starts, even if the input ends within it. Only its first byte is a CR.
static size_t find_delimiter(struct view input, struct view delimiter)
{
    const uint8_t *whole = memmem(input.data, input.length, delimiter.data, delimiter.length);
    if (whole != NULL)
        return (size_t)(whole - input.data);
    const size_t tail = MIN(input.length, delimiter.length - 1);
    const uint8_t *last = memrchr(input.data + input.length - tail, '\r', tail);
    const size_t at = last != NULL ? (size_t)(last - input.data) : input.length;
    return view_starts_with(delimiter, view_after(input, at)) ? at : input.length;
}

static enum multipart_event read_data(struct multipart *reader, struct view *input,
                                      struct view *data)
{
    const struct view delimiter = buffer_view(&reader->delimiter);
    const size_t length = MIN(input->length, delimiter.length - reader->matched);
    if (memcmp(input->data, delimiter.data + reader->matched, length) == 0) {
        *input = view_after(*input, length);
        reader->matched = (reader->matched + length) % delimiter.length;
        return reader->matched == 0 ? MULTIPART_PART_END : MULTIPART_NEEDS_MORE;
    }
    if (reader->matched > 0) {
        *data = view_of(delimiter.data, reader->matched);
        reader->matched = 0;
    } else {
        *data = view_of(input->data, find_delimiter(*input, delimiter));
        *input = view_after(*input, data->length);
    }
    return MULTIPART_DATA;
}

// What follows a delimiter: the rest of its line, the headers and an empty line.
static bool parse_headers(struct multipart *reader, struct error *error)
{
    reader->field_name.length = reader->file_name.length = reader->content_type.length = 0;
    struct view text = buffer_view(&reader->headers);
    struct view line;
    if (!view_take_line(&text, &line) || text_trim(line).length > 0)
        return FAIL(error, STATUS_USAGE, "malformed multipart body: its boundary occurs in a part");
    while (view_take_line(&text, &line)) {
        const struct view name = view_take_until(&line, ":");
        const struct view value = text_trim(line);
        if (text_is_word(name, "Content-Disposition")) {
            find_parameter(value, "name", &reader->field_name);
            find_parameter(value, "filename", &reader->file_name);
        } else if (text_is_word(name, "Content-Type")) {
            reader->content_type.length = 0;
            buffer_append(&reader->content_type, text_trim(view_before(value, ";")));
        }
    }
    return true;
}

static enum multipart_event read_headers(struct multipart *reader, struct view *input,
                                         struct error *error)
{
    struct buffer *headers = &reader->headers;
    const size_t length = MIN(view_before(*input, "\n").length + 1, input->length);
    buffer_append(headers, view_of(input->data, MIN(length, MULTIPART_MAX_HEADER_BYTES + 1)));
    *input = view_after(*input, length);
    if (text_starts_with(buffer_view(headers), "--")) {
        reader->place = MULTIPART_AT_END;
        return MULTIPART_NEEDS_MORE;
    }
    if (headers->length > MULTIPART_MAX_HEADER_BYTES) {
        error_set(error, STATUS_USAGE, "a part's headers are over %d bytes",
                  MULTIPART_MAX_HEADER_BYTES);
        return MULTIPART_MALFORMED;
    }
    if (!text_ends_with(buffer_view(headers), "\n\r\n"))
        return MULTIPART_NEEDS_MORE;
    reader->place = MULTIPART_IN_DATA;
    return parse_headers(reader, error) ? MULTIPART_PART : MULTIPART_MALFORMED;
}

enum multipart_event multipart_next(struct multipart *reader, struct view *input, struct view *data,
                                    struct error *error)
{
    while (input->length > 0 && reader->place != MULTIPART_AT_END) {
        const bool is_preamble = reader->place == MULTIPART_IN_PREAMBLE;
        const enum multipart_event event = reader->place == MULTIPART_IN_HEADERS
                                               ? read_headers(reader, input, error)
                                               : read_data(reader, input, data);
        if (event == MULTIPART_PART_END) {
            reader->place = MULTIPART_IN_HEADERS;
            reader->headers.length = 0;
        }
        if (event != MULTIPART_NEEDS_MORE && !is_preamble)
            return event;
    }
    input->length = 0;
    return reader->place == MULTIPART_AT_END ? MULTIPART_END : MULTIPART_NEEDS_MORE;
}
