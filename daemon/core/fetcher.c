// A want moves along these lists:
//
//   unchecked -> reading ------------> ready
//       `------> missing -> arrived ---^
#include "daemon/core/fetcher.h"

#include "exchange/retrieval.h"
#include "runtime/base/table.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_READS = 8,
    HARMLESS_BYTES = 16 << 10,  // a wrong size hint for a block this small is let pass
    READ_AHEAD_BYTES = 4 << 20, // stored blocks are quick to get again, so few wait in memory
};

struct item {
    struct link link;
    struct want want;
    bool is_indexed; // found in the index, and claimed if there is a claim
    uint32_t size;
    struct store_op *read;
    struct block *block;
    struct error *error;

    struct table_entry entry; // of the first missing item with this CID
    struct list twins;        // the others, which share its fate
};

struct fetcher {
    struct block_source source;
    struct task task;
    struct node *node;
    struct task *reader;
    struct fetch_scope scope;
    struct store_claim *claim;
    bool skips_file_data;

    struct list urgent, unchecked, reading, missing, arrived, ready;
    struct table missing_by_cid;
    size_t want_count, held_bytes;
    struct retrieval *retrieval; // opened at the first miss
    struct cid root;
    bool has_root, is_paused, is_suspended;
    uint32_t least_size_hint; // the size of a block whose hint lied
    bool must_ask_again;      // with that hint
    struct timer store_deadline;
    struct error *taken_error;
};

static void enqueue(struct fetcher *lookup, struct item *item)
{
    list_append(item->want.urgent ? &lookup->urgent : &lookup->unchecked, &item->link);
    task_wake(&lookup->task);
}

static void hold(struct fetcher *lookup, struct item *item, struct block *block)
{
    item->block = block;
    item->size = (uint32_t)block->data.length;
    lookup->held_bytes += item->size;
}

static void make_ready(struct fetcher *lookup, struct item *item)
{
    list_append(&lookup->ready, &item->link);
    task_wake(lookup->reader);
}

static void fail_item(struct fetcher *lookup, struct item *item, const struct error *error)
{
    item->error = NEW(struct error);
    *item->error = *error;
    make_ready(lookup, item);
}

static struct block *take_block(struct fetcher *lookup, struct item *item)
{
    struct block *block = item->block;
    lookup->held_bytes -= block != NULL ? item->size : 0;
    item->block = NULL;
    return block;
}

static void regulate(struct fetcher *lookup)
{
    // Nothing more is asked for then, though what is on its way still comes.
    const bool is_full = lookup->held_bytes >= source_window(&lookup->source) / 2;
    if (lookup->retrieval != NULL && is_full != lookup->is_paused)
        fetch_pause(retrieval_fetch(lookup->retrieval), is_full);
    lookup->is_paused = is_full && lookup->retrieval != NULL;
}

// Moves every missing item with that CID to `items`.
static void take_missing(struct fetcher *lookup, const struct cid *cid, struct list *items)
{
    struct item *first = TABLE_FIND(&lookup->missing_by_cid, cid_bytes(cid), struct item, entry);
    if (first == NULL)
        return;
    table_remove(&lookup->missing_by_cid, &first->entry);
    list_append(items, &first->link);
    while (first->twins.head != NULL)
        list_append(items, first->twins.head);
}

// The peers were asked for far more than we thought, so those requests are taken back.
static void check_size_hint(struct fetcher *lookup, const struct want *want, size_t size)
{
    if (want->size_hint == 0 || size <= HARMLESS_BYTES ||
        size / 2 <= MAX(want->size_hint, lookup->least_size_hint))
        return;
    lookup->least_size_hint = (uint32_t)size;
    lookup->must_ask_again = true;
}

static void on_arrived(void *context, struct block *block)
{
    struct fetcher *lookup = context;
    struct list items = { 0 };
    take_missing(lookup, &block->cid, &items);
    for (struct item *item; (item = LIST_POP(&items, struct item, link)) != NULL;) {
        check_size_hint(lookup, &item->want, block->data.length);
        // Only size hints that lie get this far. The block is let go, and fetched again later.
        if (lookup->held_bytes >= source_window(&lookup->source) / 3 * 4) {
            enqueue(lookup, item);
        } else {
            hold(lookup, item, block_retain(block));
            list_append(&lookup->arrived, &item->link);
        }
    }
    regulate(lookup);
    task_wake(&lookup->task);
}

static void on_failed(void *context, const struct cid *cid, const struct error *error)
{
    struct fetcher *lookup = context;
    struct list items = { 0 };
    take_missing(lookup, cid, &items);
    log_debug("%s", error->message);
    while (items.head != NULL)
        fail_item(lookup, LIST_FIRST_OF(&items, struct item, link), error);
}

static void ask_network(struct fetcher *lookup, struct item *item)
{
    static const struct fetch_events events = { .arrived = on_arrived, .failed = on_failed };
    const struct want *want = &item->want;
    item->is_indexed = false;
    if (lookup->scope.offline) {
        struct error error;
        error_set(&error, STATUS_NOT_FOUND, "block %s is not in the store",
                  cid_format(&want->cid).text);
        fail_item(lookup, item, &error);
        return;
    }
    struct item *first =
        TABLE_FIND(&lookup->missing_by_cid, cid_bytes(&want->cid), struct item, entry);
    list_append(first != NULL ? &first->twins : &lookup->missing, &item->link);
    if (first != NULL)
        return;
    table_add(&lookup->missing_by_cid, &item->entry, cid_bytes(&want->cid));
    if (lookup->retrieval == NULL)
        lookup->retrieval =
            retrieval_open(lookup->node->exchange, &lookup->scope, &lookup->root, &events, lookup);
    fetch_want(retrieval_fetch(lookup->retrieval), &want->cid,
               MAX(want->size_hint, lookup->least_size_hint), want->urgent);
}

// These return false when the store asks to be called again later.

static bool check_store(struct fetcher *lookup, struct item *item)
{
    struct store *store = lookup->node->store;
    const struct cid *cid = &item->want.cid;
    enum store_result result = STORE_DONE;
    if (!item->is_indexed && (lookup->claim != NULL || item->want.links_only)) {
        struct store_entry entry = { 0 };
        result = lookup->claim != NULL ? store_claim_add(lookup->claim, &lookup->task, cid, &entry)
                                       : store_stat(store, &lookup->task, cid, &entry);
        item->is_indexed = result == STORE_DONE;
        if (item->is_indexed && item->want.links_only && block_is_leaf(cid, entry.is_dag_pb_leaf)) {
            item->size = entry.size;
            make_ready(lookup, item);
            return true;
        }
    }
    struct block *block = NULL;
    if (result == STORE_DONE)
        result = store_get(store, &lookup->task, cid, &block, &item->read);

    if (result == STORE_DONE) {
        hold(lookup, item, block);
        make_ready(lookup, item);
    } else if (result == STORE_STARTED) {
        list_append(&lookup->reading, &item->link);
    } else if (result != STORE_LATER) {
        ask_network(lookup, item);
    }
    return result != STORE_LATER;
}

static bool store_arrival(struct fetcher *lookup, struct item *item)
{
    struct block *block = item->block;
    struct error error;
    enum store_result result = STORE_MISSING;
    if (!lookup->skips_file_data || !block_is_leaf(&block->cid, block_is_dag_pb_leaf(block->data)))
        result = store_put(lookup->node->store, &lookup->task, block, lookup->claim, &error);

    if (result == STORE_DONE)
        exchange_block_added(lookup->node->exchange, block);
    if (result == STORE_FAILED && lookup->claim != NULL) {
        block_release(take_block(lookup, item));
        fail_item(lookup, item, &error);
    } else if (result != STORE_LATER) {
        make_ready(lookup, item);
    }
    return result != STORE_LATER;
}

static bool collect_reads(struct fetcher *lookup)
{
    const size_t before = lookup->reading.count;
    LIST_EACH (struct item, item, &lookup->reading, link) {
        struct error error;
        const enum store_result result = store_op_poll(item->read, &error);
        if (result == STORE_STARTED)
            continue;
        if (result == STORE_DONE) {
            hold(lookup, item, store_op_take_block(item->read));
            make_ready(lookup, item);
        } else if (result == STORE_FAILED) {
            fail_item(lookup, item, &error);
        } else {
            ask_network(lookup, item);
        }
        store_op_drop(item->read);
        item->read = NULL;
    }
    return lookup->reading.count < before;
}

static struct item *next_to_check(const struct fetcher *lookup)
{
    const size_t ahead_bytes = MIN(READ_AHEAD_BYTES, source_window(&lookup->source));
    if (lookup->is_suspended || lookup->reading.count >= MAX_READS ||
        (lookup->held_bytes >= ahead_bytes && lookup->ready.count > 0))
        return NULL;
    return LIST_FIRST_OF(lookup->urgent.count > 0 ? &lookup->urgent : &lookup->unchecked,
                         struct item, link);
}

// Takes back every want from the network, to be checked again.
static void leave_network(struct fetcher *lookup)
{
    struct list items = { 0 };
    while (lookup->missing.head != NULL)
        take_missing(lookup, &LIST_FIRST_OF(&lookup->missing, struct item, link)->want.cid, &items);
    for (struct link *link; (link = list_last(&items)) != NULL;) {
        retrieval_cancel(lookup->retrieval, &CONTAINER_OF(link, struct item, link)->want.cid);
        list_prepend(&lookup->unchecked, link);
    }
}

static void step(struct task *task)
{
    struct fetcher *lookup = CONTAINER_OF(task, struct fetcher, task);
    if (lookup->must_ask_again)
        leave_network(lookup);
    lookup->must_ask_again = false;
    bool has_moved = collect_reads(lookup);
    bool is_refused = false;
    while (!is_refused) {
        struct item *arrival = LIST_FIRST_OF(&lookup->arrived, struct item, link);
        struct item *item = arrival != NULL ? arrival : next_to_check(lookup);
        if (item == NULL)
            break;
        is_refused = arrival != NULL ? !store_arrival(lookup, item) : !check_store(lookup, item);
        has_moved |= !is_refused;
    }
    regulate(lookup);

    if (!is_refused && lookup->reading.count == 0)
        timer_stop(&lookup->store_deadline);
    else if (has_moved || !timer_is_running(&lookup->store_deadline))
        timer_start(&lookup->store_deadline, store_timeout_ms(&lookup->scope));
}

// A timer of the loop, so it fires whatever keeps the task from getting on.
static void on_store_deadline(struct timer *timer)
{
    struct fetcher *lookup = CONTAINER_OF(timer, struct fetcher, store_deadline);
    struct list *const stuck[] = { &lookup->arrived, &lookup->reading, &lookup->urgent,
                                   &lookup->unchecked };
    for (size_t i = 0; i < COUNT_OF(stuck); i++) {
        LIST_EACH (struct item, item, stuck[i], link) {
            struct error error;
            error_set(&error, STATUS_STORAGE, "block %s: the store has not answered for %s",
                      cid_format(&item->want.cid).text,
                      text_of_duration(store_timeout_ms(&lookup->scope)).text);
            store_op_drop(item->read);
            item->read = NULL;
            block_release(take_block(lookup, item));
            fail_item(lookup, item, &error);
        }
    }
}

static void want_block(struct block_source *source, const struct want *want)
{
    struct fetcher *lookup = CONTAINER_OF(source, struct fetcher, source);
    struct item *item = NEW(struct item);
    item->want = *want;
    lookup->want_count++;

    struct error error;
    struct view data;
    if (!cid_check(&want->cid, &error)) {
        fail_item(lookup, item, &error);
    } else if (cid_known_data(&want->cid, &data)) {
        hold(lookup, item, block_new(&want->cid, data, NULL));
        make_ready(lookup, item);
    } else {
        if (!lookup->has_root)
            lookup->root = want->cid;
        lookup->has_root = true;
        enqueue(lookup, item);
    }
}

static bool take_delivery(struct block_source *source, struct delivery *delivery)
{
    struct fetcher *lookup = CONTAINER_OF(source, struct fetcher, source);
    struct item *item = LIST_POP(&lookup->ready, struct item, link);
    if (item == NULL)
        return false;
    free(lookup->taken_error);
    lookup->taken_error = item->error;
    *delivery =
        (struct delivery){ item->want.tag, item->size, take_block(lookup, item), item->error };
    free(item);
    lookup->want_count--;
    task_wake(&lookup->task);
    return true;
}

static void cancel_wants(struct block_source *source)
{
    struct fetcher *lookup = CONTAINER_OF(source, struct fetcher, source);
    leave_network(lookup);
    struct list *const all[] = { &lookup->urgent, &lookup->unchecked, &lookup->reading,
                                 &lookup->arrived, &lookup->ready };
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        for (struct item *item; (item = LIST_POP(all[i], struct item, link)) != NULL;) {
            store_op_drop(item->read);
            block_release(take_block(lookup, item));
            free(item->error);
            free(item);
        }
    }
    lookup->want_count = 0;
    timer_stop(&lookup->store_deadline);
    regulate(lookup);
}

void fetcher_suspend(struct fetcher *lookup, bool suspended)
{
    if (suspended)
        leave_network(lookup);
    if (suspended != lookup->is_suspended)
        task_wake(&lookup->task);
    lookup->is_suspended = suspended;
}

struct fetcher *fetcher_open(struct node *node, const struct fetcher_options *options,
                             struct task *reader)
{
    struct fetcher *lookup = NEW(struct fetcher);
    *lookup = (struct fetcher){
        .source = { .want = want_block, .take = take_delivery, .cancel = cancel_wants },
        .node = node,
        .reader = reader,
        .claim = options->claim,
        .skips_file_data = options->skips_file_data,
    };
    lookup->has_root = options->root != NULL;
    if (lookup->has_root)
        lookup->root = *options->root;
    fetch_scope_copy(&lookup->scope, options->scope);
    exchange_settle_scope(node->exchange, &lookup->scope);
    task_init(&lookup->task, node->runtime, step);
    timer_init(&lookup->store_deadline, node->runtime, on_store_deadline);
    return lookup;
}

void fetcher_close(struct fetcher *lookup)
{
    if (lookup == NULL)
        return;
    cancel_wants(&lookup->source);
    if (lookup->retrieval != NULL)
        retrieval_close(lookup->retrieval);
    task_cancel(&lookup->task);
    fetch_scope_fini(&lookup->scope);
    free(lookup->taken_error);
    free(lookup);
}

struct block_source *fetcher_source(struct fetcher *lookup)
{
    return &lookup->source;
}

size_t fetcher_want_count(const struct fetcher *lookup)
{
    return lookup->want_count;
}

size_t fetcher_ready_count(const struct fetcher *lookup)
{
    return lookup->ready.count;
}

uint32_t fetcher_active_sources(const struct fetcher *lookup)
{
    return lookup->retrieval != NULL ? fetch_active_sources(retrieval_fetch(lookup->retrieval)) : 0;
}
