// Makes ready changes durable in groups: their segments are synced, then the index commits.
//
// When that fails, what took up space is failed and the rest is tried again, so that on a full disk
// a put cannot take an unpin or a gc down with it.
#include "blockstore/store/state.h"
#include "blockstore/store/unindexed_pages.h"

#include <sys/param.h>

enum {
    COMMIT_AT_WRITTEN_BYTES = 32 << 20,
    // Not every file system shows progress within a sync, and whoever stops the node waits for it.
    SYNC_TARGET_MS = 4000,
    MIN_UNCOMMITTED_BYTES = 4 << 20,
    INDEX_BYTES_PER_CHANGE = 256, // beside its data
    TIGHT_EVICT_STEP = 16,        // fits in the index's reserve
};

static bool is_block_growth(const struct change *change)
{
    return change->kind == CHANGE_PUT || change->kind == CHANGE_HOLD ||
           change->kind == CHANGE_TOUCH;
}

static bool is_growth(const struct change *change)
{
    return is_block_growth(change) || (change->kind == CHANGE_RECORD && change->value.length > 0);
}

static bool apply_changes(struct store *store, uint64_t added_bytes)
{
    struct commit *commit = &store->commit;
    struct index_update update = { index_begin(store->index), commit->totals,
                                   commit->release_limit };
    if (added_bytes > 0)
        txn_reserve(update.txn, added_bytes);
    if (commit->forgets_freed)
        apply_forget_freed(&update);
    apply_begin(&update, commit->tail);
    unindexed_pages_store(&update, buffer_view(&commit->unindexed));
    LIST_EACH (struct change, change, &commit->changes, link)
        apply_change(&update, change);
    for (size_t i = 0; i < commit->dead_claim_count; i++)
        apply_release(&update, commit->dead_claims[i]);
    apply_end(&update);
    commit->totals = update.totals;
    return txn_commit(update.txn, &commit->failure);
}

// Whoever fetches a long stream has a copy of it. Keeping a second in the page cache would only
// push other things out, so all but the last two segments leave it.
static void uncache_behind(const struct store *store, uint64_t old_tail, uint64_t tail)
{
    if (tail / SEGMENT_BYTES > old_tail / SEGMENT_BYTES && old_tail >= SEGMENT_BYTES)
        segments_uncache(&store->segments, old_tail - SEGMENT_BYTES);
}

static void commit_on_pool(struct pool_job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, commit.job);
    struct commit *commit = &store->commit;
    uint64_t added_bytes = 0;
    uint64_t fetched_bytes = 0;
    LIST_EACH (struct change, change, &commit->changes, link) {
        if (change_is_in_segment(change)) {
            fetched_bytes += change->claim == NULL ? change->entry.size : 0;
        } else if (change->kind == CHANGE_PUT) {
            added_bytes += change->path != NULL ? change->path->length : change->entry.size;
        } else if (change->kind == CHANGE_VERIFY) {
            change->is_missing = !index_verify(store->index, change->replaces);
        }
        added_bytes += is_growth(change) ? INDEX_BYTES_PER_CHANGE + change->value.length : 0;
    }
    if (fetched_bytes >= COMMIT_AT_WRITTEN_BYTES / 2)
        uncache_behind(store, commit->totals.tail, commit->tail);
    commit->has_succeeded = store->is_read_only ||
                            (segments_sync(&store->segments, &commit->written, &commit->failure) &&
                             apply_changes(store, added_bytes));
    written_segments_close(&commit->written);
}

static size_t fail_where(struct store *store, struct list *changes,
                         bool (*is_chosen)(const struct change *change))
{
    const size_t before = changes->count;
    LIST_EACH (struct change, change, changes, link) {
        if (is_chosen == NULL || is_chosen(change))
            change_fail(store, change, &store->commit_failure);
    }
    return before - changes->count;
}

// Each failure gives up more: new blocks, then new records, then long steps, then everything.
static void recover(struct store *store)
{
    struct commit *commit = &store->commit;
    pending_log_failure(store, &commit->failure);
    store->commit_failure = commit->failure;
    LIST_EACH (struct change, change, &commit->changes, link) {
        change_forget_outcome(change);
        if (change->kind == CHANGE_EVICT)
            change_discard(store, change);
    }
    // A failed fdatasync is reported once, for any write to the file: none can be trusted.
    fail_where(store, &store->queue.ready, change_is_in_segment);
    store->log.unindexed.length = 0;
    store->log.unindexed_bytes = 0;
    store->log.state = index_is_in_doubt(store->index) ? LOG_IN_DOUBT : LOG_MUST_REWIND;
    store->reclaim.state = RECLAIM_WANTED;

    if (fail_where(store, &commit->changes, is_block_growth) == 0 &&
        fail_where(store, &commit->changes, is_growth) == 0) {
        if (store->eviction.step == TIGHT_EVICT_STEP) {
            fail_where(store, &commit->changes, NULL);
            evict_stall(store, &store->commit_failure);
        }
        store->eviction.step = TIGHT_EVICT_STEP;
    }
    while (commit->changes.count > 0)
        commit_order_put_back(store,
                              CONTAINER_OF(list_last(&commit->changes), struct change, link));
    store->log.unsynced.has_new_file |= commit->written.has_new_file;
}

// A commit of little data says nothing of the disk's speed, and one quick commit may be a cache's.
static void adapt_to_disk(struct store *store)
{
    const uint64_t bytes = store->commit.tail - store->totals.tail;
    const uint64_t took_ms = runtime_now_ms(store->runtime) - store->commit.started_ms;
    if (bytes < MIN_UNCOMMITTED_BYTES / 2)
        return;
    const uint64_t within_target =
        MAX(bytes * SYNC_TARGET_MS / MAX(took_ms, 1), MIN_UNCOMMITTED_BYTES);
    store->log.max_bytes = MIN(within_target, MIN(4 * store->log.max_bytes, MAX_UNCOMMITTED_BYTES));
}

static void adopt(struct store *store)
{
    struct commit *commit = &store->commit;
    adapt_to_disk(store);
    index_refresh(store->index);
    store->totals = commit->totals;
    store->log.unindexed_bytes = unindexed_pages_bytes(buffer_view(&commit->unindexed));
    store->reclaim.state = RECLAIM_WANTED;
    store->eviction.step = MIN(EVICT_STEP, store->eviction.step + TIGHT_EVICT_STEP);
    LIST_EACH (struct change, change, &commit->changes, link)
        change_complete(store, change);
}

static void finish_commit(struct pool_job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, commit.job);
    store->commit.is_running = false;
    store->commits++;
    if (store->commit.has_succeeded)
        adopt(store);
    else
        recover(store);
    task_wake(&store->task);
}

static bool has_awaited_change(const struct list *changes)
{
    LIST_EACH (struct change, change, changes, link) {
        if (change->op != NULL)
            return true;
    }
    return false;
}

// Whether changes should not linger. Those who wait are served once their own change is ready.
static bool is_pressing(const struct store *store)
{
    if (store->queue.next_section > 0 ||
        store->queue.ready.count >= pending_max_changes(store) / 2 || store->queue.is_overdue ||
        store->log.tail >=
            store->totals.tail + MIN(COMMIT_AT_WRITTEN_BYTES, store->log.max_bytes / 2) ||
        (store->queue.awaited_count > 0 && has_awaited_change(&store->queue.ready)))
        return true;
    if (store->writer.changes.count > 0)
        return false;
    return store->is_closing || store->queue.awaited_count > 0 || !pending_has_room(store) ||
           store->queue.memory_bytes >= MAX_PENDING_MEMORY_BYTES / 2 ||
           store->queue.incoming.count >= COMMIT_MAX_CHANGES;
}

void commit_step(struct store *store)
{
    struct commit *commit = &store->commit;
    if (commit->is_running || store->reclaim.state != RECLAIM_IDLE)
        return;
    evict_finish_waiting_ops(store, false);
    const bool is_pressed = is_pressing(store);
    if (!is_pressed && !evict_is_due(store))
        return;
    commit->totals = store->totals;
    commit_order_take_changes(store);
    evict_plan(store);
    if (commit->changes.count == 0 && commit->dead_claim_count == 0) {
        // Nothing can be evicted to make room, so the block goes uncached.
        if (is_pressed && store->writer.changes.count == 0 && writer_is_blocked(store)) {
            change_discard(store, LIST_FIRST_OF(&store->queue.incoming, struct change, link));
            task_wake(&store->task);
        }
        evict_finish_waiting_ops(store, true);
        return;
    }
    store->queue.is_overdue = false;
    timer_stop(&store->queue.linger);
    commit->job = (struct pool_job){ commit_on_pool, finish_commit };
    commit->is_running = true;
    commit->forgets_freed = !store->reclaim.is_postponed;
    commit->release_limit = store->eviction.step;
    commit->totals.next_hold_set = store->next_hold_set;
    commit->totals.next_file = store->next_file;
    commit->started_ms = runtime_now_ms(store->runtime);
    commit->tail = store->log.tail;
    commit->written = store->log.unsynced;
    store->log.unsynced = (struct written_segments){ 0 };
    runtime_offload(store->runtime, POOL_STORE_WRITES, &commit->job);
}
