#include "daemon/http/conditions.h"
#include "tests/support/random.h"

#include <criterion/criterion.h>
#include <inttypes.h>

TestSuite(gateway_conditions, .timeout = 30);

#define DATE "Sun, 09 Sep 2001 01:46:40 GMT"
#define EARLIER "Sun, 09 Sep 2001 01:46:39 GMT"

static const struct validators file = { "\"a\"", 1000000000 };

Test(gateway_conditions, preconditions_apply_in_the_order_of_the_rfc)
{
    static const struct {
        struct conditions conditions;
        enum http_status status;
    } cases[] = {
        { { 0 }, HTTP_OK },
        { { .if_none_match = "\"x\", W/\"a\"" }, HTTP_NOT_MODIFIED },
        { { .if_none_match = "*" }, HTTP_NOT_MODIFIED },
        { { .if_none_match = "\"a" }, HTTP_OK },
        { { .if_none_match = "\"x,*\"" }, HTTP_OK },
        { { .if_none_match = "\"x\"", .if_modified_since = DATE }, HTTP_OK },
        { { .if_modified_since = DATE }, HTTP_NOT_MODIFIED },
        { { .if_modified_since = "Sunday, 09-Sep-01 01:46:40 GMT" }, HTTP_NOT_MODIFIED },
        { { .if_modified_since = "Sun Sep  9 01:46:40 2001" }, HTTP_NOT_MODIFIED },
        { { .if_modified_since = "Sun Sep  9 01:46:39 2001" }, HTTP_OK },
        { { .if_modified_since = EARLIER }, HTTP_OK },
        { { .if_modified_since = "yesterday" }, HTTP_OK },
        { { .if_match = "\"a\"", .if_unmodified_since = EARLIER }, HTTP_OK },
        { { .if_match = "W/\"a\"" }, HTTP_PRECONDITION_FAILED },
        { { .if_match = "\"x\"", .if_none_match = "\"a\"" }, HTTP_PRECONDITION_FAILED },
        { { .if_unmodified_since = EARLIER }, HTTP_PRECONDITION_FAILED },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cr_assert_eq(conditions_check(&cases[i].conditions, file), cases[i].status, "case %zu", i);
    cr_assert_str_eq(http_date_of(file.modified).text, DATE);
    cr_assert_str_empty(http_date_of(INT64_MAX).text);
}

Test(gateway_conditions, ranges_are_clipped_refused_or_ignored)
{
    static const struct {
        const char *range, *if_range;
        enum http_status status;
        struct byte_range expected;
    } cases[] = {
        { "bytes=0-0", NULL, HTTP_PARTIAL_CONTENT, { 0, 1 } },
        { "bytes=90-", "\"a\"", HTTP_PARTIAL_CONTENT, { 90, 10 } },
        { "bytes=-10", DATE, HTTP_PARTIAL_CONTENT, { 90, 10 } },
        { "bytes=-1000", NULL, HTTP_PARTIAL_CONTENT, { 0, 100 } },
        { "bytes=5-99999999999999999999999", NULL, HTTP_PARTIAL_CONTENT, { 5, 95 } },
        { "bytes=200-300, 1-2,4-5", NULL, HTTP_PARTIAL_CONTENT, { 1, 2 } },
        { "bytes=1-2", "\"b\"", HTTP_OK, { 0, 100 } },
        { "bytes=1-2", "W/\"a\"", HTTP_OK, { 0, 100 } },
        { "bytes=1-2", EARLIER, HTTP_OK, { 0, 100 } },
        { "bytes=100-", NULL, HTTP_RANGE_NOT_SATISFIABLE, { 0, 100 } },
        { "bytes=-0", NULL, HTTP_RANGE_NOT_SATISFIABLE, { 0, 100 } },
        { "bytes=2-1", NULL, HTTP_BAD_REQUEST, { 0, 100 } },
        { "bytes=-", NULL, HTTP_BAD_REQUEST, { 0, 100 } },
        { "bytes=1-2x", NULL, HTTP_BAD_REQUEST, { 0, 100 } },
        { "lines=1-2", NULL, HTTP_OK, { 0, 100 } },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct conditions conditions = { .range = cases[i].range,
                                               .if_range = cases[i].if_range };
        struct byte_range range;
        cr_assert_eq(conditions_range(&conditions, file, 100, &range), cases[i].status, "case %zu",
                     i);
        cr_assert_eq(range.offset, cases[i].expected.offset, "case %zu", i);
        cr_assert_eq(range.length, cases[i].expected.length, "case %zu", i);
    }
}

Test(gateway_conditions, no_header_gives_a_range_outside_the_content)
{
    static const char *const parts[] = {
        "-", "-", ",", " ", "0", "1", "7", "18446744073709551615"
    };
    struct random random = { 1 };
    unsigned partial = 0;
    for (unsigned round = 0; round < 20000; round++) {
        struct buffer header = { 0 };
        buffer_printf(&header, "bytes=");
        for (uint64_t left = random_below(&random, 7); left > 0; left--)
            buffer_printf(&header, "%s", parts[random_below(&random, COUNT_OF(parts))]);
        const struct conditions conditions = { .range = buffer_string(&header) };
        const uint64_t size = random_chance(&random, 10) ? INT64_MAX : random_below(&random, 20);
        struct byte_range range;
        const bool is_partial =
            conditions_range(&conditions, file, size, &range) == HTTP_PARTIAL_CONTENT;
        cr_assert(range.offset <= size && range.length <= size - range.offset &&
                      (is_partial ? range.length > 0 : range.length == size),
                  "%s of %" PRIu64, conditions.range, size);
        partial += is_partial;
        buffer_fini(&header);
    }
    cr_assert_gt(partial, 1000);
}
