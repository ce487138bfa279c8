#include "blockstore/store/apply.h"

#include <string.h>

void ledger_review_segment(struct ledger *ledger, uint64_t segment)
{
    const uint64_t no_length = 0;
    txn_put(ledger->txn, INDEX_FREED, key_of_number(segment * SEGMENT_BYTES),
            view_of(&no_length, sizeof no_length));
}

void ledger_begin(struct ledger *ledger, uint64_t tail)
{
    txn_clear(ledger->txn, INDEX_FREED);
    // A segment that was emptied while it was the last can go now that it is not.
    for (uint64_t at = ledger->totals.tail / SEGMENT_BYTES; at < tail / SEGMENT_BYTES; at++)
        ledger_review_segment(ledger, at);
    ledger->totals.tail = tail;
}

void ledger_end(struct ledger *ledger)
{
    struct totals before = { 0 };
    txn_load(ledger->txn, INDEX_TOTALS, key_of_number(0), &before, sizeof before);
    totals_seal(&ledger->totals);
    if (memcmp(&before, &ledger->totals, sizeof before) != 0)
        txn_put(ledger->txn, INDEX_TOTALS, key_of_number(0),
                view_of(&ledger->totals, sizeof before));
}

static struct error *refuse(struct change *change)
{
    change->refusal = NEW(struct error);
    return change->refusal;
}

static bool check_claim_is_whole(struct ledger *ledger, struct change *change)
{
    struct view value;
    for (struct key lost = { 0 }; txn_next(ledger->txn, INDEX_LOST, &lost, &value);) {
        if (txn_has(ledger->txn, INDEX_HOLDS, key_of_hold(change->holder, key_view(&lost))))
            return FAIL(refuse(change), STATUS_STORAGE,
                        "block %s was damaged or could not be written; try again",
                        multihash_format(key_view(&lost)).text);
    }
    return true;
}

bool ledger_find_pin(struct txn *txn, const char *name, const struct cid *root, struct key *key)
{
    struct view value;
    if (name[0] == '\0' && root != NULL)
        *key = key_of_pin(root, "");
    else if (txn_get(txn, INDEX_NAMES, key_of(view_of_string(name)), &value))
        *key = key_of(value);
    else
        return false;
    return txn_has(txn, INDEX_PINS, *key);
}

// Returns the holder, which a small pin has left by then.
static uint64_t remove_pin(struct ledger *ledger, struct key key, const char *name)
{
    struct pin_record pin = { 0 };
    txn_load(ledger->txn, INDEX_PINS, key, &pin, sizeof pin);
    txn_delete(ledger->txn, INDEX_PINS, key);
    txn_delete(ledger->txn, INDEX_NAMES, key_of(view_of_string(name)));
    ledger->totals.pins--;
    // It is a claim until it has let go, so that rebuilding a damaged entry still counts its hold.
    txn_put(ledger->txn, INDEX_CLAIMS, key_of_number(pin.holder),
            view_of(&(struct claim_record){ 0 }, sizeof(struct claim_record)));
    ledger_release(ledger, pin.holder);
    return pin.holder;
}

static bool make_way_for_pin(struct ledger *ledger, struct change *change, const struct pin *pin,
                             struct view key)
{
    struct key old_key;
    if (!ledger_find_pin(ledger->txn, pin->name, &pin->root, &old_key))
        return true;
    const bool is_same_root = view_equal(key_view(&old_key), key);
    if (!is_same_root && !change->replaces)
        return FAIL(refuse(change), STATUS_USAGE,
                    "the name \"%s\" belongs to a pin of other content; --replace moves it",
                    pin->name);
    const uint64_t holder = remove_pin(ledger, old_key, pin->name);
    change->released_holder = is_same_root ? 0 : holder;
    return true;
}

static void add_pin(struct ledger *ledger, struct change *change, const struct pin *pin)
{
    const struct key key = key_of_pin(&pin->root, pin->name);
    if (!check_claim_is_whole(ledger, change) ||
        !make_way_for_pin(ledger, change, pin, key_view(&key)))
        return;
    const struct claim_record claim = ledger_load_claim(ledger, change->holder);
    const struct pin_record record = { change->holder, claim.blocks, claim.bytes,
                                       pin->root.version };
    txn_delete(ledger->txn, INDEX_CLAIMS, key_of_number(change->holder));
    txn_put(ledger->txn, INDEX_PINS, key, view_of(&record, sizeof record));
    if (pin->name[0] != '\0')
        txn_put(ledger->txn, INDEX_NAMES, key_of(view_of_string(pin->name)), key_view(&key));
    ledger->totals.claimed_bytes -= claim.first_bytes;
    ledger->totals.pins++;
}

static void unpin(struct ledger *ledger, struct change *change, const struct pin *pin)
{
    struct key key;
    change->is_missing = !ledger_find_pin(ledger->txn, pin->name, &pin->root, &key);
    if (!change->is_missing && pin->root.length > 0) {
        const struct key meant = key_of_pin(&pin->root, pin->name);
        change->is_missing = !view_equal(key_view(&key), key_view(&meant));
    }
    if (!change->is_missing)
        change->released_holder = remove_pin(ledger, key, pin->name);
}

static void set_record(struct ledger *ledger, const struct change *change)
{
    const struct key key = key_of(buffer_view(&change->key));
    if (change->value.length == 0)
        txn_delete(ledger->txn, INDEX_RECORDS, key);
    else
        txn_put(ledger->txn, INDEX_RECORDS, key, buffer_view(&change->value));
}

static void recount(struct totals *totals, const struct recount *correction)
{
    totals->held = amount_sum(totals->held, correction->held);
    totals->cached = amount_sum(totals->cached, correction->cached);
}

void ledger_apply(struct ledger *ledger, struct change *change)
{
    const void *value = change->value.data;
    switch (change->kind) {
    case CHANGE_PUT:
    case CHANGE_HOLD:
    case CHANGE_TOUCH:
    case CHANGE_DROP:
    case CHANGE_EVICT:
        ledger_change_block(ledger, change);
        break;
    case CHANGE_UNLIST:
        txn_delete(ledger->txn, INDEX_CACHE, key_of_number(change->entry.stamp));
        break;
    case CHANGE_SYNC:
        if (change->holder != 0)
            check_claim_is_whole(ledger, change);
        break;
    case CHANGE_PIN:
        add_pin(ledger, change, value);
        break;
    case CHANGE_UNPIN:
        unpin(ledger, change, value);
        break;
    case CHANGE_RECORD:
        set_record(ledger, change);
        break;
    case CHANGE_RECOUNT:
        recount(&ledger->totals, value);
        break;
    }
}
