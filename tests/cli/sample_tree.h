// The tree that the tests of `get` start from.
#pragma once

#include "tests/support/shell.h"

// Enters the sandbox, and makes ./tree in it.
static inline void sample_tree_enter(void)
{
    sandbox_enter();
    run_ok("mkdir -p tree/sub/deep tree/empty; cd tree; touch nothing; ln -s sub/b.txt link");
    run_ok("cd tree; echo one > a.txt; echo two > sub/b.txt; echo three > sub/deep/c.bin");
    write_random_file("tree/sub/big.bin", 3000000, 1);
}

static inline const char *put(const char *arguments)
{
    return run_ok("blockfetch put %s", arguments);
}

static inline const char *files_in(const char *directory)
{
    return run_ok("cd %s; find . -mindepth 1 -printf '%%P\\n' | LC_ALL=C sort | xargs", directory);
}
