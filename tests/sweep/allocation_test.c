// Each command is run again and again, with a later allocation failing each time. It must succeed
// with the right result or fail with a message, and leave a sound store. $SWEEP_STRIDE=1 omits
// none.
#include "tests/support/nodes.h"

#include <stdlib.h>
#include <unistd.h>

TestSuite(allocation, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 900);

// The sanitizers have an allocator of their own, so this is the release build.
static const char *make_tree(void)
{
    setenv("PATH", sandbox_printf("%s/build:%s", getenv("SOURCE_DIR"), getenv("PATH")), 1);
    run_ok("mkdir -p tree/inner && echo small >tree/inner/small && ln -s large tree/link");
    write_random_file("tree/large", 600 * KIB, 1);
    return run_ok("blockfetch put tree --hash-only");
}

// nanomsg takes no allocator from us, and dies without memory. So does libuv without a thread.
static bool is_beyond_us(const char *stack)
{
    return strstr(stack, "libnanomsg") != NULL || strstr(stack, "pthread_create") != NULL;
}

static void sweep(const char *command, const char *check, unsigned long usual_stride)
{
    const char *chosen = getenv("SWEEP_STRIDE");
    const unsigned long stride = chosen != NULL ? strtoul(chosen, NULL, 10) : usual_stride;
    size_t failures = 0;
    for (unsigned long number = 1;; number += stride) {
        const struct outcome outcome =
            run("rm -rf repo copy .copy.* allocation-failed crashed; timeout 20 env "
                "LD_PRELOAD=$SOURCE_DIR/build/test/fail_allocation.so FAIL_ALLOCATION=%lu "
                "blockfetch %s >printed",
                number, command);
        if (access("allocation-failed", F_OK) != 0) {
            cr_assert_eq(outcome.status, 0, "%s", outcome.err);
            break;
        }
        const char *stack = run_ok("cat allocation-failed");
        const bool is_clean = access("crashed", F_OK) != 0 && outcome.status <= STATUS_STORAGE &&
                              (outcome.status == 0 || strstr(outcome.err, "blockfetch: ") != NULL);
        cr_expect(is_clean || (is_beyond_us(stack) && outcome.status != 124),
                  "allocation %lu: exit %d: %s\n%s", number, outcome.status, outcome.err, stack);
        const struct outcome after =
            run("%s && blockfetch fsck", outcome.status == 0 ? check : "true");
        cr_expect_eq(after.status, 0, "allocation %lu: %s %s\n%s", number, after.out, after.err,
                     stack);
        failures += outcome.status != 0;
    }
    cr_assert_gt(failures, 10);
}

static const char *is_pinned(const char *root)
{
    return sandbox_printf("grep -q %s printed && blockfetch pin ls %s && "
                          "blockfetch get %s --offline -o copy && " SAME_TREES "tree copy",
                          root, root, root);
}

Test(allocation, failing_during_put)
{
    sweep("put tree", is_pinned(make_tree()), 5);
}

static const char *start_seeder(void)
{
    const struct test_node seeder = blockfetch_start("seeder", "");
    run_ok("%s put tree", seeder.cli);
    return seeder.address;
}

Test(allocation, failing_during_get)
{
    const char *root = make_tree();
    sweep(sandbox_printf("get %s -o copy --peer %s", root, start_seeder()), SAME_TREES "tree copy",
          13);
}

Test(allocation, failing_during_pin_add)
{
    const char *root = make_tree();
    sweep(sandbox_printf("pin add %s --security noise --peer %s", root, start_seeder()),
          is_pinned(root), 7);
}
