// Takes changes from `incoming` to `ready`, appending their large blocks to the segments on the
// way. A cached block passes only when the cache has room, so the disk never holds more of them
// than the bound.
#include "blockstore/store/state.h"

#include <stdlib.h>

enum {
    GATHER_BYTES = 1 << 20, // fewer than this wait for company
    GATHER_CHANGES = 256,
    JOB_MAX_BYTES = MAX_PENDING_MEMORY_BYTES / 2, // so that puts go on beside the job
    RUN_MAX_BLOCKS = 256,
    // Stays in the processor's cache between checksum and write. For a longer write Linux also
    // takes huge pages, which a virtual machine has often handed back to its host.
    RUN_BYTES = 1 << 20,
};

// Neighbouring blocks, written in one call.
struct run {
    struct change *puts[RUN_MAX_BLOCKS];
    struct iovec parts[3 * RUN_MAX_BLOCKS];
    size_t count;
    uint64_t end;
};

// Writes what the run's one block has before its whole pages, clones those, and leaves in `parts`
// what is still to be written. Advances `location` to where that goes.
static bool clone_pages(struct store *store, struct run *run, uint64_t *location)
{
    const struct change *put = run->puts[0];
    const struct view data = put->block->data;
    const size_t head_bytes = put->entry.head_bytes;
    struct iovec head[] = { run->parts[0], { (void *)data.data, head_bytes } };
    if (!segments_write(&store->segments, *location, head, COUNT_OF(head), &store->writer.written,
                        &store->writer.failure))
        return false;
    *location += run->parts[0].iov_len + head_bytes;
    struct view pages =
        view_of(data.data + head_bytes, (data.length - head_bytes) / PAGE_BYTES * PAGE_BYTES);
    char *path = view_copy_string(blob_view(put->origin));
    if (!segments_clone(&store->segments, *location, pages, path, put->origin_offset))
        pages.length = 0;
    free(path);
    *location += pages.length;
    run->parts[0].iov_len = 0;
    run->parts[1] = (struct iovec){ (void *)(pages.data + pages.length),
                                    data.length - head_bytes - pages.length };
    return true;
}

static void write_run(struct store *store, struct run *run)
{
    struct segment_writer *writer = &store->writer;
    if (run->count == 0)
        return;
    uint64_t location = run->puts[0]->entry.location;
    if ((run->puts[0]->origin == NULL || clone_pages(store, run, &location)) &&
        (location == run->end ||
         segments_write(&store->segments, location, run->parts, 3 * run->count, &writer->written,
                        &writer->failure))) {
        writer->tail = run->end;
    } else {
        for (size_t i = 0; i < run->count; i++)
            run->puts[i]->has_failed = true;
    }
    run->count = 0;
    run->end = writer->tail;
}

static void add_to_run(struct store *store, struct run *run, struct change *put)
{
    static const uint8_t padding[PAGE_BYTES];
    const struct view data = put->block->data;
    const uint64_t length = footprint_of(&put->entry);
    const uint64_t offset = run->end % SEGMENT_BYTES;
    const bool is_full = run->count == RUN_MAX_BLOCKS ||
                         (run->count > 0 && run->end - run->puts[0]->entry.location >= RUN_BYTES);
    if (is_full || put->origin != NULL || offset == 0 || offset + length > SEGMENT_BYTES)
        write_run(store, run);
    const uint64_t left_in_segment = SEGMENT_BYTES - run->end % SEGMENT_BYTES;
    if (length > left_in_segment)
        run->end += left_in_segment;

    put->entry.location = run->end;
    put->entry.checksum = checksum_of(put->multihash, data);
    struct iovec *parts = &run->parts[3 * run->count];
    parts[0] = (struct iovec){ (void *)padding, padding_before(&put->entry) };
    parts[1] = (struct iovec){ (void *)data.data, data.length };
    parts[2] = (struct iovec){ (void *)padding, length - parts[0].iov_len - data.length };
    run->puts[run->count++] = put;
    run->end += length;
    if (put->origin != NULL)
        write_run(store, run);
}

// Its own checksum would not show that it was wrong from the start.
static bool is_old_copy_right(const struct store *store, const struct change *put)
{
    struct error error;
    uint8_t *data = memory_allocate(put->entry.size);
    const enum read_outcome reading =
        segments_read(&store->segments, put->multihash, &put->entry, data, &error);
    const bool is_right =
        reading == READING_INTACT && view_equal(view_of(data, put->entry.size), put->block->data);
    free(data);
    return is_right;
}

static void write_on_pool(struct pool_job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, writer.job);
    struct run run = { .end = store->writer.tail };
    LIST_EACH (struct change, change, &store->writer.changes, link) {
        if (!change_is_in_segment(change))
            continue;
        change->has_old_copy = change->has_old_copy && is_old_copy_right(store, change);
        if (!change->has_old_copy)
            add_to_run(store, &run, change);
    }
    write_run(store, &run);
}

static void finish_put(struct store *store, struct change *put)
{
    if (put->has_old_copy) {
        put->kind = CHANGE_HOLD;
        if (put->pending->put == put)
            put->pending->put = NULL;
    } else if (put->has_failed) {
        change_fail(store, put, &store->writer.failure);
        return;
    } else if (store->log.state != LOG_WRITABLE) {
        change_fail(store, put, &store->commit_failure);
        return;
    }
    change_release_memory(store, put);
    commit_order_add(store, put);
}

static void finish_writing(struct pool_job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, writer.job);
    struct segment_writer *writer = &store->writer;
    if (writer->failure.status != STATUS_OK)
        pending_log_failure(store, &writer->failure);
    store->log.tail = writer->tail;
    written_segments_add(&store->log.unsynced, &writer->written);
    LIST_EACH (struct change, change, &writer->changes, link) {
        if (change_is_in_segment(change))
            finish_put(store, change);
        else
            commit_order_add(store, change);
    }
    pending_wake_waiters(store);
    task_wake(&store->task);
}

static bool is_admissible(const struct store *store, const struct change *change)
{
    if (change->counted_in != &store->uncommitted.waiting_cache || store->is_read_only)
        return true;
    struct amount cache =
        amount_sum(amount_sum(store->totals.cached, store->uncommitted.admitted_cache),
                   store->uncommitted.unreclaimed_cache);
    amount_add(&cache, &change->entry);
    return amount_charge(cache) <= store->cache_bytes;
}

bool writer_is_blocked(const struct store *store)
{
    const struct change *next = LIST_FIRST_OF(&store->queue.incoming, struct change, link);
    return next != NULL && !is_admissible(store, next);
}

static bool is_due(const struct store *store)
{
    return store->queue.memory_bytes >= GATHER_BYTES ||
           store->queue.incoming.count >= GATHER_CHANGES || store->queue.awaited_count > 0 ||
           store->queue.is_overdue || store->is_closing || !pending_has_room(store);
}

static bool is_refused(const struct store *store, const struct change *change)
{
    if (store->is_read_only)
        return change->kind != CHANGE_SYNC && change->kind != CHANGE_VERIFY;
    return store->log.state == LOG_IN_DOUBT && change_is_in_segment(change);
}

void writer_step(struct store *store)
{
    struct segment_writer *writer = &store->writer;
    if (writer->changes.count > 0 || store->log.state == LOG_MUST_REWIND || !is_due(store))
        return;
    uint64_t bytes = 0;
    LIST_EACH (struct change, change, &store->queue.incoming, link) {
        if (bytes >= JOB_MAX_BYTES || !is_admissible(store, change))
            break;
        if (is_refused(store, change)) {
            change_fail(store, change, &store->commit_failure);
            continue;
        }
        if (change->counted_in == &store->uncommitted.waiting_cache)
            change_count_in(change, &store->uncommitted.admitted_cache);
        bytes += change_is_in_segment(change) ? change->entry.size : 0;
        if (bytes > 0)
            list_append(&writer->changes, &change->link);
        else
            commit_order_add(store, change);
    }
    if (bytes == 0)
        return;
    writer->job = (struct pool_job){ write_on_pool, finish_writing };
    writer->tail = store->log.tail;
    writer->failure.status = STATUS_OK;
    runtime_offload(store->runtime, POOL_STORE_WRITES, &writer->job);
}
