#include "runtime/base/text.h"

#include "runtime/base/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <pthread.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <wchar.h>

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

// The length of the printable character that starts `text`, or 0.
static size_t printable_length(struct view text)
{
    if (text.data[0] < 0x80)
        return text.data[0] >= ' ' && text.data[0] != 0x7f;

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8_locale);
    const locale_t previous = uselocale(utf8_locale);
    wchar_t c = 0;
    const size_t length = mbrtowc(&c, (const char *)text.data, text.length, &(mbstate_t){ 0 });
    uselocale(previous);

    const bool reorders = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    return length <= text.length && c >= 0xa0 && c <= 0x10ffff && !reorders ? length : 0;
}

void text_escape(struct buffer *out, struct view raw)
{
    while (raw.length > 0) {
        size_t length = printable_length(raw);
        if (length > 0) {
            buffer_append(out, view_of(raw.data, length));
        } else {
            buffer_printf(out, "\\x%02x", raw.data[0]);
            length = 1;
        }
        raw = view_after(raw, length);
    }
}

json_t *text_to_json(struct view raw)
{
    json_t *string = json_stringn(raw.length > 0 ? (const char *)raw.data : "", raw.length);
    if (string != NULL)
        return string;
    struct buffer escaped = { 0 };
    text_escape(&escaped, raw);
    string = json_string(buffer_string(&escaped));
    buffer_fini(&escaped);
    return memory_require(string);
}

json_t *string_to_json(const char *raw)
{
    return text_to_json(view_of_string(raw));
}

static int append_dumped(const char *text, size_t length, void *out)
{
    buffer_append(out, view_of(text, length));
    return 0;
}

void buffer_append_json(struct buffer *out, json_t *value)
{
    json_dump_callback(value, append_dumped, out, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(value);
}

json_t *text_to_base64(struct view raw)
{
    const size_t size = sodium_base64_ENCODED_LEN(raw.length, sodium_base64_VARIANT_ORIGINAL);
    char *encoded = memory_allocate(size);
    json_t *string = json_string(
        sodium_bin2base64(encoded, size, raw.data, raw.length, sodium_base64_VARIANT_ORIGINAL));
    free(encoded);
    return string;
}

bool text_from_base64(const char *text, struct buffer *out)
{
    const size_t room = strlen(text) + 1;
    size_t length = 0;
    const bool is_valid =
        sodium_base642bin(buffer_reserve(out, room), room, text, room - 1, " \r\n", &length, NULL,
                          sodium_base64_VARIANT_ORIGINAL) == 0;
    out->length += is_valid ? length : 0;
    return is_valid;
}

json_t *json_set_name(json_t *object, const char *key, struct view raw)
{
    json_t *string = text_to_json(raw);
    const bool is_exact = json_string_length(string) == raw.length; // escapes lengthen it
    json_object_set_new(object, key, string);
    if (is_exact)
        return object;
    char *exact_key = memory_printf("%s_base64", key);
    json_object_set_new(object, exact_key, text_to_base64(raw));
    free(exact_key);
    return object;
}

char *text_hide_passwords(const char *text)
{
    struct buffer out = { 0 };
    for (const char *rest; (rest = strstr(text, "://")) != NULL;) {
        rest += strlen("://");
        buffer_append(&out, view_of(text, (size_t)(rest - text)));
        text = rest;
        // A password may hold an unescaped slash, so only a port or a bare host starts a path.
        const size_t name_length = strcspn(rest, ":/@ ");
        const bool has_colon = rest[name_length] == ':';
        const char *secret = has_colon ? rest + name_length + 1 : rest;
        const bool has_path = rest[name_length] == '/' || rest[0] == '[' ||
                              (isdigit((unsigned char)*secret) && has_colon &&
                               secret[strspn(secret, "0123456789")] == '/');
        const char *at = has_path || rest[name_length] == ' '
                             ? NULL
                             : memrchr(secret, '@', strcspn(secret, " "));
        if (at != NULL) {
            buffer_printf(&out, "%.*s***", (int)(secret - rest), rest);
            text = at;
        }
    }
    char *shown = memory_printf("%s%s", buffer_string(&out), text);
    buffer_fini(&out);
    return shown;
}

struct view text_trim(struct view text)
{
    while (text.length > 0 && isspace(text.data[0]))
        text = view_after(text, 1);
    while (text.length > 0 && isspace(text.data[text.length - 1]))
        text.length--;
    return text;
}

struct view text_skip_bom(struct view text)
{
    const struct view mark = view_of_string("\xef\xbb\xbf");
    return view_after(text, view_starts_with(text, mark) ? mark.length : 0);
}

bool text_is_word(struct view text, const char *word)
{
    return text.length == strlen(word) &&
           strncasecmp((const char *)text.data, word, text.length) == 0;
}

bool text_starts_with(struct view text, const char *start)
{
    const size_t length = strlen(start);
    return text.length >= length && text_is_word(view_of(text.data, length), start);
}

bool text_ends_with(struct view text, const char *end)
{
    const size_t length = strlen(end);
    return text.length >= length &&
           text_is_word(view_of(text.data + text.length - length, length), end);
}

void nearest_consider(struct nearest *nearest, const char *name)
{
    enum { COMPARED_BYTES = 64 };
    const size_t length = strnlen(nearest->typed, COMPARED_BYTES);
    size_t edits[COMPARED_BYTES + 1]; // from the name so far to each prefix of what was typed
    for (size_t j = 0; j <= length; j++)
        edits[j] = j;
    for (const char *letter = name; *letter != '\0'; letter++) {
        size_t diagonal = edits[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (*letter != nearest->typed[j - 1]);
            diagonal = edits[j];
            edits[j] = MIN(replaced, MIN(edits[j], edits[j - 1]) + 1);
        }
    }
    if (nearest->name == NULL || edits[length] < nearest->distance) {
        nearest->name = name;
        nearest->distance = edits[length];
    }
}

struct short_text text_of_size(uint64_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    struct short_text out;
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, value, units[unit]);
    return out;
}

struct short_text text_of_duration(uint64_t duration_ms)
{
    struct short_text out;
    const uint64_t s = duration_ms / 1000;
    if (s == 0)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "ms", duration_ms);
    else if (s < 60)
        snprintf(out.text, sizeof out.text, "%.3gs",
                 (double)(duration_ms - duration_ms % 100) / 1000);
    else if (s < 3600)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "m%02" PRIu64 "s", s / 60, s % 60);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64 "h%02" PRIu64 "m", s / 3600, s / 60 % 60);
    return out;
}

struct unit {
    const char *name;
    long double factor;
};

// Reads one number and its unit from *text. A long double holds any uint64_t exactly.
static bool take_quantity(const char **text, const struct unit *units, long double *quantity)
{
    const char *at = *text + strspn(*text, " \t");
    const size_t digits = strspn(at, "0123456789.");
    char *end = NULL;
    const long double number = strtold(at, &end);
    if (digits == 0 || end != at + digits)
        return false;
    at = end + strspn(end, " \t");
    const size_t letters = strcspn(at, "0123456789. \t\r\n");
    for (; units->name != NULL; units++) {
        if (strlen(units->name) == letters && strncasecmp(units->name, at, letters) == 0) {
            *quantity = number * units->factor;
            *text = at + letters + strspn(at + letters, " \t\r\n");
            return *quantity <= (long double)INT64_MAX;
        }
    }
    return false;
}

bool text_to_count(const char *text, uint64_t *count, struct error *error)
{
    static const struct unit units[] = { { "", 1 }, { NULL, 0 } };
    const char *rest = text;
    long double quantity = 0;
    if (strchr(text, '.') != NULL || !take_quantity(&rest, units, &quantity) || *rest != '\0')
        return FAIL(error, STATUS_USAGE, "\"%s\" is not a whole number", text);
    *count = (uint64_t)quantity;
    return true;
}

bool text_to_size(const char *text, uint64_t *bytes, struct error *error)
{
    static const struct unit units[] = {
        { "", 1 },       { "b", 1 },        { "k", 0x1p10 },   { "kib", 0x1p10 }, { "kb", 1e3 },
        { "m", 0x1p20 }, { "mib", 0x1p20 }, { "mb", 1e6 },     { "g", 0x1p30 },   { "gib", 0x1p30 },
        { "gb", 1e9 },   { "t", 0x1p40 },   { "tib", 0x1p40 }, { "tb", 1e12 },    { NULL, 0 },
    };
    const char *rest = text;
    long double quantity = 0;
    if (!take_quantity(&rest, units, &quantity) || *rest != '\0')
        return FAIL(error, STATUS_USAGE, "\"%s\" is not a size such as 4096, 5MiB or 1.5GB", text);
    *bytes = (uint64_t)(quantity + 0.25L);
    return true;
}

bool text_to_duration(const char *text, uint64_t *duration_ms, struct error *error)
{
    static const struct unit units[] = {
        { "ms", 1 },     { "", 1e3 },     { "s", 1e3 },     { "sec", 1e3 }, { "m", 60e3 },
        { "min", 60e3 }, { "h", 3600e3 }, { "d", 86400e3 }, { NULL, 0 },
    };
    const long double ten_years_ms = 3650 * 86400e3L;
    const char *rest = text;
    long double sum = 0;
    do {
        // "1h30" could mean minutes or seconds, so only a number on its own may lack a unit.
        const bool first = rest == text;
        long double part = 0;
        const bool taken = take_quantity(&rest, units, &part);
        const struct view read = text_trim(view_of(text, (size_t)(rest - text)));
        sum += part;
        if (!taken || sum > ten_years_ms ||
            (!isalpha(read.data[read.length - 1]) && (!first || *rest != '\0')))
            return FAIL(error, STATUS_USAGE, "\"%s\" is not a duration such as 500ms, 30s or 2h",
                        text);
    } while (*rest != '\0');
    *duration_ms = (uint64_t)(sum + 0.25L);
    return true;
}
