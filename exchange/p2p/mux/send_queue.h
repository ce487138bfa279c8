// Bytes waiting to be sent: copies of small writes, packed together, and parts of shared blobs.
#pragma once

#include "runtime/base/bytes.h"
#include "runtime/base/list.h"

// All zeroes is empty.
struct send_queue {
    struct list chunks;
    size_t length;
};

void send_queue_copy(struct send_queue *queue, struct view bytes);
// `bytes` lie within `owner`, which is retained.
void send_queue_share(struct send_queue *queue, struct view bytes, struct blob *owner);
// The first run of adjacent bytes, at most `max_length` of them. The queue must not be empty.
struct view send_queue_front(const struct send_queue *queue, size_t max_length);
void send_queue_drop(struct send_queue *queue, size_t length);
// Moves that run to the end of another queue, where it stays in place until it is dropped.
struct view send_queue_move_front(struct send_queue *from, struct send_queue *to,
                                  size_t max_length);
