#include "runtime/base/memory.h"
#include "runtime/base/text.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

TestSuite(text, .timeout = 60);

Test(text, only_what_could_disturb_a_terminal_is_escaped)
{
    static const char *const cases[][2] = {
        { "plain café 🍤", "plain café 🍤" },
        { "a\tb\n\x1b[2J\x7f", "a\\x09b\\x0a\\x1b[2J\\x7f" },
        { "\xc2\x9b", "\\xc2\\x9b" },                   // a C1 control
        { "\xe2\x80\xae", "\\xe2\\x80\\xae" },          // NOLINT(misc-misleading-bidirectional)
        { "\xc0\xaf", "\\xc0\\xaf" },                   // overlong
        { "\xed\xa0\x80", "\\xed\\xa0\\x80" },          // a surrogate
        { "\xf0\x9f\x8d", "\\xf0\\x9f\\x8d" },          // cut short
        { "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" }, // past the last code point
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer escaped = { 0 };
        text_escape(&escaped, view_of_string(cases[i][0]));
        cr_assert_str_eq(buffer_string(&escaped), cases[i][1]);
        buffer_fini(&escaped);
    }
}

Test(text, any_bytes_become_one_line_of_utf8_that_needs_no_more_escaping)
{
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct blob *raw = blob_mutated(LITERAL("aé€🍤\0z€"), &(struct random){ seed });
        struct buffer once = { 0 };
        struct buffer twice = { 0 };
        text_escape(&once, blob_view(raw));
        text_escape(&twice, buffer_view(&once));
        json_t *valid = json_string(buffer_string(&once));
        cr_assert(valid != NULL && json_string_length(valid) == once.length &&
                      strpbrk(buffer_string(&once), "\n\r\x1b") == NULL &&
                      view_equal(buffer_view(&once), buffer_view(&twice)),
                  "seed %lu", seed);
        json_decref(valid);
        buffer_fini(&once);
        buffer_fini(&twice);
        blob_release(raw);
    }
}

Test(text, json_keeps_utf8_exactly_and_escapes_the_rest)
{
    json_t *exact = text_to_json(LITERAL("a\nb"));
    json_t *escaped = text_to_json(LITERAL("a\xff"));
    cr_assert_str_eq(json_string_value(exact), "a\nb");
    cr_assert_str_eq(json_string_value(escaped), "a\\xff");
    json_decref(exact);
    json_decref(escaped);
}

Test(text, trimming_leaves_inner_space)
{
    cr_assert(view_equal(text_trim(LITERAL(" \ta b\r\n")), LITERAL("a b")));
    cr_assert_eq(text_trim(LITERAL("  ")).length, 0);
}

struct spelling {
    const char *text;
    uint64_t value;
};

#define REFUSED UINT64_MAX

static void assert_parses(bool (*parse)(const char *, uint64_t *, struct error *),
                          const struct spelling *cases)
{
    for (; cases->text != NULL; cases++) {
        uint64_t value = REFUSED;
        struct error error;
        const bool parsed = parse(cases->text, &value, &error);
        cr_assert_eq(value, cases->value, "\"%s\" gave %lu", cases->text, value);
        cr_assert(parsed || (error.status == STATUS_USAGE && strstr(error.message, cases->text)));
    }
}

Test(text, counts)
{
    static const struct spelling cases[] = {
        { "0", 0 },         { " 010 ", 10 },     { "9223372036854775807", INT64_MAX },
        { "", REFUSED },    { "-1", REFUSED },   { "9223372036854775808", REFUSED },
        { "1.0", REFUSED }, { "0x10", REFUSED }, { "1e3", REFUSED },
        { "1k", REFUSED },  { "1 2", REFUSED },  { 0 },
    };
    assert_parses(text_to_count, cases);
}

Test(text, sizes)
{
    static const struct spelling cases[] = {
        { "4096", 4096 },       { "5MiB", 5 * MIB },      { "5m", 5 * MIB },
        { "0.1kb", 100 },       { "1.5 GB", 1500000000 }, { "2TiB", 2048 * GIB },
        { "MiB", REFUSED },     { "1.2.3", REFUSED },     { "5 bananas", REFUSED },
        { "nan", REFUSED },     { "-5M", REFUSED },       { "99999999TiB", REFUSED },
        { "1M 512K", REFUSED }, { ".", REFUSED },         { 0 },
    };
    assert_parses(text_to_size, cases);
}

Test(text, durations)
{
    static const struct spelling cases[] = {
        { "500ms", 500 },
        { "30", 30000 },
        { "0.3s", 300 },
        { "1h30m", 5400000 },
        { "2D", 172800000 },
        { "1 min 5 sec", 65000 },
        { "", REFUSED },
        { "1h30", REFUSED },
        { "1 30s", REFUSED },
        { "4000d", REFUSED },
        { "-1s", REFUSED },
        { "soon", REFUSED },
        { 0 },
    };
    assert_parses(text_to_duration, cases);
}

static void assert_prints(struct short_text (*print)(uint64_t), const struct spelling *cases)
{
    for (; cases->text != NULL; cases++) {
        const struct short_text printed = print(cases->value);
        cr_assert_str_eq(printed.text, cases->text);
    }
}

Test(text, sizes_and_durations_print_in_their_natural_unit)
{
    static const struct spelling sizes[] = {
        { "0 B", 0 }, { "1023 B", 1023 }, { "77.0 MiB", 77 * MIB }, { "16.0 EiB", UINT64_MAX },
        { 0 },
    };
    static const struct spelling durations[] = {
        { "250ms", 250 },   { "30s", 30000 },     { "59.9s", 59999 },
        { "1m00s", 60000 }, { "2h05m", 7500000 }, { 0 },
    };
    assert_prints(text_of_size, sizes);
    assert_prints(text_of_duration, durations);
}

Test(text, passwords_are_hidden_and_nothing_else)
{
    static const char *const cases[][2] = {
        { "ask http://me:pw@a.test/x: refused", "ask http://me:***@a.test/x: refused" },
        { "https://token@a.test socks5://u:p@b", "https://***@a.test socks5://u:***@b" },
        { "http://me@mail.test:p@ss@a.test", "http://***@a.test" },
        { "http://me:p/w#?@a.test", "http://me:***@a.test" },
        { "http://me:1234@a.test:80", "http://me:***@a.test:80" },
        { "http://a.test:80/@scope http://a.test/@x http://[::1]:1/@y", NULL },
        { "http://a.test me@a.test ://", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *shown = text_hide_passwords(cases[i][0]);
        cr_assert_str_eq(shown, cases[i][cases[i][1] != NULL]);
        free(shown);
    }
}
