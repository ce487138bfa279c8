#include "blockstore/store/rehash.h"

#include "blockstore/store/user_file.h"
#include "runtime/base/parallel_for.h"

#include <stdlib.h>
#include <sys/param.h>

static enum read_outcome read_block(struct store *store, const struct rehashed_block *block,
                                    uint8_t *out, struct error *error)
{
    const struct block_record *entry = &block->entry;
    if (entry->place == PLACE_FILE)
        return user_file_read(block->path, &block->reference, &block->cid, entry->size, out, error);
    const enum read_outcome reading =
        segments_read(&store->segments, cid_multihash(&block->cid), entry, out, error);
    if (reading != READING_INTACT || cid_matches(&block->cid, view_of(out, entry->size)))
        return reading;
    error_set(error, STATUS_STORAGE, "it does not match its hash");
    return READING_DAMAGED;
}

static void rehash_on_pool(struct pool_job *job)
{
    struct rehash *rehash = CONTAINER_OF(job, struct rehash_job, job)->rehash;
    struct buffer data = { 0 };
    for (size_t i; (i = rehash->next++) < rehash->count;) {
        struct rehashed_block *block = &rehash->blocks[i];
        struct error error;
        block->reading =
            read_block(rehash->store, block, buffer_reserve(&data, block->entry.size), &error);
        if (block->reading != READING_INTACT)
            block->cause = memory_copy_string(error.message);
        rehash->store->files.disk.steps++;
    }
    buffer_fini(&data);
}

static void finish_job(struct pool_job *job)
{
    struct rehash *rehash = CONTAINER_OF(job, struct rehash_job, job)->rehash;
    if (--rehash->running_jobs > 0)
        return;
    pool_read_end(rehash->store, &rehash->reader);
    task_wake(rehash->task);
}

void rehash_start(struct rehash *rehash)
{
    bool has_copies = false;
    for (size_t i = 0; i < rehash->count; i++)
        has_copies |= is_copy(&rehash->blocks[i].entry);
    if (has_copies)
        pool_read_begin(rehash->store, &rehash->reader);
    rehash->next = 0;
    rehash->running_jobs = MIN(rehash->count, MIN(usable_cores(), REHASH_MAX_JOBS));
    for (size_t i = 0; i < rehash->running_jobs; i++) {
        rehash->jobs[i] = (struct rehash_job){ { rehash_on_pool, finish_job }, rehash };
        runtime_offload(rehash->store->runtime, has_copies ? POOL_STORE_READS : POOL_USER_FILES,
                        &rehash->jobs[i].job);
    }
}

void rehash_clear(struct rehash *rehash)
{
    for (size_t i = 0; i < rehash->count; i++) {
        free(rehash->blocks[i].path);
        free(rehash->blocks[i].cause);
    }
    rehash->count = 0;
}
