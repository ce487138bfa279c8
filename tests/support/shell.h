// Real processes for end-to-end tests. Declare the suite with
//     TestSuite(name, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);
// A test then runs in an empty directory, where `blockfetch` is the sanitized build, on the private
// network, with ./repo as its default repository. $SOURCE_DIR is the checkout. $PROGRAM_DIR, if
// set, is the folder of another build to test.
#pragma once

#include "runtime/base/bytes.h"
#include "runtime/base/memory.h"

#include <criterion/criterion.h>
#include <string.h>
#include <sys/types.h>

void sandbox_enter(void);
// Kills what `start` started, fails the test if any process wrote a sanitizer report, and cleans
// up.
void sandbox_leave(void);
// Strings from this file live until sandbox_leave.
PRINTF_LIKE(1) const char *sandbox_printf(const char *format, ...);

struct outcome {
    int status;      // the exit status, or 128 + the signal
    const char *out; // both without their last newline
    const char *err;
};

// Commands are bash, with pipefail; those of run_ok and run_until_ok also with -e. Note that
// `! a | grep b` passes when `a` fails.
PRINTF_LIKE(1) struct outcome run(const char *format, ...);
// Fails the test unless the command exits 0. Returns its output.
PRINTF_LIKE(1) const char *run_ok(const char *format, ...);
// Fails the test unless the command exits with `status` and has `message` in its stderr.
PRINTF_LIKE(3) struct outcome run_failing(int status, const char *message, const char *format, ...);
// Repeats the command until it exits 0, for up to a minute. Returns its output.
PRINTF_LIKE(1) const char *run_until_ok(const char *format, ...);

// One simple command in the background; the pid is the command's own.
PRINTF_LIKE(1) pid_t start(const char *format, ...);
// Sends the signal (0 for none) and waits for the end.
struct outcome finish(pid_t pid, int signal);

// The start of a command that compares two trees, with symlinks as such.
#define SAME_TREES "diff -r --no-dereference "

void write_random_file(const char *path, uint64_t size, uint64_t seed);

// Skips the test if the variable is unset or empty; in CI, fails it.
const char *require_variable(const char *name);

#define assert_contains(text, part)                                                                \
    cr_assert_not_null(strstr(text, part), "\"%s\" is not in: %s", part, text)
