// Gives space back to the file system: what commits freed, and after a crash or a failed commit,
// whatever was written but not indexed. The index lists the freed ranges until the first commit
// after this, so a crash in between loses none of them.
#include "blockstore/store/state.h"
#include "blockstore/store/unindexed_pages.h"

enum { MAX_POSTPONED_BLOCKS = 1 << 16 };

struct free_range {
    uint64_t location;
    uint64_t length; // SEGMENT_BYTES stands for the rest of the segment
};

static void reclaim_on_pool(struct pool_job *job)
{
    const struct store *store = CONTAINER_OF(job, struct store, reclaim.job);
    const struct buffer *ranges = &store->reclaim.ranges;
    const struct free_range *first = (const void *)ranges->data;
    for (size_t i = 0; i < ranges->length / sizeof *first; i++) {
        if (first[i].length == SEGMENT_BYTES)
            segments_cut(&store->segments, first[i].location);
        else
            segments_punch(&store->segments, first[i].location, first[i].length);
    }
}

static void become_idle(struct store *store)
{
    if (store->log.state != LOG_WRITABLE) {
        store->log.tail = store->totals.tail;
        written_segments_close(&store->log.unsynced);
    }
    if (store->log.state == LOG_MUST_REWIND)
        store->log.state = LOG_WRITABLE;
    store->uncommitted.unreclaimed_cache = (struct amount){ 0 };
    store->reclaim.state = RECLAIM_IDLE;
}

static void finish_reclaiming(struct pool_job *job)
{
    struct store *store = CONTAINER_OF(job, struct store, reclaim.job);
    segments_close_files(&store->segments);
    become_idle(store);
    task_wake(&store->task);
}

// Neighbours within a segment are joined.
static void add_range(struct buffer *ranges, struct free_range range)
{
    struct free_range *last =
        ranges->length > 0 ? (void *)(ranges->data + ranges->length - sizeof *last) : NULL;
    if (last != NULL && last->length < SEGMENT_BYTES && range.length < SEGMENT_BYTES &&
        range.location == last->location + last->length && range.location % SEGMENT_BYTES != 0)
        last->length += range.length;
    else if (range.length > 0)
        buffer_append(ranges, view_of(&range, sizeof range));
}

static bool is_spent(struct store *store, uint64_t segment)
{
    struct error error;
    return segment < store->totals.tail / SEGMENT_BYTES &&
           !txn_has(store->snapshot, INDEX_SEGMENTS, key_of_number(segment)) &&
           !unindexed_pages_are_in(store->snapshot, segment) && txn_check(store->snapshot, &error);
}

static void list_freed_ranges(struct store *store, struct buffer *ranges)
{
    struct view value;
    for (struct index_key key = { 0 }; txn_next(store->snapshot, INDEX_FREED, &key, &value);) {
        struct free_range range = { key_number(key_view(&key), NULL), 0 };
        const uint64_t segment = range.location / SEGMENT_BYTES;
        if (!record_decode(value, &range.length, sizeof range.length))
            continue;
        if (is_spent(store, segment)) {
            range = (struct free_range){ segment * SEGMENT_BYTES, SEGMENT_BYTES };
            key = key_of_number((segment + 1) * SEGMENT_BYTES - 1);
        }
        add_range(ranges, range);
    }
}

static void add_page(void *ranges, uint64_t location)
{
    add_range(ranges, (struct free_range){ location, PAGE_BYTES });
}

static void list_uncommitted_ranges(struct store *store, struct buffer *ranges)
{
    const uint64_t tail = store->totals.tail;
    unindexed_pages_visit(store->snapshot, add_page, ranges);
    add_range(ranges, (struct free_range){ tail, SEGMENT_BYTES });
    for (uint64_t ahead = 1; ahead <= MAX_UNCOMMITTED_SEGMENTS; ahead++)
        add_range(ranges, (struct free_range){ (tail / SEGMENT_BYTES + ahead) * SEGMENT_BYTES,
                                               SEGMENT_BYTES });
}

// A gc evicts in an order that has nothing to do with the disk's. The ranges of many commits join,
// mostly into whole segments.
static bool should_postpone(const struct store *store)
{
    return store->log.state == LOG_WRITABLE && store->eviction.step == EVICT_STEP &&
           store->uncommitted.unreclaimed_cache.blocks < MAX_POSTPONED_BLOCKS &&
           !writer_is_blocked(store) && evict_gc_goes_on(store);
}

void reclaim_step(struct store *store)
{
    struct reclaim *reclaim = &store->reclaim;
    if (reclaim->state != RECLAIM_WANTED ||
        (store->log.state != LOG_WRITABLE && store->writer.changes.count > 0))
        return;
    reclaim->is_postponed = should_postpone(store);
    if (reclaim->is_postponed) {
        reclaim->state = RECLAIM_IDLE;
        return;
    }
    reclaim->ranges.length = 0;
    list_freed_ranges(store, &reclaim->ranges);
    if (store->log.state == LOG_MUST_REWIND)
        list_uncommitted_ranges(store, &reclaim->ranges);
    if (reclaim->ranges.length == 0 || store->is_read_only) {
        become_idle(store);
        return;
    }
    const struct pool_read *oldest = LIST_FIRST_OF(&store->readers, struct pool_read, link);
    if (oldest != NULL && oldest->commits_before < store->commits)
        return;
    reclaim->job = (struct pool_job){ reclaim_on_pool, finish_reclaiming };
    reclaim->state = RECLAIM_RUNNING;
    runtime_offload(store->runtime, POOL_STORE_WRITES, &reclaim->job);
}
