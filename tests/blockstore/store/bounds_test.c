// How much the store takes on while its disk does not finish a commit.
#include "tests/blockstore/store/fixture.h"

#include "blockstore/store/disk.h"
#include "blockstore/store/state.h"
#include "tests/support/virtual_runtime.h"

#include <pthread.h>
#include <sys/param.h>

TestSuite(store_bounds, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 120);

static pthread_mutex_t disk = PTHREAD_MUTEX_INITIALIZER;

static int wait_for_disk(struct fault_hooks *hooks, enum disk_call call, uint64_t at,
                         uint64_t length)
{
    (void)hooks, (void)at, (void)length;
    if (call == DISK_COMMIT_INDEX) {
        pthread_mutex_lock(&disk);
        pthread_mutex_unlock(&disk);
    }
    return 0;
}

static struct fault_hooks slow_disk = { wait_for_disk };
static struct fixture f = { .options = { .cache_bytes = GIB, .hooks = &slow_disk },
                            .uses_threads = true };

// Returns how many it took before only a commit could make room. None of them is lost.
static size_t put_until_refused(struct sample first, size_t most)
{
    size_t taken = 0;
    pthread_mutex_lock(&disk);
    while (taken < most) {
        struct block *block = sample_block((struct sample){ first.number + taken, first.size });
        const enum store_result result =
            store_put(f.store, fixture_task(&f), block, NULL, AUDIENCE_PRIVATE, &f.error);
        block_release(block);
        if (result == STORE_DONE)
            taken++;
        else if (f.store->queue.incoming.count > 0 || f.store->writer.changes.count > 0)
            fixture_turn(&f);
        else
            break;
    }
    pthread_mutex_unlock(&disk);
    fixture_reopen(&f);
    cr_assert_eq(fixture_count_readable(&f, first, taken), taken);
    return taken;
}

Test(store_bounds, at_first_32_mib_are_written_ahead_of_the_index)
{
    fixture_open(&f);
    const size_t mib = put_until_refused((struct sample){ 0, MIB }, 300);
    cr_assert(mib >= 32 && mib <= 32 + 8, "%zu MiB", mib); // with those that were in memory
    fixture_close(&f);
}

static uint64_t disk_bytes_per_second, largest_sync_bytes;

static int take_time(struct fault_hooks *hooks, enum disk_call call, uint64_t at, uint64_t length)
{
    (void)hooks, (void)at;
    if (call == DISK_SYNC) {
        largest_sync_bytes = MAX(largest_sync_bytes, length);
        virtual_runtime_pass_time(f.runtime, length * 1000 / disk_bytes_per_second);
    }
    return 0;
}

Test(store_bounds, what_is_written_ahead_follows_the_disk_s_speed_up_to_256_mib)
{
    f.uses_threads = false;
    f.options.hooks = &(struct fault_hooks){ take_time };
    fixture_open(&f);
    disk_bytes_per_second = GIB;
    cr_assert_eq(fixture_pin_run(&f, (struct sample){ 0, MIB }, 60, "fast"), STORE_DONE);
    cr_assert_eq(f.store->log.max_bytes, 256 * MIB);
    disk_bytes_per_second = MIB;
    cr_assert_eq(fixture_pin_run(&f, (struct sample){ 100, MIB }, 8, "slower"), STORE_DONE);
    largest_sync_bytes = 0;
    cr_assert_eq(fixture_pin_run(&f, (struct sample){ 200, MIB }, 40, "slow"), STORE_DONE);
    cr_assert_leq(largest_sync_bytes, (4 + 8) * MIB);
    fixture_close(&f);
}

Test(store_bounds, more_small_blocks_may_wait_in_a_large_store_but_at_most_32768)
{
    fixture_open(&f);
    cr_assert_eq(put_until_refused((struct sample){ 0, 8 }, 5000), 4096);
    fixture_cache_run(&f, (struct sample){ 0, 9 }, 140000);
    fixture_reopen(&f);
    cr_assert_eq(put_until_refused((struct sample){ 0, 10 }, 40000), 32768);
    fixture_close(&f);
}
