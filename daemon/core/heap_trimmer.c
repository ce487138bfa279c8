#include "daemon/core/heap_trimmer.h"

#include <malloc.h>
#include <time.h>

// Quiet is judged by CPU time, because a public daemon is never without some peer's message.
enum {
    CHECK_EVERY_MS = 2000,
    QUIET_CPU_US = CHECK_EVERY_MS * 1000 / 100,
    WORTH_TRIMMING_CPU_US = 10000,
    BUSY_TRIM_CPU_US = 5000000, // faulting the pages in again then costs under 1% of the work
};

static uint64_t cpu_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

static void check(struct timer *timer)
{
    struct heap_trimmer *trimmer = CONTAINER_OF(timer, struct heap_trimmer, timer);
    const uint64_t used_us = cpu_us();
    const bool is_quiet = used_us - trimmer->checked_cpu_us < QUIET_CPU_US;
    if (used_us - trimmer->trimmed_cpu_us >=
        (is_quiet ? WORTH_TRIMMING_CPU_US : BUSY_TRIM_CPU_US)) {
        malloc_trim(0);
        trimmer->trimmed_cpu_us = cpu_us();
    }
    trimmer->checked_cpu_us = used_us;
    timer_start(timer, CHECK_EVERY_MS);
}

void heap_trimmer_start(struct heap_trimmer *trimmer, struct runtime *runtime)
{
    *trimmer = (struct heap_trimmer){ .checked_cpu_us = cpu_us() };
    timer_init(&trimmer->timer, runtime, check);
    timer_start(&trimmer->timer, CHECK_EVERY_MS);
}

void heap_trimmer_stop(struct heap_trimmer *trimmer)
{
    timer_stop(&trimmer->timer);
}
