// How many pins are made at once, of a command's list or of the node's jobs.
//
// A pin first fetches its root, which says how much memory the rest may take: its weight. Many
// small pins, or a few large ones, go at once and share commits. A pin that gets nothing makes room
// for others, so that the missing ones share a timeout.
#pragma once

#include "blockstore/ipld/block.h"
#include "daemon/core/core.h"

struct pin_queue {
    struct core *core;
    // Begins another pin, which calls pin_queue_enter. False if none is waiting.
    bool (*start_next)(struct pin_queue *queue);
    uint64_t max_weight;
    struct list active, weighed; // the weighed ones wait for room
    struct task task;
    struct timer tick;
};

// One pin's. All zeroes is in no queue.
struct pin_ticket {
    struct link link;
    struct pin_queue *queue;
    struct task *task; // is woken when the pin may go on
    uint64_t weight, moved_ms;
};

// `searches` says that a missing block may cost a search for providers.
void pin_queue_init(struct pin_queue *queue, struct core *core, bool searches,
                    bool (*start_next)(struct pin_queue *queue));
// Every pin must have left.
void pin_queue_fini(struct pin_queue *queue);
// Call it when pins have begun to wait for `start_next`.
void pin_queue_admit(struct pin_queue *queue);
void pin_queue_enter(struct pin_queue *queue, struct pin_ticket *ticket, struct task *task);
// Does nothing to a ticket that is in no queue.
void pin_queue_leave(struct pin_ticket *ticket);

// For the pinner. `root` is NULL for a block without links.
void pin_ticket_weigh(struct pin_ticket *ticket, const struct block *root);
bool pin_ticket_must_wait(const struct pin_ticket *ticket);
void pin_ticket_note_progress(struct pin_ticket *ticket);
