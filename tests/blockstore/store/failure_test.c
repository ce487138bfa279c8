// Power loss, failing disk calls and a full disk: what was reported stored stays, and the store
// goes on working.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/disk.h"
#include "blockstore/store/format.h"
#include "runtime/base/file.h"
#include "tests/support/random.h"
#include "tests/support/skip.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(store_failure, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

enum { RUN = 4, PINS = 4, MAX_IMAGES = 200, MAX_FILE_BYTES = 1 << 20 };

static const struct {
    const char *name;
    struct sample first;
} pins[PINS] = {
    { "large", { 0, 20000 } },
    { "small", { 10, 300 } },
    { "overlapping", { 2, 20000 } },
    { "last", { 20, 5000 } },
};

static struct fixture f = { .options.cache_bytes = 100000 };
static unsigned promised; // a bit for each pin that was reported and whose removal has not begun

static void check_result(enum store_result result)
{
    cr_assert(result != STORE_FAILED || f.error.status == STATUS_STORAGE, "%s", f.error.message);
}

static void add_pin(size_t i)
{
    const enum store_result result = fixture_pin_run(&f, pins[i].first, RUN, pins[i].name);
    check_result(result);
    promised |= (unsigned)(result == STORE_DONE) << i;
}

static void play_scenario(void)
{
    promised = 0;
    add_pin(0);
    fixture_cache_run(&f, (struct sample){ 100, 12000 }, 6);
    add_pin(1);
    fixture_cache_run(&f, (struct sample){ 200, 12000 }, 6);
    add_pin(2);
    promised &= ~1U;
    check_result(fixture_unpin(&f, pins[0].name));
    check_result(fixture_gc(&f));
    add_pin(3);
    fixture_settle(&f);
}

static void assert_kept(unsigned expected)
{
    for (size_t i = 0; i < PINS; i++) {
        struct pin pin;
        const bool is_listed =
            store_find_pin(f.store, fixture_task(&f), pins[i].name, &pin) == STORE_DONE;
        cr_assert(is_listed || (expected >> i & 1) == 0, "%s: %s", f.directory, pins[i].name);
        if (is_listed)
            cr_assert_eq(fixture_count_readable(&f, pins[i].first, RUN), RUN, "%s", f.directory);
    }
    fixture_assert_sound(&f);
}

// Nothing is left on the disk but what the index knows.
static void assert_nothing_leaked(void)
{
    for (size_t i = 0; i < PINS; i++)
        cr_assert_neq(fixture_unpin(&f, pins[i].name), STORE_FAILED);
    cr_assert_eq(fixture_gc(&f), STORE_DONE);
    cr_assert_eq(store_usage(f.store).blocks, 0, "%s", f.directory);
    cr_assert_leq(fixture_segment_bytes(&f), PAGE_BYTES, "%s", f.directory);
}

// Before every disk call, saves what a power cut could leave: any of the unsynced pages of the
// segment, whatever their order, and perhaps no segment at all until its directory is synced.
static struct {
    struct random random;
    bool is_unsynced[MAX_FILE_BYTES / PAGE_BYTES];
    bool is_directory_synced;
    unsigned promised_at[MAX_IMAGES];
    size_t images;
} power;

static void save_file(const char *name, bool loses_pages)
{
    struct buffer data = { 0 };
    if (file_load(sandbox_printf("repo/store/%s", name), MAX_FILE_BYTES, &data)) {
        const char *path = sandbox_printf("image%zu/store/%s", power.images, name);
        const int fd = open(path, O_WRONLY | O_CREAT, 0600);
        for (size_t at = 0; at < data.length; at += PAGE_BYTES) {
            static const uint8_t zeroes[PAGE_BYTES];
            const size_t left = data.length - at;
            const struct view page = view_of(data.data + at, left < PAGE_BYTES ? left : PAGE_BYTES);
            const bool is_lost =
                (power.is_unsynced[at / PAGE_BYTES] && random_chance(&power.random, 50)) ||
                view_equal(page, view_of(zeroes, PAGE_BYTES));
            if (!(loses_pages && is_lost) && !file_write_at(fd, page, at))
                cr_assert_fail("write %s", path);
        }
        close(fd);
    }
    buffer_fini(&data);
}

static int cut_power(struct fault_hooks *hooks, enum disk_call call, uint64_t at, uint64_t length)
{
    (void)hooks;
    cr_assert_lt(power.images, MAX_IMAGES);
    mkdir(sandbox_printf("image%zu", power.images), 0700);
    mkdir(sandbox_printf("image%zu/store", power.images), 0700);
    mkdir(sandbox_printf("image%zu/store/segments", power.images), 0700);
    save_file("format", false);
    save_file("index", false);
    save_file("journal", false);
    if (power.is_directory_synced || random_chance(&power.random, 50))
        save_file("segments/00000000", true);
    power.promised_at[power.images++] = promised;

    if (call == DISK_WRITE)
        memset(&power.is_unsynced[at / PAGE_BYTES], true, length / PAGE_BYTES);
    if (call == DISK_SYNC)
        memset(power.is_unsynced, false, sizeof power.is_unsynced);
    power.is_directory_synced |= call == DISK_SYNC_DIRECTORY;
    return 0;
}

Test(store_failure, power_loss_at_any_moment_keeps_what_was_reported)
{
    f.options.hooks = &(struct fault_hooks){ cut_power };
    fixture_open(&f);
    play_scenario();
    fixture_close(&f);
    cr_assert_gt(power.images, 10);

    f.options.hooks = NULL;
    for (size_t i = 0; i < power.images; i++) {
        f.directory = sandbox_printf("image%zu", i);
        if (i % 2 == 1) {
            run_ok("rm %s/store/index", f.directory);
            fixture_rebuild(&f);
        }
        fixture_open(&f);
        assert_kept(power.promised_at[i]);
        assert_nothing_leaked();
        fixture_close(&f);
    }
}

static struct {
    size_t calls, first, count;
} failing;

static int fail_nth(struct fault_hooks *hooks, enum disk_call call, uint64_t at, uint64_t length)
{
    (void)hooks, (void)at, (void)length;
    if (call == DISK_FREE)
        return 0;
    const size_t number = failing.calls++;
    return number >= failing.first && number - failing.first < failing.count ? EIO : 0;
}

static void sweep_failures(size_t count)
{
    f.options.hooks = &(struct fault_hooks){ fail_nth };
    bool has_failed = true;
    for (failing.first = 0; has_failed; failing.first++) {
        failing.calls = 0;
        failing.count = count;
        f.directory = sandbox_printf("failing-from-%zu", failing.first);
        fixture_open(&f);
        play_scenario();
        has_failed = failing.calls > failing.first;
        failing.count = 0;
        assert_kept(promised);
        cr_assert_eq(fixture_pin_run(&f, pins[0].first, RUN, pins[0].name), STORE_DONE);
        fixture_reopen(&f);
        assert_kept(promised | 1);
        assert_nothing_leaked();
        fixture_close(&f);
    }
    cr_assert_gt(failing.first, 15);
}

Test(store_failure, any_one_disk_call_may_fail)
{
    sweep_failures(1);
}

Test(store_failure, the_disk_may_fail_from_any_call_on_and_come_back)
{
    sweep_failures(SIZE_MAX);
}

static void mount_small_disk(void)
{
    mkdir("repo", 0700);
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", "repo", "tmpfs", 0, "size=12m") != 0)
        skip_test("a tmpfs cannot be mounted here");
}

static void fill_disk(void)
{
    run("cat /dev/zero >> repo/filler");
}

Test(store_failure, a_full_disk_fails_writes_but_not_reads_unpin_or_gc)
{
    const struct sample kept = { 0, 100000 };
    const struct sample many = { 1000, 40 };
    const struct sample large = { 10000, 262144 };
    mount_small_disk();
    f.options.cache_bytes = GIB;
    f.uses_threads = true;
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, kept, 30, "kept"), STORE_DONE);
    cr_assert_eq(fixture_pin_run(&f, many, 3000, "many"), STORE_DONE);
    cr_assert_eq(fixture_pin_run(&f, large, 100, "too large"), STORE_FAILED);
    cr_assert_eq(f.error.status, STATUS_STORAGE);
    assert_contains(f.error.message, "No space left");

    fill_disk();
    fixture_reopen(&f);
    cr_assert_eq(fixture_pin_run(&f, (struct sample){ 20000, 900 }, 3000, "small"), STORE_FAILED);
    assert_contains(f.error.message, "No space left");
    fixture_cache_run(&f, large, 40);
    cr_assert_eq(fixture_count_readable(&f, kept, 30), 30);
    fill_disk();
    cr_assert_eq(fixture_unpin(&f, "many"), STORE_DONE, "%s", f.error.message);
    cr_assert_eq(fixture_unpin(&f, "kept"), STORE_DONE, "%s", f.error.message);
    cr_assert_eq(fixture_gc(&f), STORE_DONE, "%s", f.error.message);
    cr_assert_eq(store_usage(f.store).blocks, 0);

    cr_assert_eq(fixture_pin_run(&f, large, 4, "fits"), STORE_DONE, "%s", f.error.message);
    fixture_assert_sound(&f);
    fixture_close(&f);
    umount("repo");
}

Test(store_failure, on_a_full_disk_a_damaged_index_gives_way_only_to_a_whole_journal)
{
    const struct sample first = { 0, 200 };
    mount_small_disk();
    fixture_open(&f);
    cr_assert_eq(fixture_pin_run(&f, first, 1, "earlier"), STORE_DONE);
    cr_assert_eq(fixture_pin_run(&f, first, 1000, "kept"), STORE_DONE);
    fixture_close(&f);
    run_ok("cp repo/store/journal repo/store/index .");
    fill_disk();
    run_ok("printf xx | dd of=repo/store/journal bs=1 seek=48 conv=notrunc");
    cr_assert_not(store_rebuild_index(&(struct store_paths){ "repo", "repo", false }, &f.error));
    run_ok("cmp index repo/store/index; dd if=journal of=repo/store/journal conv=notrunc");
    fixture_rebuild(&f);
    fixture_open(&f);
    cr_assert_eq(fixture_count_readable(&f, first, 1000), 1000);
    cr_assert_eq(fixture_unpin(&f, "kept"), STORE_DONE);
    fixture_close(&f);
}
