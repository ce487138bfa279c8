#include "runtime/base/json.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(json, .timeout = 30);

static bool parses(const char *start, const char *repeated, size_t count, const char *end,
                   struct error *error)
{
    struct buffer text = { 0 };
    buffer_append(&text, view_of_string(start));
    for (size_t i = 0; i < count; i++)
        buffer_append(&text, view_of_string(repeated));
    buffer_append(&text, view_of_string(end));
    json_t *json = json_parse_bounded(buffer_view(&text), 0, error);
    const bool parsed = json != NULL;
    json_decref(json);
    buffer_fini(&text);
    return parsed;
}

Test(json, the_number_of_parts_is_bounded)
{
    struct error error;
    cr_assert(parses("[0", ",0", JSON_MAX_PARTS - 1, "]", &error));
    cr_assert_not(parses("[0", ",0", JSON_MAX_PARTS, "]", &error));
    cr_assert_eq(error.status, STATUS_INVALID);
    cr_assert_not_null(strstr(error.message, "limit of 131072"));
    cr_assert_not(parses("[\"\\\\\"", ",{}", JSON_MAX_PARTS / 2, "]", &error));
}

Test(json, what_is_inside_a_string_does_not_count)
{
    struct error error;
    cr_assert(parses("[\"\\\"", ",[{", JSON_MAX_PARTS, "\"]", &error));
}
