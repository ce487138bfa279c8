// The life of a change, and the bounds on how many there are.
#include "blockstore/store/state.h"

#include "runtime/base/log.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    FAILURE_LOG_INTERVAL_MS = 10000,
    // A pass saves most when it has several changes for each page of the index.
    BLOCKS_PER_PENDING_CHANGE = 4,
    MOST_PENDING_CHANGES = 32768,
};

size_t pending_max_changes(const struct store *store)
{
    const uint64_t blocks = store->totals.held.blocks + store->totals.cached.blocks;
    return MAX(MAX_PENDING_CHANGES, MIN(blocks / BLOCKS_PER_PENDING_CHANGE, MOST_PENDING_CHANGES));
}

uint64_t pending_written_bytes(const struct store *store)
{
    return store->log.tail - store->totals.tail + store->log.unindexed_bytes;
}

bool pending_has_room(const struct store *store)
{
    return store->queue.memory_bytes < MAX_PENDING_MEMORY_BYTES &&
           store->queue.count < pending_max_changes(store) &&
           pending_written_bytes(store) < store->log.max_bytes;
}

// task_cancel unlinks `waiting`, so a waiter needs no other way to leave.
void pending_wait(struct store *store, struct task *task)
{
    if (task->waiting.list == NULL)
        list_append(&store->queue.waiters, &task->waiting);
}

void pending_wake_waiters(struct store *store)
{
    while (store->queue.waiters.count > 0 && pending_has_room(store))
        task_wake(LIST_POP(&store->queue.waiters, struct task, waiting));
}

bool pending_acquire_room(struct store *store, struct task *task)
{
    if (pending_has_room(store))
        return store_acquire(store, task);
    pending_wait(store, task);
    return false;
}

struct pending_block *pending_find(const struct store *store, struct view multihash)
{
    return TABLE_FIND(&store->queue.blocks, multihash, struct pending_block, in_table);
}

struct change *change_new(struct store *store, enum change_kind kind)
{
    struct change *change = NEW(struct change);
    change->kind = kind;
    store->queue.count++;
    return change;
}

static bool is_removal(const struct change *change)
{
    return change->kind == CHANGE_DROP || change->kind == CHANGE_EVICT;
}

struct change *change_of_block(struct store *store, enum change_kind kind, struct view multihash,
                               const struct block_record *entry)
{
    struct pending_block *pending = pending_find(store, multihash);
    if (pending == NULL) {
        pending = memory_zeroed(1, sizeof *pending + multihash.length);
        memcpy(pending->multihash, multihash.data, multihash.length);
        table_add(&store->queue.blocks, &pending->in_table,
                  view_of(pending->multihash, multihash.length));
    }
    struct change *change = change_new(store, kind);
    change->pending = pending;
    change->multihash = view_of(pending->multihash, multihash.length);
    change->entry = *entry;
    pending->changes++;
    pending->removals += is_removal(change);
    if (kind == CHANGE_PUT)
        pending->put = change;
    else if (is_removal(change))
        pending->put = NULL;
    return change;
}

void change_set_claim(struct change *change, struct store_claim *claim)
{
    change->claim = claim;
    change->hold_set = claim->hold_set;
    change->claim_audience = claim->audience;
    claim->changes++;
    if (change->pending != NULL) {
        change->pending->last_hold_set = claim->hold_set;
        amount_add(&claim->amount, &change->entry);
    }
}

void change_count_in(struct change *put, struct amount *amount_or_null)
{
    if (put->counted_in != NULL)
        amount_subtract(put->counted_in, &put->entry);
    put->counted_in = amount_or_null;
    if (put->counted_in != NULL)
        amount_add(put->counted_in, &put->entry);
}

void change_release_memory(struct store *store, struct change *change)
{
    store->queue.memory_bytes -= change->memory_bytes;
    change->memory_bytes = 0;
    block_release(change->block);
    change->block = NULL;
}

// A block keeps alive the whole message that it came in, which its neighbours mostly share.
static size_t memory_kept_by(const struct store *store, const struct change *change)
{
    if (change->block == NULL)
        return change->value.length;
    const struct change *last = OWNER_OF(list_last(&store->queue.incoming), struct change, link);
    const struct blob *backing = change->block->backing;
    const bool is_shared = last != NULL && last->block != NULL && last->block->backing == backing;
    return is_shared ? 0 : backing->length;
}

void change_submit(struct store *store, struct change *change)
{
    change->memory_bytes = memory_kept_by(store, change);
    store->queue.memory_bytes += change->memory_bytes;
    list_append(&store->queue.incoming, &change->link);
    store->eviction.is_stalled = false;
    task_wake(&store->task);
}

struct store_op *change_submit_awaited(struct store *store, struct change *change,
                                       struct task *task)
{
    change->op = op_new(task);
    store->queue.awaited_count++;
    change_submit(store, change);
    return change->op;
}

void change_forget_outcome(struct change *change)
{
    free(change->refusal);
    change->refusal = NULL;
    change->has_added_hold = false;
    change->released_hold_set = 0;
}

static void leave_block(struct store *store, struct change *change)
{
    struct pending_block *pending = change->pending;
    if (change->claim != NULL && !change->has_added_hold)
        amount_subtract(&change->claim->amount, &change->entry);
    change_count_in(change, NULL);
    pending->removals -= is_removal(change);
    if (pending->put == change)
        pending->put = NULL;
    if (--pending->changes == 0) {
        table_remove(&store->queue.blocks, &pending->in_table);
        free(pending);
    }
}

void change_discard(struct store *store, struct change *change)
{
    list_remove(&change->link);
    list_remove(&change->in_section);
    if (change->pending != NULL)
        leave_block(store, change);
    if (change->claim != NULL) {
        change->claim->changes--;
        claim_free_if_done(change->claim);
    }
    store->queue.count--;
    store->queue.awaited_count -= change->op != NULL;
    change_release_memory(store, change);
    buffer_fini(&change->key);
    buffer_fini(&change->value);
    free(change->reference);
    blob_release(change->path);
    blob_release(change->origin);
    free(change->refusal);
    free(change);
}

void change_complete(struct store *store, struct change *change)
{
    struct store_op *op = change->op;
    if (change->kind == CHANGE_EVICT)
        evict_count(store, &change->entry);
    if (change->kind == CHANGE_PIN || change->kind == CHANGE_UNPIN)
        store->eviction.may_have_dead_claims = true;

    if (op != NULL && change->refusal != NULL) {
        op_fail(op, change->refusal);
    } else if (op != NULL && (op->is_gc || change->released_hold_set != 0)) {
        op->released_hold_set = change->released_hold_set;
        list_append(&store->eviction.waiting_ops, &op->link);
    } else if (op != NULL) {
        op_finish(op, change->is_missing ? STORE_MISSING : STORE_DONE);
    }
    change_discard(store, change);
}

void change_fail(struct store *store, struct change *change, const struct error *error)
{
    if (change->claim != NULL && change->claim->failure.status == STATUS_OK)
        change->claim->failure = *error;
    if (change->op != NULL) {
        store->eviction.gc_count -= change->op->is_gc;
        op_fail(change->op, error);
    }
    change_discard(store, change);
}

void pending_log_failure(struct store *store, const struct error *error)
{
    const uint64_t now_ms = runtime_now_ms(store->runtime);
    if (now_ms < store->quiet_until_ms)
        return;
    store->quiet_until_ms = now_ms + FAILURE_LOG_INTERVAL_MS;
    log_warn("%s", error->message);
}
