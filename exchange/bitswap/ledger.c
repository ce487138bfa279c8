#include "exchange/bitswap/ledger.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WANTS_PER_PARTNER = 8192, // Kubo asks for all of a node's children at once
    MAX_WANTS = 200 * 1024,
    ASSURED_WANTS = 64, // of a partner, however many the others hold
};

struct awaited {
    struct table_entry entry;
    struct list wants;
    uint8_t multihash[];
};

static size_t heap_count(const struct ledger *ledger)
{
    return ledger->queue.length / sizeof(void *);
}

static struct held_want **heap_at(const struct ledger *ledger, size_t place)
{
    return (struct held_want **)(void *)ledger->queue.data + (place - 1);
}

static bool goes_before(const struct held_want *a, const struct held_want *b)
{
    return a->priority != b->priority ? a->priority > b->priority : a->arrival < b->arrival;
}

static void heap_put(const struct ledger *ledger, size_t place, struct held_want *want)
{
    *heap_at(ledger, place) = want;
    want->heap_place = (uint32_t)place;
}

// Fills the hole at `place` with the want, moving others up or down to keep the order.
static void heap_fill(const struct ledger *ledger, size_t place, struct held_want *want)
{
    for (; place > 1 && goes_before(want, *heap_at(ledger, place / 2)); place /= 2)
        heap_put(ledger, place, *heap_at(ledger, place / 2));
    for (size_t child; (child = 2 * place) <= heap_count(ledger); place = child) {
        if (child < heap_count(ledger) &&
            goes_before(*heap_at(ledger, child + 1), *heap_at(ledger, child)))
            child++;
        if (!goes_before(*heap_at(ledger, child), want))
            break;
        heap_put(ledger, place, *heap_at(ledger, child));
    }
    heap_put(ledger, place, want);
}

struct held_want *ledger_first(const struct partner *partner)
{
    return heap_count(&partner->ledger) > 0 ? *heap_at(&partner->ledger, 1) : NULL;
}

struct cid held_want_cid(const struct held_want *want)
{
    struct cid cid;
    struct error error;
    const bool is_valid = cid_decode(view_of(want->cid, want->cid_length), &cid, &error);
    assert(is_valid); // message_visit has read it before
    (void)is_valid;
    return cid;
}

static void stop_awaiting(struct held_want *want)
{
    struct awaited *awaited = OWNER_OF(want->in_awaited.list, struct awaited, wants);
    list_remove(&want->in_awaited);
    if (awaited != NULL && awaited->wants.count == 0) {
        table_remove(&want->partner->engine->awaited, &awaited->entry);
        free(awaited);
    }
}

void held_want_dequeue(struct held_want *want)
{
    struct ledger *ledger = &want->partner->ledger;
    if (want->heap_place > 0) {
        struct held_want *last = *heap_at(ledger, heap_count(ledger));
        ledger->queue.length -= sizeof(void *);
        if (last != want)
            heap_fill(ledger, want->heap_place, last);
        want->heap_place = 0;
    }
    store_op_drop(want->read);
    want->read = NULL;
    list_remove(&want->link);
    stop_awaiting(want);
}

void held_want_enqueue(struct held_want *want)
{
    struct ledger *ledger = &want->partner->ledger;
    held_want_dequeue(want);
    if (want->wants_have) {
        list_append(&ledger->probes, &want->link);
        return;
    }
    buffer_append(&ledger->queue, view_of(&want, sizeof(void *)));
    heap_fill(ledger, heap_count(ledger), want);
}

void held_want_await(struct held_want *want, const struct cid *cid)
{
    struct table *table = &want->partner->engine->awaited;
    const struct view multihash = cid_multihash(cid);
    held_want_dequeue(want);
    struct awaited *awaited = TABLE_FIND(table, multihash, struct awaited, entry);
    if (awaited == NULL) {
        awaited = memory_zeroed(1, sizeof *awaited + multihash.length);
        memcpy(awaited->multihash, multihash.data, multihash.length);
        table_add(table, &awaited->entry, view_of(awaited->multihash, multihash.length));
    }
    list_append(&awaited->wants, &want->in_awaited);
    list_append(&want->partner->ledger.misses, &want->link);
}

struct held_want *ledger_awaiting(const struct engine *engine, const struct cid *cid)
{
    const struct awaited *awaited =
        TABLE_FIND(&engine->awaited, cid_multihash(cid), struct awaited, entry);
    return awaited != NULL ? LIST_FIRST_OF(&awaited->wants, struct held_want, in_awaited) : NULL;
}

void held_want_free(struct held_want *want)
{
    table_remove(&want->partner->ledger.wants, &want->entry);
    want->partner->engine->want_count--;
    struct error ignored;
    if (want->read != NULL && store_op_poll(want->read, &ignored) == STORE_STARTED) {
        want->partner = NULL;
        return;
    }
    held_want_dequeue(want);
    free(want);
}

void abandoned_read_free(struct held_want *want)
{
    store_op_drop(want->read);
    list_remove(&want->link);
    free(want);
}

void ledger_clear(struct partner *partner)
{
    TABLE_EACH (struct held_want, want, &partner->ledger.wants, entry)
        held_want_free(want);
    buffer_fini(&partner->ledger.queue);
}

static bool make_room(struct partner *partner)
{
    const size_t allowed =
        partner->engine->want_count < MAX_WANTS ? MAX_WANTS_PER_PARTNER : ASSURED_WANTS;
    if (table_count(&partner->ledger.wants) < allowed)
        return true;
    struct held_want *oldest = LIST_FIRST_OF(&partner->ledger.misses, struct held_want, link);
    if (oldest == NULL)
        return false;
    held_want_free(oldest);
    return true;
}

static void add_want(struct partner *partner, const struct wantlist_entry *entry)
{
    struct held_want *want = memory_zeroed(1, sizeof *want + entry->cid.length);
    want->partner = partner;
    want->arrival = partner->ledger.arrivals++;
    want->priority = entry->priority;
    want->wants_have = entry->wants_have;
    want->wants_dont_have = entry->wants_dont_have;
    want->cid_length = (uint8_t)entry->cid.length;
    memcpy(want->cid, entry->cid.data, entry->cid.length);
    table_add(&partner->ledger.wants, &want->entry, view_of(want->cid, want->cid_length));
    partner->engine->want_count++;
    held_want_enqueue(want);
}

// A repeat never weakens a want, nor costs it its place; a repeated miss is answered again.
static void repeat_want(struct held_want *want, const struct wantlist_entry *entry)
{
    want->wants_dont_have |= entry->wants_dont_have;
    if (want->read != NULL)
        return;
    held_want_dequeue(want);
    if (want->wants_have || entry->priority > want->priority)
        want->priority = entry->priority;
    want->wants_have &= entry->wants_have;
    held_want_enqueue(want);
}

// Kubo repeats its wants every 30 s, which on a slow link is often in the middle of the answer.
static bool is_being_sent(const struct partner *partner, struct view cid)
{
    return partner->lanes[LANE_BLOCKS].queued_bytes > 0 &&
           view_equal(cid, cid_bytes(&partner->ledger.last_queued));
}

void ledger_take_entry(struct partner *partner, const struct wantlist_entry *entry)
{
    struct held_want *want =
        TABLE_FIND(&partner->ledger.wants, entry->cid, struct held_want, entry);
    if (want != NULL && entry->is_cancel)
        held_want_free(want);
    else if (want != NULL)
        repeat_want(want, entry);
    else if (!entry->is_cancel && !is_being_sent(partner, entry->cid) && make_room(partner))
        add_want(partner, entry);
}
