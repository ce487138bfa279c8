// "pin_many": makes each of "pins", several at once, and lists each outcome with its "index".
//
// A pin first fetches its root, which says how much memory the rest may take: its weight. Many
// small pins, or a few large ones, go at once and share commits. A pin that gets nothing makes room
// for others, so that the missing ones share a timeout.
#include "blockstore/ipld/links.h"
#include "daemon/core/pinner.h"
#include "daemon/operations/operations.h"
#include "daemon/operations/pin_list.h"
#include "runtime/base/error_json.h"
#include "runtime/base/json_fields.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    WEIGHT_BYTES = 1 << 20,
    MAX_WEIGHT = SOURCE_WINDOW_BYTES / WEIGHT_BYTES,
    MAX_MOVING_WEIGHT = 64,
    // With the stalled ones. Where providers are searched for, each of those costs a search.
    MAX_NAMED_SOURCES_WEIGHT = 1024,
    MAX_SEARCHING_WEIGHT = 256,
    STALL_MS = 250,
};

struct pin_attempt {
    struct link link;
    struct task task;
    struct pin_batch *batch;
    size_t index;
    struct pinner_options options;
    struct fetcher *root_fetcher;
    struct pinner *pinner;
    uint64_t weight;
    uint64_t moved_ms, blocks;
    json_t *outcome;
};

struct pin_batch {
    struct call *call;
    const json_t *pins;
    size_t started_count;
    struct list active, sized, ended; // the sized ones wait for room
    uint64_t ended_bytes;
    struct timer tick;
};

static void let_go(struct pin_attempt *attempt)
{
    fetcher_close(attempt->root_fetcher);
    pinner_free(attempt->pinner);
    store_claim_close(attempt->options.claim);
    task_cancel(&attempt->task);
    attempt->root_fetcher = NULL;
    attempt->pinner = NULL;
    attempt->options.claim = NULL;
}

static void free_attempt(struct pin_attempt *attempt)
{
    let_go(attempt);
    list_remove(&attempt->link);
    json_decref(attempt->outcome);
    free(attempt);
}

static void move_to(struct pin_attempt *attempt, struct list *list)
{
    list_append(list, &attempt->link);
    attempt->moved_ms = runtime_now_ms(attempt->task.runtime);
    task_wake(&attempt->batch->call->task);
}

static void end(struct pin_attempt *attempt, json_t *outcome)
{
    attempt->outcome = outcome;
    field_set_number(outcome, "index", attempt->index);
    let_go(attempt);
    move_to(attempt, &attempt->batch->ended);
}

static bool add_child_bytes(void *bytes, const struct cid *cid, uint64_t size_hint,
                            struct error *error)
{
    (void)cid, (void)error;
    const uint64_t most = (uint64_t)MAX_WEIGHT * WEIGHT_BYTES;
    *(uint64_t *)bytes += size_hint > 0 ? MIN(size_hint, most) : most;
    return true;
}

static void weigh_root(struct pin_attempt *attempt)
{
    struct block_source *source = fetcher_source(attempt->root_fetcher);
    struct delivery root;
    if (!source->take(source, &root))
        return;
    struct error error;
    uint64_t bytes = 0;
    if (root.error != NULL) {
        end(attempt, error_to_json(root.error));
    } else if (root.block != NULL && !links_each(root.block, add_child_bytes, &bytes, &error)) {
        end(attempt, error_to_json(&error));
    } else {
        attempt->weight = MIN(1 + bytes / WEIGHT_BYTES, MAX_WEIGHT);
        move_to(attempt, &attempt->batch->sized);
    }
    block_release(root.block);
}

static void step_attempt(struct task *task)
{
    struct pin_attempt *attempt = CONTAINER_OF(task, struct pin_attempt, task);
    if (attempt->pinner == NULL) {
        weigh_root(attempt);
        return;
    }
    struct error error;
    const enum pinner_state state = pinner_step(attempt->pinner, &error);
    const struct pinner_progress progress = pinner_progress(attempt->pinner);
    if (progress.blocks > attempt->blocks)
        attempt->moved_ms = runtime_now_ms(task->runtime);
    attempt->blocks = progress.blocks;
    if (state == PINNER_FAILED) {
        end(attempt, error_to_json(&error));
    } else if (state == PINNER_DONE) {
        attempt->options.pin.blocks = progress.blocks;
        attempt->options.pin.bytes = store_claim_bytes(attempt->options.claim);
        attempt->batch->ended_bytes += progress.bytes;
        end(attempt, pin_describe(&attempt->options.pin));
    }
}

static void start_pinning(struct pin_attempt *attempt)
{
    fetcher_close(attempt->root_fetcher);
    attempt->root_fetcher = NULL;
    attempt->pinner = pinner_new(attempt->batch->call->core, &attempt->options, &attempt->task);
    move_to(attempt, &attempt->batch->active);
    task_wake(&attempt->task);
}

static void start_next(struct pin_batch *batch)
{
    struct call *call = batch->call;
    struct pin_attempt *attempt = NEW(struct pin_attempt);
    *attempt = (struct pin_attempt){ .batch = batch, .index = batch->started_count++, .weight = 1 };
    task_init(&attempt->task, call->core->runtime, step_attempt);
    struct error error;
    if (!pinner_options_of_json(json_array_get(batch->pins, attempt->index), &attempt->options,
                                &error)) {
        end(attempt, error_to_json(&error));
        return;
    }
    attempt->options.scope = &call->scope;
    attempt->options.claim =
        store_claim_open(call->core->store, exchange_audience(call->core->exchange, &call->scope));
    if (json_array_size(batch->pins) == 1) {
        start_pinning(attempt);
        return;
    }
    const struct fetcher_options options = { .scope = &call->scope,
                                             .claim = attempt->options.claim,
                                             .root = attempt->options.has_origin
                                                         ? &attempt->options.origin
                                                         : NULL };
    attempt->root_fetcher = fetcher_open(call->core, &options, &attempt->task);
    struct block_source *source = fetcher_source(attempt->root_fetcher);
    source->want(source, &(struct want){ .cid = attempt->options.pin.root, .links_only = true });
    move_to(attempt, &batch->active);
}

// A pin that waits for the disk is not stalled: starting more would only fill memory.
static uint64_t spare_weight(const struct pin_batch *batch)
{
    const struct call *call = batch->call;
    const uint64_t now_ms = runtime_now_ms(call->core->runtime);
    const bool is_congested = store_usage(call->core->store).is_congested;
    const uint64_t limit = call->scope.exclusive ? MAX_NAMED_SOURCES_WEIGHT : MAX_SEARCHING_WEIGHT;
    uint64_t all = 0;
    uint64_t moving = 0;
    LIST_EACH (struct pin_attempt, attempt, &batch->active, link) {
        all += attempt->weight;
        if (is_congested || now_ms - attempt->moved_ms < STALL_MS)
            moving += attempt->weight;
    }
    return MIN(limit - MIN(all, limit), MAX_MOVING_WEIGHT - MIN(moving, MAX_MOVING_WEIGHT));
}

static void admit(struct pin_batch *batch)
{
    uint64_t spare = spare_weight(batch);
    LIST_EACH (struct pin_attempt, attempt, &batch->sized, link) {
        if (attempt->weight > spare)
            return;
        spare -= attempt->weight;
        start_pinning(attempt);
    }
    for (; spare > 0 && batch->started_count < json_array_size(batch->pins); spare--)
        start_next(batch);
}

static void on_tick(struct timer *timer)
{
    struct pin_batch *batch = CONTAINER_OF(timer, struct pin_batch, tick);
    struct pinner_progress sum = { .bytes = batch->ended_bytes };
    json_t *figures = json_object();
    LIST_EACH (struct pin_attempt, attempt, &batch->active, link) {
        if (attempt->pinner == NULL)
            continue;
        const struct pinner_progress progress = pinner_progress(attempt->pinner);
        pinner_add_notes(attempt->pinner, figures);
        sum.bytes += progress.bytes;
        sum.sources = MAX(sum.sources, progress.sources);
        sum.total_bytes = json_array_size(batch->pins) == 1 ? progress.total_bytes : 0;
    }
    field_set_number(figures, "bytes", sum.bytes);
    field_set_number(figures, "total", sum.total_bytes);
    field_set_number(figures, "sources", sum.sources);
    call_set_progress(batch->call, figures);
    task_wake(&batch->call->task);
    timer_start(timer, STALL_MS / 2);
}

static bool start(struct call *call, const json_t *arguments, struct error *error)
{
    struct pin_batch *batch = call->state;
    batch->call = call;
    batch->pins = json_object_get(arguments, "pins");
    timer_init(&batch->tick, call->core->runtime, on_tick);
    timer_start(&batch->tick, STALL_MS / 2);
    return call_may_store(call, RETAIN_PINNED, error);
}

static void step(struct call *call)
{
    struct pin_batch *batch = call->state;
    LIST_EACH (struct pin_attempt, attempt, &batch->ended, link) {
        if (!call_has_room(call))
            return;
        call_add_item(call, json_incref(attempt->outcome));
        free_attempt(attempt);
    }
    admit(batch);
    if (batch->active.count + batch->sized.count + batch->ended.count == 0)
        call_finish(call, NULL);
}

static void fini(struct call *call)
{
    struct pin_batch *batch = call->state;
    struct list *const lists[] = { &batch->active, &batch->sized, &batch->ended };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_EACH (struct pin_attempt, attempt, lists[i], link)
            free_attempt(attempt);
    }
    timer_stop(&batch->tick);
}

const struct operation operation_pin_many = { "pin_many", sizeof(struct pin_batch), start, step,
                                              fini };
