#include "runtime/base/parallel_for.h"

#include "runtime/base/memory.h"
#include "tests/support/random.h"
#include "tests/support/skip.h"

#include <sched.h>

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

static void meet(void *barrier, size_t item)
{
    (void)item;
    pthread_barrier_wait(barrier);
}

Test(parallel_for, two_items_run_at_the_same_time)
{
    cpu_set_t cores;
    cr_assert_eq(sched_getaffinity(0, sizeof cores, &cores), 0);
    if (CPU_COUNT(&cores) < 2)
        skip_test("there is one core");
    struct parallel_for threads = { 0 };
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    parallel_for_start(&threads, meet, &barrier, 2, MIB);
    cr_assert_gt(threads.thread_count, 0);
    parallel_for_finish(&threads); // would never return if one thread had to do both
    parallel_for_fini(&threads);
    pthread_barrier_destroy(&barrier);
}
