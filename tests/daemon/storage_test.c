// The cache's bound, claims, a full disk and damage, through the commands.
#include "runtime/base/memory.h"
#include "tests/support/nodes.h"
#include "tests/support/skip.h"

#include <signal.h>
#include <stdlib.h>

TestSuite(storage, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 240);

static const struct test_node local = { .cli = "blockfetch" };

static uint64_t segment_bytes(void)
{
    return strtoull(run_ok("du -sB1 repo/store/segments"), NULL, 10);
}

static void put_get_and_collect_at_once(void)
{
    enum { PROCESSES = 8 };
    pid_t pids[PROCESSES];
    write_random_file("common", 600 * KIB, 99);
    for (size_t i = 0; i < PROCESSES; i++) {
        write_random_file(sandbox_printf("own%zu", i), 700 * KIB, i);
        pids[i] = start("N=%zu bash -eo pipefail -c 'for round in 1 2 3; do "
                        "cat common own$N <(echo $round) >file$N; "
                        "cid=$(blockfetch put file$N --name pin$N --replace); blockfetch gc; "
                        "blockfetch get $cid -o out$N --update --offline; cmp file$N out$N; "
                        "blockfetch put own$N --no-pin; done; echo $cid >cid$N'",
                        i);
    }
    for (size_t i = 0; i < PROCESSES; i++) {
        const struct outcome outcome = finish(pids[i], 0);
        cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    }
    run_ok("blockfetch gc && blockfetch fsck");
    for (size_t i = 0; i < PROCESSES; i++)
        run_ok("blockfetch cat $(cat cid%zu) --offline | cmp - file%zu", i, i);
    cr_assert_eq(status_figure(&local, "pins"), PROCESSES);
    cr_assert_eq(status_figure(&local, "claimed_bytes") + status_figure(&local, "cached_bytes"), 0);
}

Test(storage, eight_processes_share_a_daemon)
{
    blockfetch_start("repo", "--cache-size 2MiB");
    put_get_and_collect_at_once();
}

Test(storage, eight_processes_need_no_daemon)
{
    setenv("BLOCKFETCH_CACHE_SIZE", "2MiB", 1);
    put_get_and_collect_at_once();
}

// The put has read the first 16 MiB of `file`, and waits for the rest until `go` is opened.
static pid_t start_suspended_put(void)
{
    setenv("BLOCKFETCH_CACHE_SIZE", "1MiB", 1);
    write_random_file("file", 17 * MIB, 1);
    run_ok("mkfifo input go");
    start("bash -c 'head -c 16M file; cat go; tail -c 1M file' >input");
    const pid_t put = start("blockfetch put - <input");
    run_until_ok("blockfetch status --json | grep -E '\"claimed_bytes\":([4-9]|[0-9]{2})[0-9]{6}'");
    kill(put, SIGSTOP);
    return put;
}

Test(storage, nothing_evicts_a_suspended_put)
{
    const pid_t put = start_suspended_put();
    for (uint64_t i = 0; i < 3; i++) {
        write_random_file("other", 900 * KIB, 10 + i);
        run_ok("blockfetch put other --no-pin");
    }
    run_ok("blockfetch gc");
    cr_assert_gt(status_figure(&local, "claimed_bytes"), 4000000);
    kill(put, SIGCONT);
    run_ok(": >go");
    const struct outcome outcome = finish(put, 0);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    run_ok("blockfetch cat %s --offline | cmp - file", outcome.out);
}

Test(storage, what_a_dead_put_held_is_released)
{
    blockfetch_start("repo", "--cache-size 1MiB");
    finish(start_suspended_put(), SIGKILL);
    run_until_ok("blockfetch status --json | grep '\"claimed_bytes\":0,' && "
                 "test $(du -sk repo/store/segments | cut -f1) -le 1126");
}

Test(storage, a_file_larger_than_the_cache_is_fetched_but_cannot_be_put_there)
{
    const struct test_node peer = blockfetch_start("peer", "");
    write_random_file("file", 12 * MIB, 1);
    const char *cid = run_ok("%s put file", peer.cli);
    setenv("BLOCKFETCH_CACHE_SIZE", "2MiB", 1);
    run_ok("blockfetch get %s -o out --copy --peer %s && cmp file out", cid, peer.address);
    cr_assert_leq(segment_bytes(), 2 * MIB * 11 / 10);
    cr_assert_gt(status_figure(&local, "cached_bytes"), MIB);

    cr_assert_str_empty(
        run_failing(5, "does not fit in the cache", "blockfetch put file --no-pin").out);
    cr_assert_leq(segment_bytes(), 2 * MIB * 11 / 10);
    run_ok("blockfetch pin add %s --peer %s", cid, peer.address);
    run_ok("blockfetch cat %s --offline | cmp - file", cid);
}

Test(storage, freed_space_returns_to_the_file_system)
{
    write_random_file("large", 10 * MIB, 1);
    write_random_file("small", MIB, 2);
    const char *large = run_ok("blockfetch put large");
    const char *small = run_ok("blockfetch put small");
    assert_contains(run_ok("blockfetch gc"), " in 0 blocks");
    run_ok("blockfetch pin rm %s", large);
    cr_assert_gt(segment_bytes(), 11 * MIB);
    assert_contains(run_ok("blockfetch gc --json"), "{\"blocks\":41,\"bytes\":1048");
    cr_assert_lt(segment_bytes(), MIB + 100 * KIB);
    run_failing(3, "not in the store", "blockfetch cat %s --offline", large);
    run_ok("blockfetch cat %s --offline | cmp - small", small);
}

static void fill_the_disk(const char *owner)
{
    if (run("unshare -rm mount -t tmpfs tmpfs .").status != 0)
        skip_test("no tmpfs can be mounted here");
    const struct test_node peer = blockfetch_start("peer", "");
    write_random_file("small", MIB, 1);
    write_random_file("large", 14 * MIB, 2);
    const struct outcome outcome =
        run("PEER=%s REMOTE=%s unshare -rm \"$SOURCE_DIR\"/tests/daemon/full_disk.sh %s",
            peer.address, run_ok("%s put large", peer.cli), owner);
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
}

Test(storage, a_daemon_outlives_a_full_disk)
{
    fill_the_disk("daemon");
}

Test(storage, commands_work_on_a_full_disk)
{
    fill_the_disk("helper");
}

static void damage_and_repair(const char *damage, const char *fault)
{
    const struct test_node peer = blockfetch_start("peer", "");
    write_random_file("whole", 300 * KIB, 1);
    write_random_file("file", 2 * MIB, 2);
    run_ok("blockfetch put whole --name whole");
    const char *cid = run_ok("blockfetch put file --name hurt");
    run_ok("%s put file && %s", peer.cli, damage);
    const char *named = sandbox_printf("incomplete %s hurt", cid);

    const char *found = run_failing(4, "run fsck --repair", "blockfetch fsck").out;
    assert_contains(found, fault);
    assert_contains(found, named);
    cr_assert_null(strstr(found, "whole"));

    // What comes out before the failure is right, and the block that a read drops is still missed.
    run_failing(3, "not in the store", "blockfetch cat %s --offline >out", cid);
    run_ok("cmp -n $(stat -c %%s out) out file");
    assert_contains(run_failing(4, "", "blockfetch fsck").out, named);
    assert_contains(run_failing(4, "1 pin is still", "blockfetch fsck --repair --offline").out,
                    named);
    assert_contains(run_failing(4, "", "blockfetch fsck --json").out,
                    sandbox_printf("\"incomplete_pins\":[{\"cid\":\"%s\",\"name\":\"hurt\"", cid));

    cr_assert_null(
        strstr(run_ok("blockfetch fsck --repair --peer %s", peer.address), "incomplete"));
    run_ok("blockfetch gc && blockfetch fsck && blockfetch cat %s --offline | cmp - file", cid);
}

#define FLIP_A_BIT                                                                                 \
    "perl -e 'open F, \"+<\", shift; seek F, 1000000, 0; read F, $_, 1; seek F, -1, 1; "           \
    "print F $_ ^ \"\\1\"' repo/store/segments/00000000"

Test(storage, a_flipped_bit_is_found_and_repaired)
{
    damage_and_repair(FLIP_A_BIT, "wrong checksum");
}

Test(storage, a_truncated_segment_is_found_and_repaired)
{
    damage_and_repair("truncate -s 1000000 repo/store/segments/00000000", "cut short");
}

Test(storage, a_repair_drops_damaged_cache_and_fetches_nothing)
{
    write_random_file("file", 2 * MIB, 2);
    run_ok("blockfetch put file --no-pin && %s", FLIP_A_BIT);
    run_failing(4, "damaged", "blockfetch fsck");
    assert_contains(run_ok("blockfetch fsck --repair"), "fetched 0 blocks");
    assert_contains(run_ok("blockfetch fsck"), "0 faults");
}
