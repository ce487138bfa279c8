// Pins and records, and the listings, which all read what has been committed.
#include "blockstore/store/apply.h"
#include "blockstore/store/state.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

_Static_assert(KEY_MAX_BYTES <= sizeof((struct store_cursor *)NULL)->key, "a cursor holds any key");

static enum store_result release_with(struct store *store, bool is_found)
{
    store_release(store);
    return is_found ? STORE_DONE : STORE_MISSING;
}

static struct change *change_of_pin(struct store *store, enum change_kind kind,
                                    const struct pin *pin)
{
    struct change *change = change_new(store, kind);
    buffer_append(&change->value, view_of(pin, sizeof *pin));
    return change;
}

enum store_result store_pin(struct store_claim *claim, struct task *task, const struct pin *pin,
                            bool replace, struct store_op **op)
{
    struct store *store = claim->store;
    struct error error;
    if (!claim_check_takes_more(claim, &error)) {
        *op = op_new(task);
        op_fail(*op, &error);
        return STORE_STARTED;
    }
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    struct change *change = change_of_pin(store, CHANGE_PIN, pin);
    change->replaces = replace;
    change_set_claim(change, claim);
    claim->is_pinned = true;
    *op = change_submit_awaited(store, change, task);
    store_release(store);
    return STORE_STARTED;
}

enum store_result store_unpin(struct store *store, struct task *task, const struct pin *pin,
                              struct store_op **op)
{
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    struct index_key key;
    if (!find_pin_key(store->snapshot, pin->name, &pin->root, &key))
        return release_with(store, false);
    *op = change_submit_awaited(store, change_of_pin(store, CHANGE_UNPIN, pin), task);
    store_release(store);
    return STORE_STARTED;
}

enum store_result store_find_pin(struct store *store, struct task *task, const char *name,
                                 struct pin *pin)
{
    if (!store_acquire(store, task))
        return STORE_LATER;
    struct index_key key;
    struct view value;
    uint64_t hold_set = 0;
    return release_with(store, find_pin_key(store->snapshot, name, NULL, &key) &&
                                   txn_get(store->snapshot, INDEX_PINS, key, &value) &&
                                   pin_decode(key_view(&key), value, pin, &hold_set));
}

static struct view cursor_view(const struct store_cursor *cursor)
{
    return view_of(cursor->key, MIN(cursor->length, sizeof cursor->key));
}

static void cursor_set(struct store_cursor *cursor, struct view key)
{
    memcpy(cursor->key, key.data, key.length);
    cursor->length = key.length;
}

// Moves to the next key that starts with `prefix`, which may be the prefix itself.
static bool next_within(struct store *store, enum index_table table, struct view prefix,
                        struct index_key *key, struct view *value)
{
    if (view_compare(key_view(key), prefix) < 0) {
        *key = key_of(prefix);
        if (txn_get(store->snapshot, table, *key, value))
            return true;
    }
    return txn_next(store->snapshot, table, key, value) && view_starts_with(key_view(key), prefix);
}

// A listing that has passed over much goes on in a later turn.
static enum store_result yield_listing(struct store *store, struct task *task)
{
    store_release(store);
    task_yield(task);
    return STORE_LATER;
}

enum store_result store_next_pin(struct store *store, struct task *task,
                                 const struct cid *root_or_null, enum audience asker,
                                 struct store_cursor *cursor, struct pin *pin)
{
    if (!store_acquire(store, task))
        return STORE_LATER;
    const struct index_key prefix =
        root_or_null == NULL ? (struct index_key){ 0 } : key_of_pin(root_or_null, "");
    struct index_key key = key_of(cursor_view(cursor));
    struct view value;
    uint64_t hold_set = 0;
    for (size_t passed = 0; passed < TASK_YIELD_EVERY_ITEMS; passed++) {
        if (!next_within(store, INDEX_PINS, key_view(&prefix), &key, &value))
            return release_with(store, false);
        cursor_set(cursor, key_view(&key));
        if (pin_decode(key_view(&key), value, pin, &hold_set) && pin->audience >= asker)
            return release_with(store, true);
    }
    return yield_listing(store, task);
}

enum store_result store_next_block(struct store *store, struct task *task, enum audience asker,
                                   struct store_cursor *cursor, struct cid *cid, bool *is_pinned)
{
    if (!store_acquire(store, task))
        return STORE_LATER;
    struct index_key key = key_of(cursor_view(cursor));
    struct view value;
    struct block_record entry;
    for (size_t passed = 0; passed < TASK_YIELD_EVERY_ITEMS; passed++) {
        if (!txn_next(store->snapshot, INDEX_BLOCKS, &key, &value))
            return release_with(store, false);
        const struct view multihash = key_view(&key);
        cursor_set(cursor, multihash);
        if (record_decode(value, &entry, sizeof entry) && entry.place != PLACE_NONE &&
            entry_audience(&entry) >= asker && raw_cid_decode(multihash, cid)) {
            *is_pinned = entry.holds > 0 && entry.holds > count_claims(store->snapshot, multihash);
            return release_with(store, true);
        }
    }
    return yield_listing(store, task);
}

enum store_result store_next_lost_block(struct store *store, struct task *task,
                                        struct store_cursor *cursor, struct cid *cid,
                                        enum audience *audience)
{
    if (!store_acquire(store, task))
        return STORE_LATER;
    struct index_key key = key_of(cursor_view(cursor));
    struct view value;
    bool is_found = false;
    while (!is_found && txn_next(store->snapshot, INDEX_LOST, &key, &value))
        is_found = raw_cid_decode(key_view(&key), cid);
    struct block_record entry = { 0 };
    txn_load(store->snapshot, INDEX_BLOCKS, key, &entry, sizeof entry);
    *audience = entry_audience(&entry);
    cursor_set(cursor, key_view(&key));
    return release_with(store, is_found);
}

enum store_result store_set_record(struct store *store, struct task *task, enum store_table table,
                                   struct view key, struct view value, struct store_op **op)
{
    assert(key.length > 0 && key.length <= UINT8_MAX);
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    const struct index_key whole_key = key_of_record(table, key);
    struct change *change = change_new(store, CHANGE_RECORD);
    buffer_append(&change->key, key_view(&whole_key));
    buffer_append(&change->value, value);
    if (op != NULL)
        *op = change_submit_awaited(store, change, task);
    else
        change_submit(store, change);
    store_release(store);
    return op != NULL ? STORE_STARTED : STORE_DONE;
}

bool store_load_record(struct store *store, enum store_table table, struct store_cursor *cursor,
                       struct buffer *value)
{
    struct index_key key = key_of_record(table, cursor_view(cursor));
    struct view found;
    if (!txn_next(store->snapshot, INDEX_RECORDS, &key, &found) || key.bytes[0] != table)
        return false;
    cursor_set(cursor, view_of(key.bytes + 1, key.length - 1));
    value->length = 0;
    buffer_append(value, found);
    return true;
}

enum store_result store_next_record(struct store *store, struct task *task, enum store_table table,
                                    struct store_cursor *cursor, struct buffer *value)
{
    if (!store_acquire(store, task))
        return STORE_LATER;
    return release_with(store, store_load_record(store, table, cursor, value));
}
