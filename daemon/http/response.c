#include "daemon/http/response.h"

#include "runtime/base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void response_fini(struct server_response *response)
{
    if (response->body != NULL)
        response->body->free(response->body);
    buffer_fini(&response->headers);
    buffer_fini(&response->text);
    *response = (struct server_response){ 0 };
}

void response_header(struct server_response *response, const char *name, const char *value)
{
    buffer_append(&response->headers, view_of(name, strlen(name) + 1));
    buffer_append(&response->headers, view_of(value, strlen(value) + 1));
}

void response_header_printf(struct server_response *response, const char *name, const char *format,
                            ...)
{
    char value[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    response_header(response, name, value);
}

// RFC 6266: once in ASCII, with an underscore for every other character, and once in full.
void response_file_name(struct server_response *response, const char *disposition, const char *name)
{
    struct buffer value = { 0 };
    buffer_printf(&value, "%s; filename=\"", disposition);
    for (const char *at = name; *at != '\0'; at++) {
        const uint8_t byte = (uint8_t)*at;
        if (byte < 0x80)
            percent_encode(&value, view_of(at, 1));
        else if (byte >= 0xc0)
            buffer_append_byte(&value, '_');
    }
    buffer_printf(&value, "\"; filename*=UTF-8''");
    percent_encode(&value, view_of_string(name));
    response_header(response, "Content-Disposition", buffer_string(&value));
    buffer_fini(&value);
}

void response_use_text(struct server_response *response, enum http_status status,
                       const char *content_type)
{
    response->status = status;
    response->start = buffer_view(&response->text);
    response->size = response->text.length;
    response_header(response, "Content-Type", content_type);
    response_header(response, "X-Content-Type-Options", "nosniff");
}

void response_message(struct server_response *response, enum http_status status, const char *format,
                      ...)
{
    char message[2 * ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    response_fini(response);
    text_escape(&response->text, view_of_string(message));
    buffer_append_byte(&response->text, '\n');
    response_use_text(response, status, "text/plain; charset=utf-8");
}

void response_redirect(struct server_response *response, const char *location)
{
    response_message(response, HTTP_MOVED_PERMANENTLY, "moved to %s", location);
    response_header(response, "Location", location);
}
