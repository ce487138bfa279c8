// The work that nobody asks for block by block: releasing claims that are no longer open, evicting,
// and gc. It goes in short steps, one with each commit. Victims are chosen on the loop and count as
// missing from then on, so no claim can be promised a block that a running commit removes.
#include "blockstore/store/state.h"

#include <sys/param.h>

enum {
    // While blocks stream into a full cache, room is made a little ahead so that writes go on.
    STREAMING_BYTES = 4 << 20,
    HEADROOM_MAX_DIVISOR = 32,
};

static bool is_allowed(const struct store *store)
{
    return !store->eviction.is_stalled && runtime_now_ms(store->runtime) < store->eviction.until_ms;
}

static bool has_cached(const struct store *store, enum index_table table)
{
    struct index_key first = { 0 };
    struct view value;
    return txn_next(store->snapshot, table, &first, &value);
}

static bool is_over_bound(const struct store *store)
{
    return (amount_charge(store->totals.cached) > store->cache_bytes &&
            has_cached(store, INDEX_CACHE)) ||
           (store->totals.cached_references.blocks > store->cache_references &&
            has_cached(store, INDEX_REFERENCE_CACHE));
}

static size_t find_dead_claims(const struct store *store, uint64_t *hold_sets, size_t limit)
{
    size_t count = 0;
    struct index_key key = { 0 };
    struct view value;
    while (store->eviction.may_have_dead_claims && count < limit &&
           txn_next(store->snapshot, INDEX_CLAIMS, &key, &value)) {
        const uint64_t hold_set = key_number(key_view(&key), NULL);
        if (key.length == sizeof hold_set &&
            table_find(&store->claims, view_of(&hold_set, sizeof hold_set)) == NULL)
            hold_sets[count++] = hold_set;
    }
    return count;
}

bool evict_is_due(const struct store *store)
{
    return is_allowed(store) && (store->eviction.may_have_dead_claims ||
                                 store->eviction.waiting_ops.count > 0 || is_over_bound(store));
}

static uint64_t gc_horizon(const struct store *store)
{
    uint64_t horizon = 0;
    LIST_EACH (struct store_op, op, &store->eviction.waiting_ops, link)
        horizon = MAX(horizon, op->gc_horizon);
    return horizon;
}

// Moves `key` on to the least recently used block that no pending change refers to.
static bool next_victim(const struct store *store, enum index_table table, struct index_key *key,
                        struct block_record *entry, struct view *multihash)
{
    struct view value;
    while (txn_next(store->snapshot, table, key, &value)) {
        if (cache_record_decode(key_view(key), value, entry, multihash) &&
            pending_find(store, *multihash) == NULL)
            return true;
    }
    return false;
}

// Until `cache` is within `target`: a charge, or for references a number of blocks.
static void choose_victims(struct store *store, enum index_table table, struct amount cache,
                           uint64_t target)
{
    const uint64_t horizon = gc_horizon(store);
    struct index_key key = { 0 };
    struct block_record entry;
    struct view multihash;
    for (size_t left = store->eviction.step; left > 0; left--) {
        const bool fits = (table == INDEX_CACHE ? amount_charge(cache) : cache.blocks) <= target;
        if ((fits && horizon == 0) || !next_victim(store, table, &key, &entry, &multihash) ||
            (fits && entry.lru_key >= horizon))
            break;
        amount_subtract(&cache, &entry);
        list_append(&store->commit.changes,
                    &change_of_block(store, CHANGE_EVICT, multihash, &entry)->link);
    }
}

static void make_room(struct store *store)
{
    const struct amount arriving =
        amount_sum(store->uncommitted.admitted_cache, store->uncommitted.waiting_cache);
    const struct amount cache = amount_sum(store->totals.cached, arriving);
    uint64_t target = store->cache_bytes;
    if (store->eviction.has_been_full && arriving.bytes >= STREAMING_BYTES && !store->is_closing)
        target -= MIN(2 * arriving.bytes, target / HEADROOM_MAX_DIVISOR);
    store->eviction.has_been_full |= amount_charge(cache) > target;
    choose_victims(store, INDEX_CACHE, cache, target);
    choose_victims(store, INDEX_REFERENCE_CACHE, store->totals.cached_references,
                   store->cache_references);
}

void evict_plan(struct store *store)
{
    struct commit *commit = &store->commit;
    commit->dead_claim_count = 0;
    if (!is_allowed(store))
        return;
    commit->dead_claim_count = find_dead_claims(store, commit->dead_claims, COMMIT_MAX_DEAD_CLAIMS);
    make_room(store);
}

void evict_count(struct store *store, const struct block_record *entry)
{
    if (is_copy(entry))
        amount_add(&store->uncommitted.unreclaimed_cache, entry);
    store->eviction.evicted_blocks += store->eviction.gc_count == 0;
    LIST_EACH (struct store_op, op, &store->eviction.waiting_ops, link) {
        op->report.blocks++;
        op->report.bytes += is_copy(entry) ? entry->size : 0;
    }
}

static bool has_victim_before(const struct store *store, enum index_table table, uint64_t horizon)
{
    struct index_key key = { 0 };
    struct block_record entry;
    struct view multihash;
    return next_victim(store, table, &key, &entry, &multihash) && entry.lru_key < horizon;
}

bool evict_gc_goes_on(const struct store *store)
{
    LIST_EACH (struct store_op, op, &store->eviction.waiting_ops, link) {
        if (op->task == NULL || !has_victim_before(store, INDEX_CACHE, op->gc_horizon))
            return false;
    }
    return store->eviction.gc_count > 0 && is_allowed(store) && !store->is_closing;
}

// A gc also takes the blocks of every claim that had been closed when it began.
static bool is_gc_done(const struct store *store, struct store_op *op)
{
    uint64_t oldest_dead = 0;
    if (op->gc_horizon == 0) {
        if (find_dead_claims(store, &oldest_dead, 1) > 0 && oldest_dead < op->gc_hold_sets_before)
            return false;
        op->gc_horizon = store->totals.clock;
    }
    return !has_victim_before(store, INDEX_CACHE, op->gc_horizon) &&
           !has_victim_before(store, INDEX_REFERENCE_CACHE, op->gc_horizon);
}

static bool is_release_done(const struct store *store, const struct store_op *op)
{
    return !txn_has(store->snapshot, INDEX_CLAIMS, key_of_number(op->released_hold_set)) &&
           !is_over_bound(store);
}

static void stop_waiting(struct store *store, struct store_op *op)
{
    list_remove(&op->link);
    store->eviction.gc_count -= op->is_gc;
    store->eviction.removed_pins += !op->is_gc;
}

void evict_finish_waiting_ops(struct store *store, bool is_idle)
{
    uint64_t hold_set = 0;
    store->eviction.may_have_dead_claims = find_dead_claims(store, &hold_set, 1) > 0;
    LIST_EACH (struct store_op, op, &store->eviction.waiting_ops, link) {
        if (op->task == NULL || is_idle ||
            (op->is_gc ? is_gc_done(store, op) : is_release_done(store, op))) {
            stop_waiting(store, op);
            op_finish(op, STORE_DONE);
        }
    }
}

void evict_stall(struct store *store, const struct error *error)
{
    store->eviction.is_stalled = true;
    LIST_EACH (struct store_op, op, &store->eviction.waiting_ops, link) {
        stop_waiting(store, op);
        if (op->is_gc)
            op_fail(op, error);
        else
            op_finish(op, STORE_DONE); // the pin is gone, whatever becomes of its blocks
    }
}

enum store_result store_gc(struct store *store, struct task *task, struct store_op **op)
{
    if (store->is_read_only) {
        *op = op_new(task);
        op_fail(*op, &store->commit_failure);
        return STORE_STARTED;
    }
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    *op = change_submit_awaited(store, change_new(store, CHANGE_SYNC), task);
    (*op)->is_gc = true;
    (*op)->gc_hold_sets_before = store->next_hold_set;
    store->eviction.gc_count++;
    store_release(store);
    return STORE_STARTED;
}
