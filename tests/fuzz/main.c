// libFuzzer's entry points. FUZZ_TARGET names the target, and its seeds are written to the
// directory FUZZ_SEEDS if that is set. Without a target it lists them. libFuzzer's own limits are
// in wall time, which a busy machine would use up, so FUZZ_CPU_SECONDS ends a run.
#include "runtime/base/file.h"
#include "tests/fuzz/fuzz.h"

#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

enum { MAX_INPUT_CPU_SECONDS = 10 };

static const struct fuzz_target *chosen;
static clock_t cpu_limit; // 0 for none

static void write_seed(struct seeds *seeds, struct view input)
{
    (void)seeds;
    static unsigned count;
    char *path = memory_printf("%s/seed-%u", getenv("FUZZ_SEEDS"), count++);
    REQUIRE(file_replace(path, input));
    free(path);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *name = getenv("FUZZ_TARGET");
    for (const struct fuzz_target *const *target = fuzz_targets; *target != NULL; target++) {
        if (name == NULL)
            puts((*target)->name);
        else if (strcmp(name, (*target)->name) == 0)
            chosen = *target;
    }
    if (chosen == NULL && name != NULL)
        fprintf(stderr, "there is no fuzz target named %s\n", name);
    if (chosen == NULL)
        exit(name == NULL ? EXIT_SUCCESS : STATUS_USAGE);
    const char *seconds = getenv("FUZZ_CPU_SECONDS");
    cpu_limit = seconds != NULL ? strtol(seconds, NULL, 10) * CLOCKS_PER_SEC : 0;
    if (getenv("FUZZ_SEEDS") != NULL)
        chosen->seed(&(struct seeds){ .add = write_seed });
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    const clock_t start = clock();
    chosen->run(view_of(data, length));
    REQUIRE(clock() - start < MAX_INPUT_CPU_SECONDS * CLOCKS_PER_SEC);
    if (cpu_limit > 0 && start >= cpu_limit) {
        __lsan_do_leak_check();
        raise(SIGUSR1); // libFuzzer then prints its figures and exits, without that check
    }
    return 0;
}
