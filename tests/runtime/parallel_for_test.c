#include "runtime/base/parallel_for.h"

#include "runtime/base/memory.h"
#include "tests/support/random.h"

#include <criterion/criterion.h>

TestSuite(parallel_for, .timeout = 60);

static void count_visit(void *visits, size_t item)
{
    ((unsigned *)visits)[item]++;
}

Test(parallel_for, every_item_is_done_once_by_the_time_it_finishes)
{
    struct parallel_for threads = { 0 };
    struct random random = { 1 };
    for (unsigned round = 0; round < 2000; round++) {
        unsigned visits[40] = { 0 };
        const size_t count = random_below(&random, COUNT_OF(visits));
        parallel_for_start(&threads, count_visit, visits, count,
                           random_chance(&random, 80) ? MIB : 1);
        parallel_for_finish(&threads);
        for (size_t i = 0; i < COUNT_OF(visits); i++)
            cr_assert_eq(visits[i], i < count, "round %u, item %zu", round, i);
    }
    parallel_for_fini(&threads);
}
