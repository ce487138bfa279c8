#include "daemon/http/response.h"

#include "runtime/base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void reply_fini(struct http_reply *reply)
{
    if (reply->body != NULL)
        reply->body->free(reply->body);
    buffer_fini(&reply->headers);
    buffer_fini(&reply->text);
    *reply = (struct http_reply){ 0 };
}

void reply_header(struct http_reply *reply, const char *name, const char *value)
{
    buffer_append(&reply->headers, view_of(name, strlen(name) + 1));
    buffer_append(&reply->headers, view_of(value, strlen(value) + 1));
}

void reply_header_printf(struct http_reply *reply, const char *name, const char *format, ...)
{
    char value[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    reply_header(reply, name, value);
}

void percent_encode(struct buffer *out, struct view raw)
{
    static const char hex[] = "0123456789ABCDEF";
    for (size_t i = 0; i < raw.length; i++) {
        const uint8_t byte = raw.data[i];
        const char escaped[] = { '%', hex[byte >> 4], hex[byte & 15] };
        if (isalnum(byte) || (byte != 0 && strchr("-._~", byte) != NULL))
            buffer_append_byte(out, byte);
        else
            buffer_append(out, view_of(escaped, sizeof escaped));
    }
}

// RFC 6266: once in ASCII, with an underscore for every other character, and once in full.
void reply_file_name(struct http_reply *reply, const char *disposition, const char *name)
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
    reply_header(reply, "Content-Disposition", buffer_string(&value));
    buffer_fini(&value);
}

void reply_use_text(struct http_reply *reply, enum http_status status, const char *content_type)
{
    reply->status = status;
    reply->start = buffer_view(&reply->text);
    reply->size = reply->text.length;
    reply_header(reply, "Content-Type", content_type);
    reply_header(reply, "X-Content-Type-Options", "nosniff");
}

void reply_message(struct http_reply *reply, enum http_status status, const char *format, ...)
{
    char message[2 * ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    reply_fini(reply);
    text_escape(&reply->text, view_of_string(message));
    buffer_append_byte(&reply->text, '\n');
    reply_use_text(reply, status, "text/plain; charset=utf-8");
}

void reply_redirect(struct http_reply *reply, const char *location)
{
    reply_message(reply, HTTP_MOVED_PERMANENTLY, "moved to %s", location);
    reply_header(reply, "Location", location);
}
