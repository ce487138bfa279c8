#include "daemon/gateway/media_type.h"

#include "tests/support/samples.h"
#include "tests/support/shell.h"

#define PLAIN "text/plain; charset=utf-8"

static struct media_types *types;

static void set_up(void)
{
    struct error error;
    types = media_types_open(&error);
    cr_assert_not_null(types, "%s", error.message);
}

static void tear_down(void)
{
    media_types_close(types);
}

TestSuite(gateway_media_type, .init = set_up, .fini = tear_down, .timeout = 30);

Test(gateway_media_type, an_extension_has_the_system_s_type)
{
    cr_assert_str_eq(media_type_of_name(types, "a.b.AVI"), "video/x-msvideo");
    cr_assert_str_eq(media_type_of_name(types, "a.html"), "text/html");
    cr_assert_str_eq(media_type_of_name(types, "a.css"), "text/css; charset=utf-8");
    static const char *const unknown[] = { "html", "a.", "a.no-such",
                                           "a.html-and-a-good-deal-more-than-any-extension" };
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        cr_assert_null(media_type_of_name(types, unknown[i]));
}

Test(gateway_media_type, a_file_s_start_tells_its_type_each_time)
{
    const struct {
        struct view sample;
        const char *type;
    } cases[] = {
        { LITERAL("<!-- made -->\n<!DOCTYPE html><p><svg>"), "text/html" },
        { LITERAL("<!-- made --> <svg>"), "image/svg+xml" },
        { LITERAL("\xef\xbb\xbf <P>caf\xe9"), "text/html" },
        { LITERAL("<?xml version=\"1.0\"?><a/>"), "text/xml; charset=utf-8" },
        { LITERAL("[1,2,3]\n"), "application/json" },
        { LITERAL("[1] A footnote"), PLAIN },
        { LITERAL("Note: write <html> first"), PLAIN },
        { LITERAL("#!/bin/sh\n"), PLAIN },
        { LITERAL("caf\xe9 cr\xe8me\n"), "text/plain; charset=iso-8859-1" },
        { LITERAL("\xff\xfeh\0i\0\n\0"), "text/plain; charset=utf-16le" },
        { LITERAL("#EXTM3U\n"), "application/vnd.apple.mpegurl" },
        { LITERAL("%PDF-1.4\n"), "application/pdf" },
        { LITERAL("From: <a>\r\nMIME-Version: 1.0\r\n"), "message/rfc822" },
        { LITERAL("\0\0\0\030ftypheic\0\0\0\0mif1heic"), "image/heic" },
        { LITERAL("\xff\xfb\x90\x64\0\0\0\0"), "audio/mpeg" },
        { LITERAL("RIFF\x24\0\0\0AVI LIST\0\0\0\0"), "video/x-msvideo" },
        { LITERAL("\0"), "application/octet-stream" },
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const char *type = media_type_of_sample(types, cases[i / 2].sample, 0);
        cr_expect_str_eq(type, cases[i / 2].type);
    }
}

Test(gateway_media_type, text_and_json_may_be_cut_anywhere)
{
    for (int shift = 0; shift < 40; shift++) {
        struct buffer text = { 0 };
        buffer_printf(&text, "[%*s", shift, "");
        while (text.length < 2 * (size_t)MEDIA_TYPE_SAMPLE_BYTES)
            buffer_printf(&text, "{\"€\\ud83d\\ude00\":false},-1.5e+3,");
        const char *type =
            media_type_of_sample(types, view_of(text.data, MEDIA_TYPE_SAMPLE_BYTES), 0);
        cr_assert_str_eq(type, "application/json", "shift %d", shift);
        text.data[0] = 'x';
        type = media_type_of_sample(types, view_of(text.data, MEDIA_TYPE_SAMPLE_BYTES), 0);
        cr_assert_str_eq(type, PLAIN);
        buffer_fini(&text);
    }
}
