#include "runtime/base/file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/shell.h"

#include <glob.h>
#include <stdlib.h>

TestSuite(fuzz, .timeout = 60);

enum { MUTATIONS_PER_SEED = 100 };

struct replay {
    struct seeds seeds;
    const struct fuzz_target *target;
    struct random random;
    size_t seed_count;
};

static bool run_and_release(const struct fuzz_target *target, struct blob *input)
{
    const bool valid = target->run(blob_view(input));
    blob_release(input);
    return valid;
}

static void replay_seed(struct seeds *seeds, struct view seed)
{
    struct replay *replay = CONTAINER_OF(seeds, struct replay, seeds);
    cr_expect(run_and_release(replay->target, blob_copy(seed)), "%s refuses its seed %zu",
              replay->target->name, replay->seed_count);
    replay->seed_count++;
    for (size_t i = 0; i < MUTATIONS_PER_SEED; i++)
        run_and_release(replay->target, blob_mutated(seed, &replay->random));
}

Test(fuzz, every_target_accepts_its_seeds_and_survives_their_mutations)
{
    for (const struct fuzz_target *const *target = fuzz_targets; *target != NULL; target++) {
        struct replay replay = { .seeds.add = replay_seed, .target = *target, .random = { 1 } };
        (*target)->seed(&replay.seeds);
        cr_expect_gt(replay.seed_count, 0, "%s has no seeds", (*target)->name);
    }
}

Test(fuzz, past_findings_stay_fixed, .init = sandbox_enter, .fini = sandbox_leave)
{
    glob_t found;
    char *pattern = memory_printf("%s/tests/fuzz/findings/*/*", getenv("SOURCE_DIR"));
    cr_assert_eq(glob(pattern, 0, NULL, &found), 0, "nothing matches %s", pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct buffer input = { 0 };
        cr_assert(file_load(found.gl_pathv[i], MIB, &input));
        for (const struct fuzz_target *const *target = fuzz_targets; *target != NULL; target++)
            run_and_release(*target, blob_copy(buffer_view(&input)));
        buffer_fini(&input);
    }
    globfree(&found);
    free(pattern);
}
