#include "runtime/base/backoff.h"

#include <criterion/criterion.h>

Test(backoff, doubles_up_to_its_bound_and_never_overflows)
{
    cr_assert_eq(backoff_delay(250, 0, 8000), 250);
    cr_assert_eq(backoff_delay(250, 3, 8000), 2000);
    cr_assert_eq(backoff_delay(9000, 0, 8000), 8000);
    for (uint64_t tries = 5; tries < 200; tries++)
        cr_assert_eq(backoff_delay(250, tries, 8000), 8000);
}
