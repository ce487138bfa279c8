#include "tests/support/old_bytes.h"

#include "tests/support/virtual_runtime.h"

#include <stdlib.h>
#include <string.h>

struct old_bytes {
    struct old_data old;
    struct view bytes;
};

static void list_bytes(struct old_data *old)
{
    old_data_add(old, view_of("", 0), CONTAINER_OF(old, struct old_bytes, old)->bytes.length);
    old_data_listed(old);
}

static void read_bytes(struct old_read *read)
{
    const struct view bytes = CONTAINER_OF(read->old, struct old_bytes, old)->bytes;
    for (struct old_part part; old_read_next(read, &part);)
        memcpy(part.out, bytes.data + part.offset, part.length);
    old_read_end(read);
}

static void free_bytes(struct old_data *old)
{
    free(CONTAINER_OF(old, struct old_bytes, old));
}

struct old_data *old_bytes_new(struct runtime *runtime, struct view bytes)
{
    static const struct old_data_kind kind = { list_bytes, read_bytes, NULL, free_bytes };
    struct old_bytes *old = NEW(struct old_bytes);
    old_data_init(&old->old, &kind, runtime);
    old->bytes = bytes;
    return &old->old;
}

static void ignore_wake(struct task *task)
{
    (void)task;
}

void indexed_bytes_init(struct indexed_bytes *old, struct view bytes)
{
    old->runtime = virtual_runtime_new();
    task_init(&old->user, old->runtime, ignore_wake);
    old->old = old_bytes_new(old->runtime, bytes);
    list_bytes(old->old);
    old_index_init(&old->index, old->old, &old->user);
    while (!old_index_reach(&old->index, UINT64_MAX))
        virtual_runtime_advance(old->runtime, 0);
}

void indexed_bytes_fini(struct indexed_bytes *old)
{
    old_index_fini(&old->index);
    old_data_close(old->old);
    virtual_runtime_free(old->runtime);
}

static void ignore_job(struct pool_job *job)
{
    (void)job;
}

void rebuild_from(struct rebuild *rebuild, struct indexed_bytes *old, struct view answer)
{
    struct old_read read = { .job.pool = { ignore_job, ignore_job } };
    struct list running = { 0 };
    rebuild_take_answer(rebuild, answer, BLOCK_MAX_BYTES);
    if (rebuild->state == REBUILD_ASKING && rebuild->asked == QUERY_OUTLINE &&
        rebuild_locate(rebuild, &old->index, NO_POSITION, &read) != NO_POSITION) {
        old_data_read(old->old, &read, &running);
        virtual_runtime_advance(old->runtime, 0);
    }
    if (rebuild->state == REBUILD_ASKING)
        rebuild_work(rebuild);
}

size_t answer_rebuild(const struct rebuild *rebuild, const struct block *block,
                      struct buffer *answer)
{
    struct buffer query = { 0 };
    buffer_append_byte(&query, 0);
    rebuild_query(rebuild, &query);
    answer->length = 0;
    if (query.length <= QUERY_MAX_BYTES && query_answer(block, buffer_view(&query), true, answer))
        buffer_drop_front(answer, 1);
    const size_t bytes = query.length + answer->length;
    buffer_fini(&query);
    return bytes;
}
