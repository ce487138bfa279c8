// One daemon with a small cache under every kind of work at once (work.sh), among peers that
// misbehave (faulty_peers.c). It lasts $SOAK_MINUTES, or else a few seconds.
#include "exchange/p2p/host/bounds.h"
#include "runtime/base/file.h"
#include "runtime/base/text.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/soak/faulty_peers.h"
#include "tests/support/nodes.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

// The test sets its own, shorter alarm.
TestSuite(soak, .init = hosts_enter, .fini = hosts_leave, .timeout = 7 * 24 * 3600);

enum { CACHE_BYTES = 16 * MIB, ACT_EVERY_MS = 250, PERIODS = 10, MAX_MEMORY_BYTES = 160 * MIB };

static const char *const roles[] = { "get",      "gateway",    "pin",        "put",
                                     "api",      "mounted",    "references", "swarm",
                                     "follower", "transports", "flapping" };

// The least is what a leak would raise; the most is what the bounds must hold.
struct extremes {
    uint64_t least, most;
};

struct period {
    struct extremes memory, descriptors;
};

static void span_add(struct extremes *span, uint64_t value)
{
    span->least = span->most == 0 ? value : MIN(span->least, value);
    span->most = MAX(span->most, value);
}

// Without the index's mapped pages, which the kernel can drop.
static uint64_t memory_of(pid_t pid)
{
    char path[32];
    struct buffer status = { 0 };
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    cr_assert(file_load(path, MIB, &status));
    const char *line = strstr(buffer_string(&status), "RssAnon:");
    const uint64_t bytes = line != NULL ? strtoull(line + strlen("RssAnon:"), NULL, 10) * KIB : 0;
    buffer_fini(&status);
    if (bytes == 0)
        cr_assert_fail("the daemon died: %s", finish(pid, 0).err);
    return bytes;
}

static uint64_t descriptors_of(pid_t pid)
{
    char pattern[32];
    glob_t found;
    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", pid);
    cr_assert_eq(glob(pattern, GLOB_NOSORT, NULL, &found), 0);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

// Three times what the cache holds.
static void give_content_to_kubos(void)
{
    run_ok("mkdir files tree tree/inner");
    for (uint64_t i = 0; i < 12; i++)
        write_random_file(sandbox_printf("files/%ju", i), 100 + i * i * 100000, i);
    for (uint64_t i = 0; i < 100; i++)
        write_random_file(sandbox_printf("tree/%s%ju", i % 2 ? "inner/" : "", i), i * i * 4, i);
    const struct test_node kubo = kubo_init("KUBO", "kubo0");
    run_ok("%s add files/* | awk '{ print $2, \"files/\" $3 }' >items", kubo.cli);
    setenv("TREE", run_ok("%s add -rQ tree", kubo.cli), 1);
    const struct test_node other = kubo_init("KUBO", "kubo1");
    run_ok("%s add -r files tree", other.cli);
    // Or they announce each new block too, and the daemon's DHT records take hours to level off.
    run_ok("%s config Provide.Strategy pinned && %s config Provide.Strategy pinned", kubo.cli,
           other.cli);
}

static pid_t start_work(const char *role)
{
    return start("$SOURCE_DIR/tests/soak/work.sh %s", role);
}

static void finish_work(pid_t pid, const char *role)
{
    const struct outcome outcome = finish(pid, 0);
    cr_expect_eq(outcome.status, 0, "%s", outcome.err);
    if (getenv("SOAK_MINUTES") != NULL)
        fprintf(stderr, "%s rounds of %s\n", outcome.out, role);
}

static struct period endure(struct faulty_peers *faulty_peers, pid_t daemon, uint64_t duration_ms)
{
    struct period period = { 0 };
    const uint64_t end_ms = runtime_now_ms(test_runtime) + duration_ms;
    while (runtime_now_ms(test_runtime) < end_ms && access("stop", F_OK) != 0) {
        span_add(&period.memory, memory_of(daemon));
        span_add(&period.descriptors, descriptors_of(daemon));
        faulty_peers_act(faulty_peers);
        const uint64_t next_ms = runtime_now_ms(test_runtime) + ACT_EVERY_MS;
        AWAIT(runtime_now_ms(test_runtime) >= next_ms);
    }
    if (getenv("SOAK_MINUTES") != NULL)
        fprintf(stderr, "memory %s to %s, descriptors %ju to %ju\n",
                text_of_size(period.memory.least).text, text_of_size(period.memory.most).text,
                period.descriptors.least, period.descriptors.most);
    return period;
}

// The heap steps up when several peaks first fall together, so the baseline is the whole first
// half.
static void assert_flat(const struct period periods[static PERIODS])
{
    struct period early = { 0 };
    for (size_t i = 0; i < PERIODS / 2; i++) {
        span_add(&early.memory, periods[i].memory.most);
        span_add(&early.descriptors, periods[i].descriptors.most);
    }
    const struct period *late = &periods[PERIODS - 1];
    cr_expect_leq(late->memory.least, early.memory.most * 11 / 10, "memory grows");
    cr_expect_leq(late->descriptors.least, early.descriptors.most, "descriptors pile up");
    for (size_t i = 0; i < PERIODS; i++)
        cr_expect_leq(periods[i].memory.most, MAX_MEMORY_BYTES);
}

Test(soak, mixed_work_among_faulty_peers_stays_right_and_leaves_nothing_behind)
{
    const char *minutes = getenv("SOAK_MINUTES");
    const uint64_t duration_ms = minutes != NULL ? strtoull(minutes, NULL, 10) * 60000 : 5000;
    alarm((unsigned)(duration_ms / 1000 + 240));
    give_content_to_kubos();
    const struct test_node daemon = blockfetch_start(
        "repo",
        sandbox_printf(
            "--cache-size %d --http 127.0.0.1:0 --api /unix$PWD/api --relay-service --quic true "
            "--listen /ip4/127.0.0.1/tcp/0 --listen /ip4/127.0.0.1/tcp/0/ws "
            "--listen /ip4/127.0.0.1/udp/0/quic-v1",
            CACHE_BYTES));
    write_random_file("held", 8 * MIB, 100);
    run_ok("blockfetch put held --raw-leaves --chunker size-1048576");
    const uint64_t idle_descriptors = descriptors_of(daemon.pid);

    setenv("ADDRESS", daemon.address, 1);
    setenv("GATEWAY", daemon_gateway(&daemon), 1);
    setenv("KUBO_PAUSE", minutes != NULL ? "10" : "0.5", 1);
    const pid_t kubos = start_work("kubos");
    run_until_ok("test -e kubo-is-ready -o -e stop");
    pid_t workers[COUNT_OF(roles)];
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        workers[i] = start_work(roles[i]);

    struct buffer held = { 0 };
    cr_assert(file_load("held", 8 * MIB, &held));
    // Some outlive each of the daemon's timeouts.
    struct faulty_peers *faulty_peers = faulty_peers_new(daemon.address, buffer_view(&held),
                                                         MIN(duration_ms, 2 * STREAM_TIMEOUT_MS));
    buffer_fini(&held);
    struct period periods[PERIODS] = { 0 };
    for (size_t i = 0; i < PERIODS && access("stop", F_OK) != 0; i++)
        periods[i] = endure(faulty_peers, daemon.pid, duration_ms / PERIODS);
    const size_t faulty_peer_count = faulty_peers_free(faulty_peers);
    run_beside_hosts("sh -c 'touch stop; sleep 0.5'"); // the faulty peers' sockets linger

    for (size_t i = 0; i < COUNT_OF(roles); i++)
        finish_work(workers[i], roles[i]);
    run_ok("touch others-have-ended");
    finish_work(kubos, "kubos");

    await_idle(&daemon);
    run_until_ok("test $(ls /proc/%d/fd | wc -l) -le %ju", daemon.pid, idle_descriptors + 4);
    cr_expect_leq(status_figure(&daemon, "cached_bytes"), CACHE_BYTES);
    cr_expect_eq(status_figure(&daemon, "pins"), 1);
    cr_expect_eq(status_figure(&daemon, "damaged_blocks"), 0);
    run_ok("blockfetch fsck");
    if (minutes != NULL) {
        fprintf(stderr, "%zu faulty peers; at the end %s and %ju descriptors, from %ju\n%s\n",
                faulty_peer_count, text_of_size(memory_of(daemon.pid)).text,
                descriptors_of(daemon.pid), idle_descriptors, run_ok("blockfetch status"));
        assert_flat(periods);
    }
    const struct outcome end = finish(daemon.pid, SIGTERM);
    cr_expect_eq(end.status, 0, "%s", end.err);
}
