// Every change to a block withdraws its entry from the tables and totals that list it, alters the
// entry, and enters it again.
#include "blockstore/store/apply.h"

#include <string.h>
#include <sys/param.h>

static const struct view nothing = { (const uint8_t *)"", 0 };

uint32_t count_claims(struct txn *txn, struct view multihash)
{
    uint32_t count = 0;
    struct view value;
    for (struct index_key key = { 0 }; txn_next(txn, INDEX_CLAIMS, &key, &value);)
        count +=
            txn_has(txn, INDEX_HOLDS, key_of_hold(key_number(key_view(&key), NULL), multihash));
    return count;
}

static uint32_t count_hold_sets(struct txn *txn, struct view multihash)
{
    uint32_t count = count_claims(txn, multihash);
    struct view value;
    struct pin_record pin;
    for (struct index_key key = { 0 }; txn_next(txn, INDEX_PINS, &key, &value);) {
        if (record_decode(value, &pin, sizeof pin))
            count += txn_has(txn, INDEX_HOLDS, key_of_hold(pin.hold_set, multihash));
    }
    return count;
}

static bool is_stored(const struct block_record *entry)
{
    return (entry->flags & ENTRY_LOST) == 0;
}

// A block without a sound entry is lost.
static struct block_record load(struct index_update *update, struct view multihash)
{
    struct block_record entry;
    struct view value;
    if (!txn_get(update->txn, INDEX_BLOCKS, key_of(multihash), &value))
        return (struct block_record){ .flags = ENTRY_LOST };
    if (entry_decode(multihash, value, &entry))
        return entry;
    return (struct block_record){ .flags = ENTRY_LOST,
                                  .holds = count_hold_sets(update->txn, multihash) };
}

static void withdraw(struct index_update *update, struct view multihash,
                     const struct block_record *entry)
{
    if (is_stored(entry) && entry->holds > 0) {
        amount_subtract(&update->totals.held, entry->size);
    } else if (is_stored(entry)) {
        amount_subtract(&update->totals.cached, entry->size);
        txn_delete(update->txn, INDEX_CACHE, key_of_number(entry->lru_key));
    } else if (entry->holds > 0) {
        txn_delete(update->txn, INDEX_LOST, key_of(multihash));
    }
}

static void enter_in_cache(struct index_update *update, struct view multihash,
                           const struct block_record *entry)
{
    struct cache_record record = { .size = entry->size };
    memcpy(record.multihash, multihash.data, multihash.length);
    amount_add(&update->totals.cached, entry->size);
    txn_put(update->txn, INDEX_CACHE, key_of_number(entry->lru_key),
            view_of(&record, sizeof record.size + multihash.length));
}

static void enter(struct index_update *update, struct view multihash, struct block_record *entry,
                  bool has_lru_key)
{
    if (is_stored(entry) && entry->holds > 0) {
        amount_add(&update->totals.held, entry->size);
    } else if (is_stored(entry)) {
        if (!has_lru_key)
            entry->lru_key = totals_take_lru_key(&update->totals, entry->size);
        enter_in_cache(update, multihash, entry);
    } else if (entry->holds > 0) {
        txn_put(update->txn, INDEX_LOST, key_of(multihash), nothing);
    } else {
        txn_delete(update->txn, INDEX_BLOCKS, key_of(multihash));
        return;
    }
    entry_seal(entry, multihash);
    txn_put(update->txn, INDEX_BLOCKS, key_of(multihash), view_of(entry, sizeof *entry));
}

static void add_to_segment(struct index_update *update, uint64_t location, int64_t bytes)
{
    const struct index_key key = key_of_number(location / SEGMENT_BYTES);
    uint64_t used = 0;
    txn_load(update->txn, INDEX_SEGMENTS, key, &used, sizeof used);
    used += (uint64_t)bytes;
    update->totals.segment_bytes += (uint64_t)bytes;
    if (used == 0)
        txn_delete(update->txn, INDEX_SEGMENTS, key);
    else
        txn_put(update->txn, INDEX_SEGMENTS, key, view_of(&used, sizeof used));
}

static void free_data(struct index_update *update, struct block_record *entry)
{
    const uint64_t length = footprint_of(entry->size);
    if (!is_stored(entry))
        return;
    entry->flags |= ENTRY_LOST;
    if (is_inline(entry->size)) {
        txn_delete(update->txn, INDEX_INLINE, key_of_number(entry->location));
        return;
    }
    add_to_segment(update, entry->location, -(int64_t)length);
    txn_put(update->txn, INDEX_FREED, key_of_number(entry->location),
            view_of(&length, sizeof length));
}

static void set_data(struct index_update *update, struct block_record *entry,
                     const struct change *put)
{
    const uint32_t holds = entry->holds;
    free_data(update, entry);
    *entry = put->entry;
    entry->holds = holds;
    if (is_inline(entry->size)) {
        entry->location = update->totals.next_inline++;
        entry->checksum = checksum_of(put->multihash, put->block->data);
        txn_put(update->txn, INDEX_INLINE, key_of_number(entry->location), put->block->data);
    } else {
        add_to_segment(update, entry->location, (int64_t)footprint_of(entry->size));
    }
}

struct claim_record load_claim(struct index_update *update, uint64_t hold_set)
{
    struct claim_record claim = { 0 };
    txn_load(update->txn, INDEX_CLAIMS, key_of_number(hold_set), &claim, sizeof claim);
    return claim;
}

static bool add_hold(struct index_update *update, struct block_record *entry,
                     const struct change *change)
{
    const struct index_key key = key_of_hold(change->hold_set, change->multihash);
    if (txn_has(update->txn, INDEX_HOLDS, key))
        return false;
    txn_put(update->txn, INDEX_HOLDS, key, nothing);

    const uint32_t first_bytes = entry->holds++ == 0 ? change->entry.size : 0;
    struct claim_record claim = load_claim(update, change->hold_set);
    claim.blocks++;
    claim.bytes += change->entry.size;
    claim.first_bytes += first_bytes;
    update->totals.claimed_bytes += first_bytes;
    txn_put(update->txn, INDEX_CLAIMS, key_of_number(change->hold_set),
            view_of(&claim, sizeof claim));
    return true;
}

// Whether the block is still as it was when the change was made.
static bool applies_to(const struct change *change, const struct block_record *entry)
{
    const bool is_cached = is_stored(entry) && entry->holds == 0;
    switch (change->kind) {
    case CHANGE_TOUCH:
        return is_cached;
    case CHANGE_EVICT:
        return is_cached && entry->lru_key == change->entry.lru_key;
    case CHANGE_DROP:
        return !is_stored(entry) ||
               (is_stored(&change->entry) && entry->location == change->entry.location);
    default:
        return true;
    }
}

void apply_block_change(struct index_update *update, struct change *change)
{
    struct block_record entry = load(update, change->multihash);
    if (!applies_to(change, &entry)) {
        // A record that leads to no such block must not be chosen again.
        if (change->kind == CHANGE_EVICT)
            txn_delete(update->txn, INDEX_CACHE, key_of_number(change->entry.lru_key));
        return;
    }
    withdraw(update, change->multihash, &entry);
    if (change->kind == CHANGE_PUT)
        set_data(update, &entry, change);
    else if (change->kind == CHANGE_DROP || change->kind == CHANGE_EVICT)
        free_data(update, &entry);
    change->has_added_hold = change->hold_set != 0 && add_hold(update, &entry, change);
    enter(update, change->multihash, &entry, change->has_lru_key);
}

// Returns the bytes that are no longer held.
static uint32_t release_hold(struct index_update *update, const struct index_key *key,
                             struct view multihash)
{
    struct block_record entry = load(update, multihash);
    txn_delete(update->txn, INDEX_HOLDS, *key);
    if (entry.holds == 0)
        return 0;
    withdraw(update, multihash, &entry);
    entry.holds--;
    enter(update, multihash, &entry, false);
    return entry.holds == 0 ? entry.size : 0;
}

void apply_release(struct index_update *update, uint64_t hold_set)
{
    struct claim_record claim = load_claim(update, hold_set);
    update->totals.claimed_bytes -= claim.first_bytes;
    struct index_key key = key_of_number(hold_set);
    struct view value;
    struct view multihash;
    while (txn_next(update->txn, INDEX_HOLDS, &key, &value) &&
           key_number(key_view(&key), &multihash) == hold_set) {
        if (update->releases_left == 0) {
            update->totals.claimed_bytes += claim.first_bytes;
            txn_put(update->txn, INDEX_CLAIMS, key_of_number(hold_set),
                    view_of(&claim, sizeof claim));
            return;
        }
        update->releases_left--;
        const uint32_t released_bytes = release_hold(update, &key, multihash);
        claim.first_bytes -= MIN(claim.first_bytes, released_bytes);
    }
    txn_delete(update->txn, INDEX_CLAIMS, key_of_number(hold_set));
}
