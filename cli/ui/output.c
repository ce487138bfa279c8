#include "cli/ui/output.h"

#include "daemon/control/wire.h"
#include "exchange/share/ticket.h"
#include "runtime/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const struct observer terminal_observer = { progress_update, output_result, output_note,
                                            output_error,    output_flush,  progress_set_wait };

static bool is_json;

void output_configure(bool json)
{
    is_json = json;
}

bool output_is_json(void)
{
    return is_json;
}

static void write_line(FILE *stream, struct buffer *line)
{
    progress_make_way(stream);
    buffer_append_byte(line, '\n');
    fwrite(line->data, 1, line->length, stream);
    buffer_fini(line);
}

static int append_dumped(const char *text, size_t length, void *line)
{
    buffer_append(line, view_of(text, length));
    return 0;
}

// In ASCII, because JSON leaves C1 controls and direction overrides as they are.
static void write_object(FILE *stream, json_t *object)
{
    struct buffer line = { 0 };
    json_dump_callback(object, append_dumped, &line, JSON_COMPACT | JSON_ENSURE_ASCII);
    json_decref(object);
    write_line(stream, &line);
}

static void write_text(FILE *stream, const char *prefix, const char *text)
{
    struct buffer line = { 0 };
    buffer_append(&line, view_of_string(prefix));
    text_escape(&line, view_of_string(text));
    write_line(stream, &line);
}

void output_result(json_t *object, const char *format, ...)
{
    if (is_json) {
        if (object != NULL)
            write_object(stdout, object);
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vprintf(format, arguments);
    va_end(arguments);
    write_text(stdout, "", text);
    free(text);
    json_decref(object);
}

void output_note(json_t *object, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vprintf(format, arguments);
    va_end(arguments);
    if (is_json) {
        object = object != NULL ? object : json_object();
        json_object_set_new(object, "note", string_to_json(text));
        write_object(stderr, object);
    } else {
        write_text(stderr, "", text);
        json_decref(object);
    }
    free(text);
}

void output_error(const struct error *error)
{
    struct error shown;
    char *message = text_hide_passwords(error->message);
    ticket_hide_in(message);
    error_set(&shown, error->status, "%s", message);
    free(message);
    if (is_json)
        write_object(stderr, error_to_json(&shown));
    else
        write_text(stderr, "blockfetch: ", shown.message);
}

bool output_flush(struct error *error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           FAIL_ERRNO(error, STATUS_STORAGE, "write to standard output");
}
