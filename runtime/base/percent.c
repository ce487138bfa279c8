#include "runtime/base/percent.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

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

void percent_decode(struct view text, struct buffer *out)
{
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = text.data[i];
        if (byte == '%' && text.length - i > 2 && isxdigit(text.data[i + 1]) &&
            isxdigit(text.data[i + 2]) &&
            sodium_hex2bin(&byte, 1, (const char *)text.data + i + 1, 2, NULL, NULL, NULL) == 0)
            i += 2;
        buffer_append_byte(out, byte);
    }
}
