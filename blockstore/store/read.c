// Finding and reading blocks. Every read is checked, and a damaged block is dropped.
#include "blockstore/store/state.h"

#include "runtime/base/log.h"

#include <stdlib.h>

enum {
    // Reading a cached block costs a write, so its use is noted only where that could matter:
    TOUCH_WHEN_FULL_DIVISOR = 8, // once the cache is an eighth full,
    TOUCH_WHEN_OLD_DIVISOR = 4,  // for a block that is not in the newest quarter.
};

bool read_find(struct store *store, struct view multihash, struct found_block *found)
{
    *found = (struct found_block){ .pending = pending_find(store, multihash) };
    struct change *put = found->pending == NULL ? NULL : found->pending->put;
    if (put != NULL) {
        found->put = put;
        found->in_memory = put->block;
        // The writer may be setting the rest.
        found->entry = (struct block_record){ .size = put->entry.size, .flags = put->entry.flags };
        if (put->block == NULL)
            found->entry = put->entry;
        return true;
    }
    struct view value;
    struct block_record entry;
    if (!txn_get(store->snapshot, INDEX_BLOCKS, key_of(multihash), &value) ||
        !entry_decode(multihash, value, &entry))
        return false;
    found->entry = entry;
    return (found->pending == NULL || found->pending->removals == 0) &&
           (entry.flags & ENTRY_LOST) == 0;
}

bool read_inline(struct store *store, struct view multihash, const struct block_record *entry,
                 struct view *data)
{
    return txn_get(store->snapshot, INDEX_INLINE, key_of_number(entry->location), data) &&
           entry_matches(entry, multihash, *data);
}

void read_note_use(struct store *store, struct view multihash, const struct found_block *found)
{
    const struct store_totals *totals = &store->totals;
    if (found->pending == NULL && found->entry.holds == 0 && store->eviction.gc_count == 0 &&
        store->queue.count < pending_max_changes(store) / 2 &&
        amount_charge(totals->cached) >= store->cache_bytes / TOUCH_WHEN_FULL_DIVISOR &&
        totals->clock - found->entry.lru_key > totals->cached.bytes / TOUCH_WHEN_OLD_DIVISOR)
        change_submit(store, change_of_block(store, CHANGE_TOUCH, multihash, &found->entry));
}

void read_drop_damaged(struct store *store, struct view multihash, const struct block_record *entry,
                       const char *cause)
{
    struct found_block now;
    if (!read_find(store, multihash, &now) || now.in_memory != NULL ||
        now.entry.location != entry->location)
        return;
    log_warn("dropping damaged block %s: %s", multihash_format(multihash).text, cause);
    store->damaged_blocks++;
    change_submit(store, change_of_block(store, CHANGE_DROP, multihash, entry));
}

void pool_read_begin(struct store *store, struct pool_read *reader)
{
    reader->commits_before = store->commits;
    list_append(&store->readers, &reader->link);
}

void pool_read_end(struct store *store, struct pool_read *reader)
{
    list_remove(&reader->link);
    if (store->reclaim.state == RECLAIM_WANTED || store->is_closing)
        task_wake(&store->task);
}

struct slow_read {
    struct pool_job job;
    struct pool_read reader;
    struct store *store;
    struct store_op *op;
    struct cid cid;
    struct block_record entry;
    struct blob *data;
    enum reading reading;
};

static void read_on_pool(struct pool_job *job)
{
    struct slow_read *read = CONTAINER_OF(job, struct slow_read, job);
    read->reading = segments_read(&read->store->segments, cid_multihash(&read->cid), &read->entry,
                                  read->data->data, &read->op->error);
}

static void finish_slow_read(struct pool_job *job)
{
    struct slow_read *read = CONTAINER_OF(job, struct slow_read, job);
    struct store_op *op = read->op;
    if (read->reading == READING_INTACT) {
        op->block = block_new(&read->cid, blob_view(read->data), read->data);
        op_finish(op, STORE_DONE);
    } else if (read->reading == READING_DAMAGED) {
        read_drop_damaged(read->store, cid_multihash(&read->cid), &read->entry, op->error.message);
        op_finish(op, STORE_MISSING);
    } else {
        op_finish(op, STORE_FAILED);
    }
    pool_read_end(read->store, &read->reader);
    blob_release(read->data);
    free(read);
}

static enum store_result get_from_segment(struct store *store, struct task *task,
                                          const struct cid *cid, const struct block_record *entry,
                                          struct block **block, struct store_op **op)
{
    struct blob *data = blob_new(entry->size);
    if (segments_read_cached(&store->segments, cid_multihash(cid), entry, data->data)) {
        *block = block_new(cid, blob_view(data), data);
        blob_release(data);
        return STORE_DONE;
    }
    *op = op_new(task);
    struct slow_read *read = NEW(struct slow_read);
    *read = (struct slow_read){ .job = { read_on_pool, finish_slow_read },
                                .store = store,
                                .op = *op,
                                .cid = *cid,
                                .entry = *entry,
                                .data = data };
    pool_read_begin(store, &read->reader);
    runtime_offload(store->runtime, POOL_STORE_READS, &read->job);
    return STORE_STARTED;
}

static enum store_result get(struct store *store, struct task *task, const struct cid *cid,
                             struct block **block, struct store_op **op)
{
    const struct view multihash = cid_multihash(cid);
    struct found_block found;
    if (!read_find(store, multihash, &found))
        return STORE_MISSING;
    struct block *held = found.in_memory;
    if (held != NULL) {
        *block = cid_equal(cid, &held->cid) ? block_retain(held)
                                            : block_new(cid, held->data, held->backing);
        return STORE_DONE;
    }
    read_note_use(store, multihash, &found);
    if (!is_inline(found.entry.size))
        return get_from_segment(store, task, cid, &found.entry, block, op);

    struct view data;
    if (!read_inline(store, multihash, &found.entry, &data)) {
        read_drop_damaged(store, multihash, &found.entry, "wrong checksum in the index");
        return STORE_MISSING;
    }
    *block = block_new(cid, data, NULL);
    return STORE_DONE;
}

enum store_result store_get(struct store *store, struct task *task, const struct cid *cid,
                            struct block **block, struct store_op **op)
{
    if (!store_acquire(store, task))
        return STORE_LATER;
    const enum store_result result = get(store, task, cid, block, op);
    store_release(store);
    return result;
}

enum store_result store_stat(struct store *store, struct task *task, const struct cid *cid,
                             struct store_entry *entry)
{
    if (!store_acquire(store, task))
        return STORE_LATER;
    struct found_block found;
    const bool is_found = read_find(store, cid_multihash(cid), &found);
    *entry = entry_describe(&found.entry);
    store_release(store);
    return is_found ? STORE_DONE : STORE_MISSING;
}
