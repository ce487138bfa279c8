// Every change to a block withdraws its entry from the tables and totals that list it, alters the
// entry, and enters it again.
#include "blockstore/store/apply.h"

#include <string.h>
#include <sys/param.h>

static const struct view nothing = { (const uint8_t *)"", 0 };

uint32_t ledger_count_claims(struct txn *txn, struct view multihash)
{
    uint32_t count = 0;
    struct view value;
    for (struct key key = { 0 }; txn_next(txn, INDEX_CLAIMS, &key, &value);)
        count +=
            txn_has(txn, INDEX_HOLDS, key_of_hold(key_number(key_view(&key), NULL), multihash));
    return count;
}

static uint32_t count_holders(struct txn *txn, struct view multihash)
{
    uint32_t count = ledger_count_claims(txn, multihash);
    struct view value;
    struct pin_record pin;
    for (struct key key = { 0 }; txn_next(txn, INDEX_PINS, &key, &value);) {
        if (record_decode(value, &pin, sizeof pin))
            count += txn_has(txn, INDEX_HOLDS, key_of_hold(pin.holder, multihash));
    }
    return count;
}

static bool is_stored(const struct entry *entry)
{
    return (entry->flags & ENTRY_LOST) == 0;
}

// A block without a sound entry is lost.
static struct entry load(struct ledger *ledger, struct view multihash)
{
    struct entry entry;
    struct view value;
    if (!txn_get(ledger->txn, INDEX_BLOCKS, key_of(multihash), &value))
        return (struct entry){ .flags = ENTRY_LOST };
    if (entry_decode(multihash, value, &entry))
        return entry;
    return (struct entry){ .flags = ENTRY_LOST, .holds = count_holders(ledger->txn, multihash) };
}

static void withdraw(struct ledger *ledger, struct view multihash, const struct entry *entry)
{
    if (is_stored(entry) && entry->holds > 0) {
        amount_subtract(&ledger->totals.held, entry->size);
    } else if (is_stored(entry)) {
        amount_subtract(&ledger->totals.cached, entry->size);
        txn_delete(ledger->txn, INDEX_CACHE, key_of_number(entry->stamp));
    } else if (entry->holds > 0) {
        txn_delete(ledger->txn, INDEX_LOST, key_of(multihash));
    }
}

static void enter_in_cache(struct ledger *ledger, struct view multihash, const struct entry *entry)
{
    struct cache_record record = { .size = entry->size };
    memcpy(record.multihash, multihash.data, multihash.length);
    amount_add(&ledger->totals.cached, entry->size);
    txn_put(ledger->txn, INDEX_CACHE, key_of_number(entry->stamp),
            view_of(&record, sizeof record.size + multihash.length));
}

static void enter(struct ledger *ledger, struct view multihash, struct entry *entry, bool has_stamp)
{
    if (is_stored(entry) && entry->holds > 0) {
        amount_add(&ledger->totals.held, entry->size);
    } else if (is_stored(entry)) {
        if (!has_stamp)
            entry->stamp = totals_take_stamp(&ledger->totals, entry->size);
        enter_in_cache(ledger, multihash, entry);
    } else if (entry->holds > 0) {
        txn_put(ledger->txn, INDEX_LOST, key_of(multihash), nothing);
    } else {
        txn_delete(ledger->txn, INDEX_BLOCKS, key_of(multihash));
        return;
    }
    entry_seal(entry, multihash);
    txn_put(ledger->txn, INDEX_BLOCKS, key_of(multihash), view_of(entry, sizeof *entry));
}

static void add_to_segment(struct ledger *ledger, uint64_t location, int64_t bytes)
{
    const struct key key = key_of_number(location / SEGMENT_BYTES);
    uint64_t used = 0;
    txn_load(ledger->txn, INDEX_SEGMENTS, key, &used, sizeof used);
    used += (uint64_t)bytes;
    ledger->totals.segment_bytes += (uint64_t)bytes;
    if (used == 0)
        txn_delete(ledger->txn, INDEX_SEGMENTS, key);
    else
        txn_put(ledger->txn, INDEX_SEGMENTS, key, view_of(&used, sizeof used));
}

static void free_data(struct ledger *ledger, struct entry *entry)
{
    const uint64_t length = footprint_of(entry->size);
    if (!is_stored(entry))
        return;
    entry->flags |= ENTRY_LOST;
    if (is_inline(entry->size)) {
        txn_delete(ledger->txn, INDEX_INLINE, key_of_number(entry->location));
        return;
    }
    add_to_segment(ledger, entry->location, -(int64_t)length);
    txn_put(ledger->txn, INDEX_FREED, key_of_number(entry->location),
            view_of(&length, sizeof length));
}

static void set_data(struct ledger *ledger, struct entry *entry, const struct change *put)
{
    const uint32_t holds = entry->holds;
    free_data(ledger, entry);
    *entry = put->entry;
    entry->holds = holds;
    if (is_inline(entry->size)) {
        entry->location = ledger->totals.next_inline++;
        entry->checksum = checksum_of(put->multihash, put->block->data);
        txn_put(ledger->txn, INDEX_INLINE, key_of_number(entry->location), put->block->data);
    } else {
        add_to_segment(ledger, entry->location, (int64_t)footprint_of(entry->size));
    }
}

struct claim_record ledger_load_claim(struct ledger *ledger, uint64_t holder)
{
    struct claim_record claim = { 0 };
    txn_load(ledger->txn, INDEX_CLAIMS, key_of_number(holder), &claim, sizeof claim);
    return claim;
}

static bool add_hold(struct ledger *ledger, struct entry *entry, const struct change *change)
{
    const struct key key = key_of_hold(change->holder, change->multihash);
    if (txn_has(ledger->txn, INDEX_HOLDS, key))
        return false;
    txn_put(ledger->txn, INDEX_HOLDS, key, nothing);

    const uint32_t first_bytes = entry->holds++ == 0 ? change->entry.size : 0;
    struct claim_record claim = ledger_load_claim(ledger, change->holder);
    claim.blocks++;
    claim.bytes += change->entry.size;
    claim.first_bytes += first_bytes;
    ledger->totals.claimed_bytes += first_bytes;
    txn_put(ledger->txn, INDEX_CLAIMS, key_of_number(change->holder),
            view_of(&claim, sizeof claim));
    return true;
}

// Whether the block is still as it was when the change was made.
static bool applies_to(const struct change *change, const struct entry *entry)
{
    const bool is_cached = is_stored(entry) && entry->holds == 0;
    switch (change->kind) {
    case CHANGE_TOUCH:
        return is_cached;
    case CHANGE_EVICT:
        return is_cached && entry->stamp == change->entry.stamp;
    case CHANGE_DROP:
        return !is_stored(entry) ||
               (is_stored(&change->entry) && entry->location == change->entry.location);
    default:
        return true;
    }
}

void ledger_change_block(struct ledger *ledger, struct change *change)
{
    struct entry entry = load(ledger, change->multihash);
    if (!applies_to(change, &entry)) {
        // A record that leads to no such block must not be chosen again.
        if (change->kind == CHANGE_EVICT)
            txn_delete(ledger->txn, INDEX_CACHE, key_of_number(change->entry.stamp));
        return;
    }
    withdraw(ledger, change->multihash, &entry);
    if (change->kind == CHANGE_PUT)
        set_data(ledger, &entry, change);
    else if (change->kind == CHANGE_DROP || change->kind == CHANGE_EVICT)
        free_data(ledger, &entry);
    change->has_added_hold = change->holder != 0 && add_hold(ledger, &entry, change);
    enter(ledger, change->multihash, &entry, change->has_stamp);
}

// Returns the bytes that are no longer held.
static uint32_t release_hold(struct ledger *ledger, const struct key *key, struct view multihash)
{
    struct entry entry = load(ledger, multihash);
    txn_delete(ledger->txn, INDEX_HOLDS, *key);
    if (entry.holds == 0)
        return 0;
    withdraw(ledger, multihash, &entry);
    entry.holds--;
    enter(ledger, multihash, &entry, false);
    return entry.holds == 0 ? entry.size : 0;
}

void ledger_release(struct ledger *ledger, uint64_t holder)
{
    struct claim_record claim = ledger_load_claim(ledger, holder);
    ledger->totals.claimed_bytes -= claim.first_bytes;
    struct key key = key_of_number(holder);
    struct view value;
    struct view multihash;
    while (txn_next(ledger->txn, INDEX_HOLDS, &key, &value) &&
           key_number(key_view(&key), &multihash) == holder) {
        if (ledger->releases_left == 0) {
            ledger->totals.claimed_bytes += claim.first_bytes;
            txn_put(ledger->txn, INDEX_CLAIMS, key_of_number(holder),
                    view_of(&claim, sizeof claim));
            return;
        }
        ledger->releases_left--;
        const uint32_t released_bytes = release_hold(ledger, &key, multihash);
        claim.first_bytes -= MIN(claim.first_bytes, released_bytes);
    }
    txn_delete(ledger->txn, INDEX_CLAIMS, key_of_number(holder));
}
