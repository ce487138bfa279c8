#include "blockstore/ipld/multibase.h"
#include "runtime/base/memory.h"
#include "tests/support/samples.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(multibase, .timeout = 60);

static bool decodes_to(const char *text, struct view expected)
{
    struct buffer bytes = { 0 };
    const bool same =
        multibase_decode(view_of_string(text), &bytes) && view_equal(buffer_view(&bytes), expected);
    buffer_fini(&bytes);
    return same;
}

Test(multibase, every_accepted_spelling_decodes)
{
    static const char *const spellings[] = {
        "baaapx7zamjwg6y3l", "BAAAPX7ZAMJWG6Y3L",     "k003tyhkqh6h1t9n",      "K003TYHKQH6H1T9N",
        "z11j9gb9tUoUbk",    "f0000fbff20626c6f636b", "F0000FBFF20626C6F636B", "mAAD7/yBibG9jaw",
        "MAAD7/yBibG9jaw==", "uAAD7_yBibG9jaw",       "UAAD7_yBibG9jaw==",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        cr_assert(decodes_to(spellings[i], LITERAL("\0\0\xfb\xff block")), "%s", spellings[i]);
}

Test(multibase, bad_text_is_refused)
{
    static const char *const texts[] = {
        "",   "xabc", "b1", "bab", "ba",  "bme======", "z0",
        "zl", "k-",   "f0", "fgg", "m_w", "u/w",       "mQ",
    };
    struct buffer bytes = { 0 };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        cr_assert_not(multibase_decode(view_of_string(texts[i]), &bytes), "%s", texts[i]);
    cr_assert_not(base_decode(BASE_58, LITERAL("2\0"), &bytes));
    char digits[MULTIBASE_MAX_TEXT + 1];
    memset(digits, 'z', sizeof digits);
    cr_assert(base_decode(BASE_58, view_of(digits, MULTIBASE_MAX_TEXT), &bytes));
    cr_assert_not(base_decode(BASE_58, view_of(digits, sizeof digits), &bytes));
    buffer_fini(&bytes);
}

Test(multibase, any_bytes_round_trip_with_their_leading_zeroes)
{
    static const enum base bases[] = { BASE_32, BASE_36, BASE_58 };
    for (uint64_t seed = 0; seed < 600; seed++) {
        struct random random = { seed };
        uint8_t bytes[160];
        random_fill(&random, bytes, sizeof bytes);
        memset(bytes, 0, random_below(&random, 4));
        const struct view original = view_of(bytes, seed / 3 % sizeof bytes);
        struct buffer text = { 0 };
        buffer_append_byte(&text, bases[seed % 3]);
        base_encode(bases[seed % 3], original, &text);
        cr_assert(decodes_to(buffer_string(&text), original), "seed %lu", seed);
        buffer_fini(&text);
    }
}
