// A `share` in the background.
#pragma once

#include "tests/support/shell.h"

struct running_share {
    pid_t pid;
    const char *ticket, *log;
};

// `cli` is the command up to the word "share". Returns once the ticket is printed.
static inline struct running_share share_start(const char *cli, const char *arguments)
{
    const char *file = run_ok("mktemp -p \"$PWD\" share-XXXXXX");
    struct running_share share = { .log = sandbox_printf("%s.log", file) };
    share.pid = start("%s share %s >%s 2>%s", cli, arguments, file, share.log);
    share.ticket = run_until_ok("cat %s >&2; grep -m1 . %s", share.log, file);
    return share;
}

static inline void share_await(const struct running_share *share, const char *words)
{
    run_until_ok("cat %s >&2; grep -qF -- '%s' %s", share->log, words, share->log);
}

// Sends the signal (0 for none), and checks how it ends.
static inline void share_finish(const struct running_share *share, int signal, int status,
                                const char *words)
{
    const int actual = finish(share->pid, signal).status;
    const char *log = run_ok("cat %s", share->log);
    cr_assert_eq(actual, status, "%d: %s", actual, log);
    assert_contains(log, words);
}
