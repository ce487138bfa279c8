// The one way to skip a test for something that the machine lacks. Under CI that is a failure, so
// that tests cannot vanish unseen. Only absent outside test data (fixtures.h) skips there too.
#pragma once

#include <criterion/criterion.h>
#include <stdlib.h>

// Takes a literal format and its arguments.
#define skip_test(...)                                                                             \
    do {                                                                                           \
        cr_assert_null(getenv("CI"), "in CI a skip is a failure: " __VA_ARGS__);                   \
        cr_skip_test("SKIPPED: " __VA_ARGS__);                                                     \
    } while (0)
