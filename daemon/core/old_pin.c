#include "daemon/core/old_pin.h"

#include "blockstore/ipld/dag_walk.h"
#include "daemon/core/fetcher.h"
#include "exchange/delta/file_parts.h"
#include "exchange/delta/query.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct old_pin {
    struct old_data old;
    struct core *core;
    struct task task;
    struct cid root;
    uint64_t timeout_ms;
    struct fetcher *fetcher; // these two while it is listed
    struct dag_walk *walk;

    struct list reads;
    bool has_part;
    struct old_part part; // of the first read
    struct store_op *op;
    struct block *last; // the next read often starts in it
};

static struct old_pin *pin_of(struct old_data *old)
{
    return CONTAINER_OF(old, struct old_pin, old);
}

static void end_walk(struct old_pin *pin)
{
    dag_walk_free(pin->walk);
    fetcher_close(pin->fetcher);
    pin->walk = NULL;
    pin->fetcher = NULL;
}

static void walk_on(struct old_pin *pin)
{
    enum walk_step step = WALK_ITEM;
    for (unsigned items = 0; step == WALK_ITEM && items < TASK_YIELD_EVERY_ITEMS; items++) {
        struct dag_item item;
        struct error error;
        struct view body;
        step = dag_walk_next(pin->walk, &item, &error);
        if (step == WALK_ITEM && item.missing == NULL &&
            (item.block == NULL || leaf_body(item.block, &body)) &&
            !old_data_add(&pin->old, cid_bytes(item.cid),
                          leaf_body_bytes(item.cid->codec, item.size)))
            step = WALK_DONE;
    }
    if (step == WALK_ITEM || step == WALK_BUSY)
        task_yield(&pin->task);
    if (step == WALK_DONE || step == WALK_FAILED) {
        end_walk(pin);
        old_data_listed(&pin->old);
    }
}

// Makes `last` the part's block, or NULL. False if the task is to wait.
static bool load_part(struct old_pin *pin)
{
    if (pin->last != NULL && view_equal(cid_bytes(&pin->last->cid), pin->part.name))
        return true;
    block_release(pin->last);
    pin->last = NULL;
    struct cid cid;
    struct error error;
    enum store_result result = STORE_STARTED;
    if (pin->op == NULL)
        result = cid_decode(pin->part.name, &cid, &error)
                     ? store_get(pin->core->store, &pin->task, &cid, AUDIENCE_OWNER, &pin->last,
                                 &pin->op)
                     : STORE_MISSING;
    if (result != STORE_STARTED)
        return result != STORE_LATER;
    result = store_op_poll(pin->op, &error);
    if (result == STORE_STARTED)
        return false;
    pin->last = result == STORE_DONE ? store_op_take_block(pin->op) : NULL;
    store_op_drop(pin->op);
    pin->op = NULL;
    return true;
}

static void fill_part(struct old_pin *pin)
{
    const struct old_part *part = &pin->part;
    struct view body;
    if (pin->last != NULL && leaf_body(pin->last, &body) &&
        part->offset + part->length <= body.length)
        memcpy(part->out, body.data + part->offset, part->length);
    else
        memset(part->out, 0, part->length);
    pin->has_part = false;
}

static void step(struct task *task)
{
    struct old_pin *pin = CONTAINER_OF(task, struct old_pin, task);
    if (pin->walk != NULL)
        walk_on(pin);
    for (struct old_read *read;
         (read = LIST_FIRST_OF(&pin->reads, struct old_read, link)) != NULL;) {
        pin->has_part = pin->has_part || old_read_next(read, &pin->part);
        if (!pin->has_part)
            old_read_end(LIST_POP(&pin->reads, struct old_read, link));
        else if (load_part(pin))
            fill_part(pin);
        else
            return;
    }
}

static void start_listing(struct old_data *old)
{
    struct old_pin *pin = pin_of(old);
    const struct fetch_scope scope = { .offline = true, .timeout_ms = pin->timeout_ms };
    pin->fetcher =
        fetcher_open(pin->core, &(struct fetcher_options){ .scope = &scope }, &pin->task);
    pin->walk = dag_walk_new(
        fetcher_source(pin->fetcher), &pin->root,
        (struct dag_walk_options){ .ordered = true, .links_only = true, .keep_going = true });
    task_wake(&pin->task);
}

static void start_reading(struct old_read *read)
{
    list_append(&pin_of(read->old)->reads, &read->link);
    task_wake(&pin_of(read->old)->task);
}

static void close_pin(struct old_data *old)
{
    struct old_pin *pin = pin_of(old);
    end_walk(pin);
    store_op_drop(pin->op);
    block_release(pin->last);
    pin->last = NULL;
    if (pin->has_part)
        fill_part(pin);
    while (pin->reads.count > 0)
        old_read_end(LIST_POP(&pin->reads, struct old_read, link));
    task_cancel(&pin->task);
}

static void free_pin(struct old_data *old)
{
    free(pin_of(old));
}

struct old_data *old_pin_new(struct core *core, const struct cid *root, uint64_t timeout_ms)
{
    static const struct old_data_kind kind = { start_listing, start_reading, close_pin, free_pin };
    struct old_pin *pin = NEW(struct old_pin);
    *pin = (struct old_pin){ .core = core, .root = *root, .timeout_ms = timeout_ms };
    old_data_init(&pin->old, &kind, core->runtime);
    task_init(&pin->task, core->runtime, step);
    return &pin->old;
}
