// Opening and closing, and the task that moves changes along.
#include "blockstore/store/directory.h"
#include "blockstore/store/state.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LINGER_MS = 200,            // how long changes that nobody waits for gather before a commit
    CLOSING_EVICTION_MS = 2000, // what is left of evicting after this waits for the next open
};

static void free_store(struct store *store)
{
    task_cancel(&store->task);
    timer_stop(&store->queue.linger);
    TABLE_EACH (struct store_claim, claim, &store->claims, in_claims) {
        table_remove(&store->claims, &claim->in_claims);
        free(claim);
    }
    buffer_fini(&store->log.unindexed);
    buffer_fini(&store->commit.unindexed);
    buffer_fini(&store->reclaim.ranges);
    index_close(store->index);
    segments_fini(&store->segments);
    free(store);
}

static bool is_at_rest(const struct store *store)
{
    return store->queue.count == 0 && !store->commit.is_running &&
           store->reclaim.state == RECLAIM_IDLE && store->readers.count == 0 && !store->is_checking;
}

static void step(struct task *task)
{
    struct store *store = CONTAINER_OF(task, struct store, task);
    if (!store_acquire(store, task))
        return;
    reclaim_step(store);
    writer_step(store);
    commit_step(store);
    if (store->queue.count == 0) {
        store->queue.is_overdue = false;
        timer_stop(&store->queue.linger);
    } else if (!store->queue.is_overdue && !timer_is_running(&store->queue.linger)) {
        timer_start(&store->queue.linger, LINGER_MS);
    }
    pending_wake_waiters(store);
    store_release(store);
    if (store->is_closing && is_at_rest(store))
        free_store(store);
}

static void stop_lingering(struct timer *timer)
{
    struct store *store = CONTAINER_OF(timer, struct store, queue.linger);
    store->queue.is_overdue = true;
    task_wake(&store->task);
}

// Totals are absent only until the first commit. Taking zeroes for them later would cut off every
// segment as an uncommitted tail.
static bool load_totals(struct store *store, struct error *error)
{
    struct index_key first = { 0 };
    struct view value;
    if (txn_load(store->snapshot, INDEX_TOTALS, key_of_number(0), &store->totals,
                 sizeof store->totals)
            ? totals_are_sealed(&store->totals)
            : !txn_next(store->snapshot, INDEX_BLOCKS, &first, &value))
        return txn_check(store->snapshot, error);
    return FAIL(error, STATUS_STORAGE, "the store's index is damaged; restore it from a backup");
}

static bool open_files(struct store *store, const char *directory, struct fault_hooks *hooks,
                       struct error *error)
{
    char *index_path = memory_printf(STORE_INDEX_PATH, directory);
    char *segments_path = memory_printf(STORE_SEGMENTS_PATH, directory);
    store->index = index_open(index_path, hooks, error);
    bool is_open = false;
    if (store->index != NULL) {
        store->snapshot = index_snapshot(store->index);
        is_open = load_totals(store, error) &&
                  segments_init(&store->segments, segments_path, hooks, error);
        if (!is_open)
            index_close(store->index);
    }
    free(segments_path);
    free(index_path);
    return is_open;
}

struct store *store_open(struct runtime *runtime, const char *directory,
                         const struct store_options *options, struct error *error)
{
    struct store *store = NEW(struct store);
    if (!store_directory_prepare(directory, error) ||
        !open_files(store, directory, options->hooks, error)) {
        free(store);
        return NULL;
    }
    store->runtime = runtime;
    store->cache_bytes = options->cache_bytes;
    store->log.tail = store->totals.tail;
    store->log.unsynced_from = UINT64_MAX;
    store->next_hold_set = MAX(store->totals.next_hold_set, 1);
    store->eviction.step = EVICT_STEP;
    store->eviction.until_ms = UINT64_MAX;
    // Recovery is the same whether or not there was a crash, and happens in the background.
    store->log.state = LOG_MUST_REWIND;
    store->reclaim.state = RECLAIM_WANTED;
    store->eviction.may_have_dead_claims = true;
    timer_init(&store->queue.linger, runtime, stop_lingering);
    task_init(&store->task, runtime, step);
    task_wake(&store->task);
    return store;
}

void store_close(struct store *store)
{
    store->is_closing = true;
    store->eviction.until_ms = runtime_now_ms(store->runtime) + CLOSING_EVICTION_MS;
    task_wake(&store->task);
}

struct store_usage store_usage(const struct store *store)
{
    const struct store_totals *totals = &store->totals;
    const struct amount arriving =
        amount_sum(store->uncommitted.admitted_cache, store->uncommitted.waiting_cache);
    const uint64_t cache_room = store->cache_bytes - MIN(store->cache_bytes, totals->cached.bytes);
    const uint64_t claimed_bytes = MIN(totals->claimed_bytes, totals->held.bytes);
    return (struct store_usage){
        .blocks = totals->held.blocks + totals->cached.blocks + store->uncommitted.held.blocks +
                  arriving.blocks,
        .pins = totals->pins,
        .pinned_bytes = totals->held.bytes - claimed_bytes,
        .claimed_bytes = claimed_bytes + store->uncommitted.held.bytes,
        .cached_bytes = totals->cached.bytes + MIN(arriving.bytes, cache_room),
        .disk_bytes =
            index_bytes(store->index) + totals->segment_bytes + pending_written_bytes(store),
        .evicted_blocks = store->eviction.evicted_blocks,
        .damaged_blocks = store->damaged_blocks,
        .steps = store->commits + store->check_steps,
        .is_congested = !pending_has_room(store),
    };
}
