// Putting blocks, and the claims that keep them until they are pinned.
#include "blockstore/store/state.h"

#include <stdlib.h>

static struct store_claim *open_as(struct store *store, uint64_t hold_set)
{
    struct store_claim *claim = NEW(struct store_claim);
    claim->store = store;
    claim->hold_set = hold_set;
    table_add(&store->claims, &claim->in_claims, view_of(&claim->hold_set, sizeof claim->hold_set));
    return claim;
}

struct store_claim *store_claim_open(struct store *store)
{
    return open_as(store, store->next_hold_set++);
}

struct store_claim *store_claim_resume(struct store *store, uint64_t number)
{
    struct claim_record record;
    if (table_find(&store->claims, view_of(&number, sizeof number)) != NULL ||
        !txn_load(store->snapshot, INDEX_CLAIMS, key_of_number(number), &record, sizeof record))
        return NULL;
    struct store_claim *claim = open_as(store, number);
    claim->amount = (struct amount){ record.blocks, record.bytes, record.bytes };
    return claim;
}

uint64_t store_claim_number(const struct store_claim *claim)
{
    return claim->hold_set;
}

bool store_claim_is_pinned(const struct store_claim *claim)
{
    return claim->is_pinned;
}

void claim_free_if_done(struct store_claim *claim)
{
    struct store *store = claim->store;
    if (!claim->is_closed || claim->changes > 0)
        return;
    table_remove(&store->claims, &claim->in_claims);
    free(claim);
    store->eviction.may_have_dead_claims = true;
    task_wake(&store->task);
}

void store_claim_close(struct store_claim *claim)
{
    if (claim == NULL)
        return;
    claim->is_closed = true;
    claim_free_if_done(claim);
}

bool store_claim_check(const struct store_claim *claim, struct error *error)
{
    if (claim->failure.status != STATUS_OK)
        *error = claim->failure;
    return claim->failure.status == STATUS_OK;
}

uint64_t store_claim_bytes(const struct store_claim *claim)
{
    return claim->amount.bytes;
}

bool store_claim_fits_cache(const struct store_claim *claim)
{
    return amount_charge(claim->amount) <= claim->store->cache_bytes;
}

bool claim_check_takes_more(const struct store_claim *claim, struct error *error)
{
    if (!store_claim_check(claim, error))
        return false;
    return !claim->is_pinned || FAIL(error, STATUS_FAILED, "these blocks have already been pinned");
}

static bool holds(const struct store_claim *claim, struct view multihash,
                  const struct found_block *found)
{
    return (found->pending != NULL && found->pending->last_hold_set == claim->hold_set) ||
           (found->entry.holds > 0 &&
            txn_has(claim->store->snapshot, INDEX_HOLDS, key_of_hold(claim->hold_set, multihash)));
}

static void hold(struct store_claim *claim, struct view multihash, const struct found_block *found)
{
    struct store *store = claim->store;
    if (holds(claim, multihash, found))
        return;
    // A put that waits for room in the cache may yet be given up, so the claim takes it over.
    if (found->put != NULL && found->put->counted_in == &store->uncommitted.waiting_cache) {
        change_set_claim(found->put, claim);
        change_count_in(found->put, &store->uncommitted.held);
        task_wake(&store->task);
        return;
    }
    struct change *change = change_of_block(store, CHANGE_HOLD, multihash, &found->entry);
    change_set_claim(change, claim);
    change_submit(store, change);
}

enum store_result store_claim_add(struct store_claim *claim, struct task *task,
                                  const struct cid *cid, struct store_entry *entry)
{
    struct store *store = claim->store;
    if (claim->is_pinned)
        return STORE_MISSING;
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    struct found_block found;
    const bool is_found = read_find(store, cid_multihash(cid), &found);
    if (is_found)
        hold(claim, cid_multihash(cid), &found);
    if (entry != NULL)
        *entry = entry_describe(&found.entry);
    store_release(store);
    return is_found ? STORE_DONE : STORE_MISSING;
}

// What is waiting beyond the size of the cache would be written only to be evicted.
static void shed_waiting_cache(struct store *store)
{
    LIST_EACH (struct change, change, &store->queue.incoming, link) {
        if (amount_charge(store->uncommitted.waiting_cache) <= store->cache_bytes)
            break;
        if (change->counted_in == &store->uncommitted.waiting_cache)
            change_discard(store, change);
    }
}

static struct change *submit_put(struct store *store, struct block *block,
                                 struct store_claim *claim, const struct block_record *entry)
{
    struct change *put = change_of_block(store, CHANGE_PUT, cid_multihash(&block->cid), entry);
    // An inline block stays in memory until a pass reaches it, and must not keep its message
    // there.
    const bool is_copied = is_inline(entry->size) && block->backing->length > entry->size;
    put->block = is_copied ? block_new(&block->cid, block->data, NULL) : block_retain(block);
    if (claim != NULL)
        change_set_claim(put, claim);
    change_submit(store, put);
    return put;
}

static void put_new(struct store *store, struct block *block, struct store_claim *claim,
                    bool is_held)
{
    const struct block_record entry = {
        .size = (uint32_t)block->data.length,
        .flags = block_is_dag_pb_leaf(block->data) ? ENTRY_DAG_PB_LEAF : 0,
    };
    const bool is_cache = claim == NULL && !is_held;
    change_count_in(submit_put(store, block, claim, &entry),
                    is_cache ? &store->uncommitted.waiting_cache : &store->uncommitted.held);
    if (is_cache)
        shed_waiting_cache(store);
}

// Whoever puts a block may then delete the original, so a stored copy is checked, not trusted.
static void put_again(struct store_claim *claim, struct block *block,
                      const struct found_block *found)
{
    struct store *store = claim->store;
    const struct view multihash = cid_multihash(&block->cid);
    struct view data;
    if (found->put != NULL || holds(claim, multihash, found) ||
        (is_inline(found->entry.size) && read_inline(store, multihash, &found->entry, &data)))
        hold(claim, multihash, found);
    else
        submit_put(store, block, claim, &found->entry)->has_old_copy = true;
}

enum store_result store_put(struct store *store, struct task *task, struct block *block,
                            struct store_claim *claim_or_null, struct error *error)
{
    struct store_claim *claim = claim_or_null;
    if (claim != NULL && !claim_check_takes_more(claim, error))
        return STORE_FAILED;
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    const struct view multihash = cid_multihash(&block->cid);
    struct found_block found;
    if (!read_find(store, multihash, &found))
        put_new(store, block, claim, found.entry.holds > 0);
    else if (claim != NULL)
        put_again(claim, block, &found);
    else
        read_note_use(store, multihash, &found);
    store_release(store);
    return STORE_DONE;
}

enum store_result store_sync(struct store_claim *claim, struct task *task, struct store_op **op)
{
    struct store *store = claim->store;
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    struct change *change = change_new(store, CHANGE_SYNC);
    change_set_claim(change, claim);
    *op = change_submit_awaited(store, change, task);
    store_release(store);
    return STORE_STARTED;
}
