#include "daemon/gateway/media_type.h"

#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <string.h>

#define UTF8 "; charset=utf-8"

// HTML has no charset here, so that the page's own declaration counts.
// clang-format off
static const struct { const char *extension, *type; } extensions[] = {
    { "html", "text/html" },            { "htm", "text/html" },
    { "txt", "text/plain" UTF8 },       { "css", "text/css" UTF8 },
    { "js", "text/javascript" UTF8 },   { "mjs", "text/javascript" UTF8 },
    { "md", "text/markdown" UTF8 },     { "csv", "text/csv" UTF8 },
    { "vtt", "text/vtt" UTF8 },         { "xml", "text/xml" UTF8 },
    { "json", "application/json" },     { "webmanifest", "application/manifest+json" },
    { "wasm", "application/wasm" },     { "xhtml", "application/xhtml+xml" },
    { "pdf", "application/pdf" },       { "epub", "application/epub+zip" },
    { "zip", "application/zip" },       { "gz", "application/gzip" },
    { "tar", "application/x-tar" },     { "xz", "application/x-xz" },
    { "zst", "application/zstd" },      { "bin", "application/octet-stream" },
    { "car", "application/vnd.ipld.car" },
    { "png", "image/png" },             { "jpg", "image/jpeg" },
    { "jpeg", "image/jpeg" },           { "gif", "image/gif" },
    { "webp", "image/webp" },           { "avif", "image/avif" },
    { "svg", "image/svg+xml" },         { "ico", "image/vnd.microsoft.icon" },
    { "mp3", "audio/mpeg" },            { "m4a", "audio/mp4" },
    { "ogg", "audio/ogg" },             { "opus", "audio/ogg" },
    { "flac", "audio/flac" },           { "wav", "audio/wav" },
    { "mp4", "video/mp4" },             { "webm", "video/webm" },
    { "mov", "video/quicktime" },       { "mkv", "video/x-matroska" },
    { "m3u8", "application/vnd.apple.mpegurl" },
    { "woff", "font/woff" },            { "woff2", "font/woff2" },
    { "ttf", "font/ttf" },              { "otf", "font/otf" },
};

#define MAGIC(offset, bytes, type) { offset, sizeof(bytes) - 1, bytes, type }

static const struct { size_t offset, length; const char *bytes, *type; } signatures[] = {
    MAGIC(0, "\x89PNG\r\n\x1a\n", "image/png"), MAGIC(0, "\xff\xd8\xff", "image/jpeg"),
    MAGIC(0, "GIF87a", "image/gif"),            MAGIC(0, "GIF89a", "image/gif"),
    MAGIC(8, "WEBPVP8", "image/webp"),          MAGIC(4, "ftypavif", "image/avif"),
    MAGIC(4, "ftypM4A", "audio/mp4"),           MAGIC(4, "ftypqt", "video/quicktime"),
    MAGIC(4, "ftyp", "video/mp4"),              MAGIC(0, "\x1a\x45\xdf\xa3", "video/webm"),
    MAGIC(0, "ID3\3", "audio/mpeg"),            MAGIC(0, "ID3\4", "audio/mpeg"),
    MAGIC(0, "OggS\0", "audio/ogg"),            MAGIC(0, "fLaC\0", "audio/flac"),
    MAGIC(8, "WAVEfmt ", "audio/wav"),          MAGIC(0, "%PDF-", "application/pdf"),
    MAGIC(0, "PK\3\4", "application/zip"),      MAGIC(0, "\x1f\x8b\x08", "application/gzip"),
    MAGIC(0, "\0asm", "application/wasm"),      MAGIC(257, "ustar", "application/x-tar"),
};

static const char *const html_tags[] = {
    "!doctype html", "html", "head", "body", "title", "script", "style", "iframe", "table", "div",
    "h1", "p", "a", "b", "br",
};
// clang-format on

const char *media_type_of_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot != NULL && i < COUNT_OF(extensions); i++) {
        if (strcasecmp(dot + 1, extensions[i].extension) == 0)
            return extensions[i].type;
    }
    return NULL;
}

static bool opens_tag(struct view text, const char *name)
{
    const size_t length = strlen(name);
    return text.length > length + 1 && text.data[0] == '<' &&
           strncasecmp((const char *)text.data + 1, name, length) == 0 &&
           strchr("> \t\r\n", text.data[length + 1]) != NULL;
}

static bool looks_like_json(struct view text)
{
    struct view first;
    if (!view_take(&text, 1, &first))
        return false;
    text = text_trim(text);
    const char *may_follow = first.data[0] == '{' ? "\"}" : first.data[0] == '[' ? "{[\"]" : "";
    return text.length > 0 && strchr(may_follow, text.data[0]) != NULL;
}

static const char *type_of_text(struct view text)
{
    for (size_t i = 0; i < COUNT_OF(html_tags); i++) {
        if (opens_tag(text, html_tags[i]))
            return "text/html";
    }
    if (text.length > 0 && text.data[0] == '<' && memmem(text.data, text.length, "<svg", 4) != NULL)
        return "image/svg+xml";
    if (opens_tag(text, "?xml"))
        return "text/xml" UTF8;
    return looks_like_json(text) ? "application/json" : "text/plain" UTF8;
}

// As in the WHATWG's MIME Sniffing standard: a control character that text does not use.
static bool is_binary(uint8_t byte)
{
    return byte < ' ' && (byte == 0 || strchr("\t\n\f\r\x1b", byte) == NULL);
}

const char *media_type_of_sample(struct view sample)
{
    if (sample.length == 0)
        return "text/plain";
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (sample.length >= signatures[i].offset + signatures[i].length &&
            memcmp(sample.data + signatures[i].offset, signatures[i].bytes, signatures[i].length) ==
                0)
            return signatures[i].type;
    }
    for (size_t i = 0; i < sample.length; i++) {
        if (is_binary(sample.data[i]))
            return "application/octet-stream";
    }
    const struct view byte_order_mark = view_of_string("\xef\xbb\xbf");
    if (view_starts_with(sample, byte_order_mark))
        sample =
            view_of(sample.data + byte_order_mark.length, sample.length - byte_order_mark.length);
    return type_of_text(text_trim(sample));
}

bool media_type_is_active(const char *type)
{
    return type == NULL || strstr(type, "html") != NULL || strstr(type, "xml") != NULL;
}
