#include "exchange/bitswap/ledger.h"

#include "exchange/delta/query.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WANTS_PER_PEER = 8192, // Kubo asks for all of a node's children at once
    MAX_WANTS = 200 * 1024,
    ASSURED_WANTS = 64, // of a peer, however many the others hold
    MAX_QUERY_BYTES_PER_PEER = 1 << 20,
    MAX_QUERY_BYTES = 8 << 20,
};

struct awaited {
    struct table_entry entry;
    struct list wants;
    uint8_t multihash[];
};

static bool goes_before(const struct heap_link *a_link, const struct heap_link *b_link)
{
    const struct held_want *a = CONTAINER_OF(a_link, struct held_want, in_queue);
    const struct held_want *b = CONTAINER_OF(b_link, struct held_want, in_queue);
    return a->priority != b->priority ? a->priority > b->priority : a->arrival < b->arrival;
}

struct held_want *ledger_first(const struct bitswap_peer *peer)
{
    return OWNER_OF(heap_first(&peer->ledger.queue), struct held_want, in_queue);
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
        table_remove(&want->peer->engine->awaited, &awaited->entry);
        free(awaited);
    }
}

void held_want_dequeue(struct held_want *want)
{
    heap_remove(&want->peer->ledger.queue, &want->in_queue, goes_before);
    store_op_drop(want->read);
    want->read = NULL;
    list_remove(&want->link);
    stop_awaiting(want);
}

void held_want_enqueue(struct held_want *want)
{
    struct ledger *ledger = &want->peer->ledger;
    held_want_dequeue(want);
    if (want->wants_have)
        list_append(&ledger->probes, &want->link);
    else
        heap_put(&ledger->queue, &want->in_queue, goes_before);
}

void held_want_await(struct held_want *want, const struct cid *cid)
{
    struct table *table = &want->peer->engine->awaited;
    const struct view multihash = cid_multihash(cid);
    held_want_dequeue(want);
    struct awaited *awaited = TABLE_FIND(table, multihash, struct awaited, entry);
    if (awaited == NULL) {
        awaited = memory_zeroed(1, sizeof *awaited + multihash.length);
        memcpy(awaited->multihash, multihash.data, multihash.length);
        table_add(table, &awaited->entry, view_of(awaited->multihash, multihash.length));
    }
    list_append(&awaited->wants, &want->in_awaited);
    list_append(&want->peer->ledger.misses, &want->link);
}

struct held_want *ledger_awaiting(const struct engine *engine, const struct cid *cid)
{
    const struct awaited *awaited =
        TABLE_FIND(&engine->awaited, cid_multihash(cid), struct awaited, entry);
    return awaited != NULL ? LIST_FIRST_OF(&awaited->wants, struct held_want, in_awaited) : NULL;
}

static size_t query_cost(const struct blob *query)
{
    return query != NULL ? sizeof *query + query->length : 0;
}

// One that there is no room for is answered with the whole block.
static void set_query(struct held_want *want, struct view query)
{
    struct ledger *ledger = &want->peer->ledger;
    struct engine *engine = want->peer->engine;
    const size_t old_cost = query_cost(want->query);
    const bool fits = query.length > 0 && query.length <= QUERY_MAX_BYTES &&
                      ledger->query_bytes < MAX_QUERY_BYTES_PER_PEER &&
                      engine->query_bytes < MAX_QUERY_BYTES;
    blob_release(want->query);
    want->query = fits ? blob_copy(query) : NULL;
    ledger->query_bytes += query_cost(want->query) - old_cost;
    engine->query_bytes += query_cost(want->query) - old_cost;
}

void held_want_free(struct held_want *want)
{
    set_query(want, view_of(NULL, 0));
    table_remove(&want->peer->ledger.wants, &want->entry);
    want->peer->engine->want_count--;
    struct error ignored;
    if (want->read != NULL && store_op_poll(want->read, &ignored) == STORE_STARTED) {
        want->peer = NULL;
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

void ledger_clear(struct bitswap_peer *peer)
{
    TABLE_EACH (struct held_want, want, &peer->ledger.wants, entry)
        held_want_free(want);
    heap_fini(&peer->ledger.queue);
}

static bool make_room(struct bitswap_peer *peer)
{
    const size_t allowed =
        peer->engine->want_count < MAX_WANTS ? MAX_WANTS_PER_PEER : ASSURED_WANTS;
    if (table_count(&peer->ledger.wants) < allowed)
        return true;
    struct held_want *oldest = LIST_FIRST_OF(&peer->ledger.misses, struct held_want, link);
    if (oldest == NULL)
        return false;
    held_want_free(oldest);
    return true;
}

static void add_want(struct bitswap_peer *peer, const struct wantlist_entry *entry)
{
    struct held_want *want = memory_zeroed(1, sizeof *want + entry->cid.length);
    want->peer = peer;
    want->arrival = peer->ledger.arrivals++;
    want->priority = entry->priority;
    want->wants_have = entry->wants_have;
    want->wants_dont_have = entry->wants_dont_have;
    want->cid_length = (uint8_t)entry->cid.length;
    memcpy(want->cid, entry->cid.data, entry->cid.length);
    table_add(&peer->ledger.wants, &want->entry, view_of(want->cid, want->cid_length));
    peer->engine->want_count++;
    set_query(want, entry->query);
    held_want_enqueue(want);
}

// A repeat never weakens a want, nor costs it its place; a repeated miss is answered again.
static void repeat_want(struct held_want *want, const struct wantlist_entry *entry)
{
    want->wants_dont_have |= entry->wants_dont_have;
    if (!entry->wants_have)
        set_query(want, entry->query);
    if (want->read != NULL)
        return;
    held_want_dequeue(want);
    if (want->wants_have || entry->priority > want->priority)
        want->priority = entry->priority;
    want->wants_have &= entry->wants_have;
    held_want_enqueue(want);
}

// Kubo repeats its wants every 30 s, which on a slow link is often in the middle of the answer.
static bool is_being_sent(const struct bitswap_peer *peer, struct view cid)
{
    return peer->outbounds[OUTBOUND_BLOCKS].queued_bytes > 0 &&
           view_equal(cid, cid_bytes(&peer->ledger.last_queued));
}

void ledger_take_entry(struct bitswap_peer *peer, const struct wantlist_entry *entry)
{
    struct held_want *want = TABLE_FIND(&peer->ledger.wants, entry->cid, struct held_want, entry);
    if (want != NULL && entry->is_cancel)
        held_want_free(want);
    else if (want != NULL)
        repeat_want(want, entry);
    else if (!entry->is_cancel && !is_being_sent(peer, entry->cid) && make_room(peer))
        add_want(peer, entry);
}
