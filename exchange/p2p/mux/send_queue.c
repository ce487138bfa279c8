#include "exchange/p2p/mux/send_queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MIN_COPY_BYTES = 256 };

struct chunk {
    struct link link;
    struct view unsent;
    struct blob *owner; // NULL if the bytes are in `storage`
    size_t used, capacity;
    uint8_t storage[];
};

static struct chunk *add_chunk(struct send_queue *queue, size_t capacity)
{
    struct chunk *chunk = memory_allocate(sizeof *chunk + capacity);
    *chunk = (struct chunk){ .unsent.data = chunk->storage, .capacity = capacity };
    list_append(&queue->chunks, &chunk->link);
    return chunk;
}

void send_queue_copy(struct send_queue *queue, struct view bytes)
{
    if (bytes.length == 0)
        return;
    struct chunk *chunk = OWNER_OF(list_last(&queue->chunks), struct chunk, link);
    if (chunk == NULL || bytes.length > chunk->capacity - chunk->used)
        chunk = add_chunk(queue, MAX(bytes.length, MIN_COPY_BYTES));
    memcpy(chunk->storage + chunk->used, bytes.data, bytes.length);
    chunk->used += bytes.length;
    chunk->unsent.length += bytes.length;
    queue->length += bytes.length;
}

void send_queue_share(struct send_queue *queue, struct view bytes, struct blob *owner)
{
    if (bytes.length == 0)
        return;
    struct chunk *chunk = add_chunk(queue, 0);
    chunk->unsent = bytes;
    chunk->owner = blob_retain(owner);
    queue->length += bytes.length;
}

struct view send_queue_front(const struct send_queue *queue, size_t max_length)
{
    const struct chunk *chunk = CONTAINER_OF(queue->chunks.head, struct chunk, link);
    return view_of(chunk->unsent.data, MIN(chunk->unsent.length, max_length));
}

void send_queue_drop(struct send_queue *queue, size_t length)
{
    queue->length -= length;
    LIST_EACH (struct chunk, chunk, &queue->chunks, link) {
        if (length < chunk->unsent.length) {
            chunk->unsent = view_of(chunk->unsent.data + length, chunk->unsent.length - length);
            return;
        }
        length -= chunk->unsent.length;
        list_remove(&chunk->link);
        blob_release(chunk->owner);
        free(chunk);
    }
}

struct view send_queue_move_front(struct send_queue *from, struct send_queue *to, size_t max_length)
{
    const struct view run = send_queue_front(from, max_length);
    struct blob *owner = CONTAINER_OF(from->chunks.head, struct chunk, link)->owner;
    if (owner != NULL)
        send_queue_share(to, run, owner);
    else
        send_queue_copy(to, run);
    send_queue_drop(from, run.length);
    const struct view last = CONTAINER_OF(list_last(&to->chunks), struct chunk, link)->unsent;
    return view_of(last.data + last.length - run.length, run.length);
}
