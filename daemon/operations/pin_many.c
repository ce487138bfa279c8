// "pin_many": makes each of "pins", several at once, and lists each outcome with its "index".
#include "daemon/core/pinner.h"
#include "daemon/operations/operations.h"
#include "daemon/operations/pin_list.h"
#include "runtime/base/error_json.h"
#include "runtime/base/json_fields.h"

#include <stdlib.h>
#include <sys/param.h>

enum { PROGRESS_EVERY_MS = 125 };

struct pin_attempt {
    struct link link;
    struct task task;
    struct pin_batch *batch;
    size_t index;
    struct pin_ticket ticket;
    struct pinner_options options;
    struct pinner *pinner;
    json_t *outcome;
};

struct pin_batch {
    struct call *call;
    const json_t *pins;
    size_t started_count;
    struct pin_queue queue;
    struct list active, ended;
    uint64_t ended_bytes;
    struct timer tick;
};

static void stop(struct pin_attempt *attempt)
{
    pinner_free(attempt->pinner);
    store_claim_close(attempt->options.claim);
    pin_queue_leave(&attempt->ticket);
    task_cancel(&attempt->task);
    attempt->pinner = NULL;
    attempt->options.claim = NULL;
}

static void free_attempt(struct pin_attempt *attempt)
{
    stop(attempt);
    list_remove(&attempt->link);
    json_decref(attempt->outcome);
    free(attempt);
}

static void end(struct pin_attempt *attempt, json_t *outcome)
{
    attempt->outcome = outcome;
    field_set_number(outcome, "index", attempt->index);
    stop(attempt);
    list_append(&attempt->batch->ended, &attempt->link);
    task_wake(&attempt->batch->call->task);
}

static void step_attempt(struct task *task)
{
    struct pin_attempt *attempt = CONTAINER_OF(task, struct pin_attempt, task);
    struct error error;
    const enum pinner_state state = pinner_step(attempt->pinner, &error);
    if (state == PINNER_FAILED) {
        end(attempt, error_to_json(&error));
    } else if (state == PINNER_DONE) {
        const struct pinner_progress progress = pinner_progress(attempt->pinner);
        attempt->options.pin.blocks = progress.blocks;
        attempt->options.pin.bytes = store_claim_bytes(attempt->options.claim);
        attempt->batch->ended_bytes += progress.bytes;
        end(attempt, pin_describe(&attempt->options.pin));
    }
}

// None starts while the caller is not taking the outcomes.
static bool start_next(struct pin_queue *queue)
{
    struct pin_batch *batch = CONTAINER_OF(queue, struct pin_batch, queue);
    struct call *call = batch->call;
    if (batch->started_count == json_array_size(batch->pins) || batch->ended.count > 0)
        return false;
    struct pin_attempt *attempt = NEW(struct pin_attempt);
    *attempt = (struct pin_attempt){ .batch = batch, .index = batch->started_count++ };
    task_init(&attempt->task, call->core->runtime, step_attempt);
    struct error error;
    if (!pinner_options_of_json(json_array_get(batch->pins, attempt->index), &attempt->options,
                                &error)) {
        end(attempt, error_to_json(&error));
        return true;
    }
    attempt->options.scope = &call->scope;
    attempt->options.claim = store_claim_open(call->core->store, call_audience(call));
    attempt->options.ticket = json_array_size(batch->pins) > 1 ? &attempt->ticket : NULL;
    attempt->pinner = pinner_new(call->core, &attempt->options, &attempt->task);
    list_append(&batch->active, &attempt->link);
    pin_queue_enter(queue, &attempt->ticket, &attempt->task);
    return true;
}

static void on_tick(struct timer *timer)
{
    struct pin_batch *batch = CONTAINER_OF(timer, struct pin_batch, tick);
    struct pinner_progress sum = { .bytes = batch->ended_bytes };
    json_t *figures = json_object();
    LIST_EACH (struct pin_attempt, attempt, &batch->active, link) {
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
    timer_start(timer, PROGRESS_EVERY_MS);
}

static bool start(struct call *call, const json_t *arguments, struct error *error)
{
    (void)error;
    struct pin_batch *batch = call->state;
    batch->call = call;
    batch->pins = json_object_get(arguments, "pins");
    pin_queue_init(&batch->queue, call->core, !call->scope.exclusive, start_next);
    timer_init(&batch->tick, call->core->runtime, on_tick);
    timer_start(&batch->tick, PROGRESS_EVERY_MS);
    return true;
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
    pin_queue_admit(&batch->queue);
    if (batch->active.count + batch->ended.count == 0)
        call_finish(call, NULL);
}

static void fini(struct call *call)
{
    struct pin_batch *batch = call->state;
    struct list *const lists[] = { &batch->active, &batch->ended };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_EACH (struct pin_attempt, attempt, lists[i], link)
            free_attempt(attempt);
    }
    pin_queue_fini(&batch->queue);
    timer_stop(&batch->tick);
}

const struct operation operation_pin_many = { "pin_many", sizeof(struct pin_batch), start, step,
                                              fini };
