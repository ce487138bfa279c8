#include "daemon/core/pin_queue.h"

#include "blockstore/ipld/block_source.h"
#include "blockstore/ipld/links.h"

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

// A pin that waits for the disk is not stalled: starting more would only fill memory.
static uint64_t spare_weight(const struct pin_queue *queue)
{
    const uint64_t now_ms = runtime_now_ms(queue->core->runtime);
    const bool is_congested = store_usage(queue->core->store).is_congested;
    uint64_t all = 0;
    uint64_t moving = 0;
    LIST_EACH (struct pin_ticket, ticket, &queue->active, link) {
        all += ticket->weight;
        if (is_congested || now_ms - ticket->moved_ms < STALL_MS)
            moving += ticket->weight;
    }
    return MIN(queue->max_weight - MIN(all, queue->max_weight),
               MAX_MOVING_WEIGHT - MIN(moving, MAX_MOVING_WEIGHT));
}

static void activate(struct pin_ticket *ticket)
{
    list_append(&ticket->queue->active, &ticket->link);
    pin_ticket_note_progress(ticket);
    task_wake(ticket->task);
}

void pin_queue_admit(struct pin_queue *queue)
{
    uint64_t spare = spare_weight(queue);
    LIST_EACH (struct pin_ticket, ticket, &queue->weighed, link) {
        if (ticket->weight > spare)
            break;
        spare -= ticket->weight;
        activate(ticket);
    }
    while (queue->weighed.count == 0 && spare > 0 && queue->start_next(queue))
        spare--;
    if ((queue->weighed.count > 0 || spare == 0) && !timer_is_running(&queue->tick))
        timer_start(&queue->tick, STALL_MS / 2);
}

static void step(struct task *task)
{
    pin_queue_admit(CONTAINER_OF(task, struct pin_queue, task));
}

static void on_tick(struct timer *timer)
{
    pin_queue_admit(CONTAINER_OF(timer, struct pin_queue, tick));
}

void pin_queue_init(struct pin_queue *queue, struct core *core, bool searches,
                    bool (*start_next)(struct pin_queue *queue))
{
    *queue = (struct pin_queue){ .core = core,
                                 .start_next = start_next,
                                 .max_weight =
                                     searches ? MAX_SEARCHING_WEIGHT : MAX_NAMED_SOURCES_WEIGHT };
    task_init(&queue->task, core->runtime, step);
    timer_init(&queue->tick, core->runtime, on_tick);
}

void pin_queue_fini(struct pin_queue *queue)
{
    task_cancel(&queue->task);
    timer_stop(&queue->tick);
}

void pin_queue_enter(struct pin_queue *queue, struct pin_ticket *ticket, struct task *task)
{
    *ticket = (struct pin_ticket){ .queue = queue, .task = task, .weight = 1 };
    activate(ticket);
}

void pin_queue_leave(struct pin_ticket *ticket)
{
    if (ticket->link.list != NULL)
        task_wake(&ticket->queue->task);
    list_remove(&ticket->link);
}

static bool add_child_bytes(void *bytes, const struct cid *cid, uint64_t size_hint,
                            struct error *error)
{
    (void)cid, (void)error;
    const uint64_t most = (uint64_t)MAX_WEIGHT * WEIGHT_BYTES;
    *(uint64_t *)bytes += size_hint > 0 ? MIN(size_hint, most) : most;
    return true;
}

void pin_ticket_weigh(struct pin_ticket *ticket, const struct block *root)
{
    struct error malformed; // the walk reports it
    uint64_t bytes = 0;
    if (root == NULL || !links_each(root, add_child_bytes, &bytes, &malformed) ||
        bytes < WEIGHT_BYTES)
        return;
    ticket->weight = MIN(1 + bytes / WEIGHT_BYTES, MAX_WEIGHT);
    list_append(&ticket->queue->weighed, &ticket->link);
    task_wake(&ticket->queue->task);
}

bool pin_ticket_must_wait(const struct pin_ticket *ticket)
{
    return ticket->link.list == &ticket->queue->weighed;
}

void pin_ticket_note_progress(struct pin_ticket *ticket)
{
    ticket->moved_ms = runtime_now_ms(ticket->task->runtime);
}
