// kill -9 at seeded moments. $CRASH_SEED chooses them.
#include "runtime/base/memory.h"
#include "tests/support/nodes.h"
#include "tests/support/random.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>
#include <uv.h>

TestSuite(crash, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 600);

enum { ROUNDS = 50, FILES = 6, NAMES = 2, NO_FILE = FILES };
enum owner { DAEMON, LASTING_HELPER, OWN_HELPER };
enum action { PUT, NOCOPY, GET, PIN, EVICT, GC, UNPIN, ACTION_COUNT };

struct trial {
    enum owner owner;
    struct random random;
    const char *label;
    struct test_node peer, node;
    const char *cids[FILES];
    size_t pinned[NAMES]; // the file that each name holds
    uint64_t takes_us[ACTION_COUNT];
    unsigned cut_short_count;
};

// Blocks in the index, small ones in segments, and large ones.
static const char *chunker_of(size_t file)
{
    return (const char *[]){ "size-1000", "size-20000", "size-262144" }[file % 3];
}

static const char *command_for(const struct trial *trial, enum action action, size_t name,
                               size_t file)
{
    const char *peer = trial->peer.address;
    switch (action) {
    case PUT:
        return sandbox_printf("put file%zu --chunker %s --name name%zu --replace", file,
                              chunker_of(file), name);
    case NOCOPY:
        return sandbox_printf("%s --nocopy", command_for(trial, PUT, name, file));
    case GET:
        return sandbox_printf("get %s -o out --update --peer %s%s", trial->cids[file], peer,
                              name == 0 ? "" : " --copy");
    case PIN:
        return sandbox_printf("pin add %s --name name%zu --replace --peer %s", trial->cids[file],
                              name, peer);
    case EVICT:
        return sandbox_printf("put file%zu --chunker size-%zu --no-pin", file, 3000 + name * 50000);
    case GC:
        return "gc";
    default:
        return sandbox_printf("pin rm name%zu", name);
    }
}

static void set_up(struct trial *trial)
{
    trial->peer = blockfetch_start("peer", "");
    for (size_t i = 0; i < FILES; i++) {
        write_random_file(sandbox_printf("file%zu", i), i % 3 == 0 ? 600 * KIB : 2 * MIB + i, i);
        trial->cids[i] = run_ok("%s put file%zu --chunker %s", trial->peer.cli, i, chunker_of(i));
    }
    setenv("BLOCKFETCH_CACHE_SIZE", "3MiB", 1);
    trial->node.cli = "blockfetch";
    if (trial->owner == DAEMON)
        trial->node = blockfetch_start("repo", "");
    if (trial->owner == LASTING_HELPER) { // a command that never ends keeps each helper alive
        run_ok("mkfifo input");
        const pid_t keeper = start("blockfetch put - <>input");
        run_until_ok("ls -l /proc/%d/fd | grep socket:", keeper);
    }
    for (enum action action = 0; action < ACTION_COUNT; action++) {
        const uint64_t started_ns = uv_hrtime();
        run_ok("blockfetch %s", command_for(trial, action, 0, action % FILES));
        trial->takes_us[action] = (uv_hrtime() - started_ns) / 1000;
    }
    for (size_t name = 0; name < NAMES; name++)
        trial->pinned[name] = NO_FILE;
}

// A process that is syncing dies late, and would take the next command with it.
static void kill_node(pid_t pid)
{
    struct pollfd end = { .fd = pidfd_open(pid, 0), .events = POLLIN };
    cr_assert_geq(end.fd, 0, "the node has ended by itself");
    kill(pid, SIGKILL);
    cr_assert_eq(poll(&end, 1, 60000), 1);
    close(end.fd);
}

// Returns whether the command said that it was done.
static bool interrupt(struct trial *trial, enum action action, const char *command)
{
    const uint64_t victims = trial->owner == OWN_HELPER ? 0 : random_below(&trial->random, 3);
    const bool kills_node = victims > 0;
    const bool kills_command = victims < 2;
    const pid_t node = trial->owner == LASTING_HELPER && kills_node
                           ? (pid_t)status_figure(&trial->node, "pid")
                           : trial->node.pid;
    const pid_t pid = start("blockfetch %s", command);
    usleep((useconds_t)(trial->takes_us[action] * (10 + random_below(&trial->random, 100)) / 100));
    if (kills_node)
        kill_node(node);
    const struct outcome outcome = finish(pid, kills_command ? SIGKILL : 0);
    cr_assert(outcome.status == 0 || outcome.status == 128 + SIGKILL ||
                  strstr(outcome.err, "stopped before") != NULL ||
                  (action == UNPIN && strstr(outcome.err, "no pin has") != NULL),
              "%s: exited %d: %s", trial->label, outcome.status, outcome.err);
    if (kills_node && trial->owner == DAEMON) {
        finish(node, 0);
        trial->node = blockfetch_start("repo", "");
    }
    // The machine's load changes, so the moments follow how long the command has been taking.
    const bool is_reported = outcome.status == 0 || outcome.out[0] != '\0';
    trial->takes_us[action] = trial->takes_us[action] * (is_reported ? 75 : 110) / 100;
    return is_reported;
}

static size_t file_named(const struct trial *trial, const char *listing, size_t name)
{
    for (size_t file = 0; file < FILES; file++) {
        if (strstr(listing, sandbox_printf("\"%s\",\"name\":\"name%zu\"", trial->cids[file], name)))
            return file;
    }
    return NO_FILE;
}

static void play_round(struct trial *trial, const char *label)
{
    const enum action action = (enum action)random_below(&trial->random, ACTION_COUNT);
    const size_t name = random_below(&trial->random, NAMES);
    const size_t file = random_below(&trial->random, FILES);
    const char *command = command_for(trial, action, name, file);
    trial->label = sandbox_printf("%s, %s", label, command);
    if (action == GC)
        run_ok("blockfetch %s", command_for(trial, EVICT, name, file));
    const bool is_reported = interrupt(trial, action, command);
    trial->cut_short_count += !is_reported;

    const struct outcome check = run("blockfetch fsck && blockfetch pin ls --json");
    cr_assert_eq(check.status, 0, "%s: %s %s", trial->label, check.out, check.err);
    for (size_t i = 0; i < NAMES; i++) {
        const size_t found = file_named(trial, check.out, i);
        size_t meant = trial->pinned[i];
        if (i == name && (action == PUT || action == NOCOPY || action == PIN || action == UNPIN))
            meant = action == UNPIN ? NO_FILE : file;
        cr_assert(found == meant || (!is_reported && found == trial->pinned[i]),
                  "%s: name%zu holds file %zu, not %zu", trial->label, i, found, meant);
        trial->pinned[i] = found;
        if (found != NO_FILE)
            run_ok("blockfetch cat %s --offline | cmp - file%zu # %s", trial->cids[found], found,
                   trial->label);
    }
    if (action == GET && is_reported)
        run_ok("cmp out file%zu", file);
    // What is cached may be gone, or refer to an output that has been replaced since.
    const struct outcome cached = run("blockfetch cat %s --offline > cached", trial->cids[file]);
    cr_assert(cached.status == 0 || cached.status == 3, "%s: %s", trial->label, cached.err);
    run_ok("cmp -n $(stat -c %%s cached) cached file%zu # %s", file, trial->label);
}

static void play(enum owner owner, uint64_t variant)
{
    const uint64_t seed = strtoull(getenv("CRASH_SEED") ? getenv("CRASH_SEED") : "0", NULL, 10);
    struct trial trial = { .owner = owner, .random = { seed * 16 + variant } };
    set_up(&trial);
    for (unsigned round = 0; round < ROUNDS; round++)
        play_round(&trial, sandbox_printf("seed %" PRIu64 ", round %u", seed, round));
    cr_assert_gt(trial.cut_short_count, 0);

    // Nothing that a killed process held or wrote stays on the disk.
    run("blockfetch pin rm name0 name1");
    run_until_ok("blockfetch gc && blockfetch status --json | grep '\"blocks\":0,' && "
                 "test $(du -sk repo/store/segments | cut -f1) -le 16");
}

Test(crash, of_a_daemon_or_its_command)
{
    play(DAEMON, 0);
}

Test(crash, of_a_helper_or_its_command)
{
    play(LASTING_HELPER, 1);
}

Test(crash, of_a_helper_or_its_command_at_other_moments)
{
    play(LASTING_HELPER, 2);
}

Test(crash, of_a_command_that_starts_its_own_helper)
{
    play(OWN_HELPER, 3);
}
