#include "runtime/base/memory.h"
#include "tests/support/shell.h"

#include <stdlib.h>
#include <unistd.h>

TestSuite(sanitizers, .timeout = 60);

#ifdef __SANITIZE_ADDRESS__
static void *volatile lost;

// Runs twice: as a test, and started by that test, in order to leak.
Test(sanitizers, a_leak_fails_the_run)
{
    if (getenv("LEAK_ON_PURPOSE") != NULL) {
        for (int i = 0; i < 100; i++)
            lost = memory_allocate(100);
        return;
    }
    sandbox_enter();
    run_failing(
        1, "detected memory leaks",
        "ASAN_OPTIONS= UBSAN_OPTIONS= LEAK_ON_PURPOSE=1 run-tests --filter '*/a_leak_fails*'");
    sandbox_leave();
}

// Runs twice too.
Test(sanitizers, passing_the_cap_on_memory_fails_the_run)
{
    if (getenv("GROW_ON_PURPOSE") != NULL) {
        lost = memset(memory_allocate(512 * MIB), 1, 512 * MIB);
        pause();
    }
    sandbox_enter();
    run_failing(1, "hard rss limit exhausted",
                "ASAN_OPTIONS= GROW_ON_PURPOSE=1 run-tests --filter '*/passing_the_cap_on_mem*'");
    sandbox_leave();
}
#endif
