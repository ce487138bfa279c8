#include "exchange/delta/old_index.h"

#include "exchange/delta/hashes.h"

#include <stdlib.h>
#include <sys/param.h>

// A slot is the low bits of a key above a position, which is never 0.
enum {
    MAX_SLOTS = 1 << 22,
    MAX_PROBES = 16,
    POSITION_BITS = 44,
    MIN_SPACING = 256,
    STRETCH_BYTES = 1 << 20,
    MAX_JOBS = 3,
};

struct index_job {
    struct old_read read;
    uint64_t spacing;
    struct buffer anchors;
};

void old_index_init(struct old_index *index, struct old_data *old, struct task *user)
{
    const uint64_t spacing = MAX(MIN_SPACING, old->bytes / (MAX_SLOTS * 2 / 3));
    *index = (struct old_index){ .old = old,
                                 .user = user,
                                 .spacing = spacing,
                                 .slot_count = old->bytes / spacing * 3 / 2 + MAX_PROBES };
    index->slots = memory_zeroed(index->slot_count + MAX_PROBES, sizeof *index->slots);
}

void old_index_fini(struct old_index *index)
{
    owned_jobs_abandon(&index->jobs);
    free(index->slots);
}

static uint64_t *first_slot(const struct old_index *index, uint32_t key)
{
    return &index->slots[(uint64_t)key * index->slot_count >> 32];
}

// The key's slot, else a free one, else NULL.
static uint64_t *slot_for(const struct old_index *index, uint32_t key)
{
    uint64_t *first = first_slot(index, key);
    for (uint64_t *slot = first; slot < first + MAX_PROBES; slot++) {
        if (*slot == 0 || (*slot ^ (uint64_t)key << POSITION_BITS) >> POSITION_BITS == 0)
            return slot;
    }
    return NULL;
}

int64_t old_index_find(const struct old_index *index, uint32_t key)
{
    const uint64_t *slot = slot_for(index, key);
    return slot != NULL && *slot != 0 ? (int64_t)(*slot % ((uint64_t)1 << POSITION_BITS))
                                      : NO_POSITION;
}

static size_t bytes_of(const struct index_job *job)
{
    return job->read.ranges[0].end - job->read.ranges[0].start;
}

static void find_anchors(struct pool_job *pool)
{
    struct index_job *job = CONTAINER_OF(pool, struct index_job, read.job.pool);
    anchors_find(view_of(job->read.out, bytes_of(job)), job->spacing, &job->anchors);
}

static void add_anchors(struct pool_job *pool)
{
    struct index_job *job = CONTAINER_OF(pool, struct index_job, read.job.pool);
    struct old_index *index = owned_job_end(&job->read.job);
    const struct anchor *anchors = (const void *)job->anchors.data;
    // Data that was made to be all anchors gets no more than its share.
    const size_t count =
        MIN(job->anchors.length / sizeof *anchors, 4 * (STRETCH_BYTES / job->spacing + 1));
    for (size_t i = 0; index != NULL && i < count; i++) {
        __builtin_prefetch(first_slot(index, anchors[MIN(i + MAX_PROBES, count - 1)].key));
        uint64_t *slot = slot_for(index, anchors[i].key);
        if (slot != NULL && *slot == 0)
            *slot = (uint64_t)anchors[i].key << POSITION_BITS |
                    (job->read.ranges[0].start + anchors[i].end);
    }
    if (index != NULL) {
        index->done_bytes += bytes_of(job);
        task_wake(index->user);
    }
    buffer_fini(&job->anchors);
    free(job->read.out);
    free(job);
}

static struct old_range next_stretch(struct old_index *index)
{
    const struct old_data *old = index->old;
    for (;;) {
        if (index->next_stretch >= old->bytes) {
            index->next_stretch = 0;
            index->has_done_starts = true;
        }
        const struct old_range range = { index->next_stretch,
                                         MIN(index->next_stretch + STRETCH_BYTES, old->bytes) };
        index->next_stretch = range.end;
        const bool has_start =
            old->extents[old_data_extent_at(old, range.end - 1)].start >= range.start;
        if (has_start != index->has_done_starts)
            return range;
    }
}

bool old_index_reach(struct old_index *index, uint64_t bytes)
{
    bytes = MIN(bytes, index->old->bytes);
    while (index->started_bytes < bytes && index->jobs.count < MAX_JOBS) {
        struct index_job *job = NEW(struct index_job);
        job->spacing = index->spacing;
        job->read =
            (struct old_read){ .job = { .pool = { find_anchors, add_anchors }, .owner = index },
                               .ranges = { next_stretch(index) },
                               .range_count = 1 };
        job->read.out = memory_allocate(bytes_of(job));
        index->started_bytes += bytes_of(job);
        old_data_read(index->old, &job->read, &index->jobs);
    }
    return index->done_bytes >= bytes;
}
