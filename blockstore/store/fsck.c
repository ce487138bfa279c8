// Checks the store in short steps beside other work: every block against its hash and the tables
// that list it, then the cache's order, the totals and every pin. Each step sees one snapshot, so
// the totals have a quick pass of their own, which counts only if nothing was committed during it.
#include "blockstore/store/apply.h"
#include "blockstore/store/state.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STEP_ITEMS = TASK_YIELD_EVERY_ITEMS,
    STEP_BYTES = 16 << 20,
    REHASHERS = 2, // of the pool's four threads
    MAX_DETAIL_LINES = 100,
    MAX_REMEMBERED_DAMAGE = 1 << 16, // without repair, pins may go unnamed beyond this
    MAX_INCOMPLETE_PINS = 10000,     // the rest are only counted as faults
};

struct damaged_block {
    struct table_entry in_table;
    uint8_t multihash[];
};

struct checked_block {
    struct cid cid;
    struct block_record entry;
    enum reading reading;
    char cause[128];
};

enum phase { AWAIT_START, CHECK_BLOCKS, CHECK_CACHE, CHECK_TOTALS, CHECK_PINS, AWAIT_REPAIRS };

struct fsck {
    struct task task;
    struct store *store;
    struct store_op *op;
    bool repairs;
    enum phase phase, first_phase;
    struct store_op *barrier;
    struct index_key key;

    struct rehasher {
        struct pool_job job;
        struct fsck *fsck;
    } rehashers[REHASHERS];
    size_t running_rehashers;
    atomic_size_t next_sample;
    struct pool_read reader; // in a list while they run
    struct checked_block samples[STEP_ITEMS];
    size_t sample_count;

    uint64_t commits_at_start;
    struct recount counted;
    struct table damaged;

    // The pin at `key`, while its holds are being checked.
    bool is_in_pin;
    struct pin pin;
    uint64_t hold_set, sound_holds;
    struct index_key hold;
};

PRINTF_LIKE(2) static void fault(struct fsck *fsck, const char *format, ...)
{
    struct store_report *report = &fsck->op->report;
    if (report->faults++ >= MAX_DETAIL_LINES)
        return;
    char line[ERROR_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    buffer_printf(&report->details, "%s\n", line);
}

static void note_damage(struct fsck *fsck, struct view multihash, const struct block_record *entry,
                        const char *cause)
{
    fault(fsck, "block %s: %s", multihash_format(multihash).text, cause);
    if (fsck->repairs) {
        read_drop_damaged(fsck->store, multihash, entry, cause);
    } else if (entry->holds > 0 && table_count(&fsck->damaged) < MAX_REMEMBERED_DAMAGE) {
        struct damaged_block *block = memory_zeroed(1, sizeof *block + multihash.length);
        memcpy(block->multihash, multihash.data, multihash.length);
        table_add(&fsck->damaged, &block->in_table, view_of(block->multihash, multihash.length));
    }
}

// For faults of the index alone. A pending change to the block rewrites its records anyway.
static void mend(struct fsck *fsck, enum change_kind kind, struct view multihash,
                 const struct block_record *entry)
{
    struct store *store = fsck->store;
    if (fsck->repairs && pending_find(store, multihash) == NULL)
        change_submit(store, change_of_block(store, kind, multihash, entry));
}

static void rehash_on_pool(struct pool_job *job)
{
    struct fsck *fsck = CONTAINER_OF(job, struct rehasher, job)->fsck;
    struct buffer data = { 0 };
    for (size_t i; (i = fsck->next_sample++) < fsck->sample_count;) {
        struct checked_block *sample = &fsck->samples[i];
        uint8_t *out = buffer_reserve(&data, sample->entry.size);
        struct error error = { .message = "it does not match its hash" };
        sample->reading = segments_read(&fsck->store->segments, cid_multihash(&sample->cid),
                                        &sample->entry, out, &error);
        if (sample->reading == READING_INTACT &&
            !cid_matches(&sample->cid, view_of(out, sample->entry.size)))
            sample->reading = READING_DAMAGED;
        snprintf(sample->cause, sizeof sample->cause, "%.*s", (int)sizeof sample->cause - 1,
                 error.message);
    }
    buffer_fini(&data);
}

static void finish_rehashing(struct pool_job *job)
{
    struct fsck *fsck = CONTAINER_OF(job, struct rehasher, job)->fsck;
    if (--fsck->running_rehashers > 0)
        return;
    for (size_t i = 0; i < fsck->sample_count; i++) {
        const struct checked_block *sample = &fsck->samples[i];
        if (sample->reading == READING_DAMAGED)
            note_damage(fsck, cid_multihash(&sample->cid), &sample->entry, sample->cause);
        else if (sample->reading == READING_FAILED)
            error_set(&fsck->op->error, STATUS_STORAGE, "%s", sample->cause);
    }
    fsck->sample_count = 0;
    pool_read_end(fsck->store, &fsck->reader);
    task_wake(&fsck->task);
}

static void start_rehashing(struct fsck *fsck)
{
    pool_read_begin(fsck->store, &fsck->reader);
    fsck->next_sample = 0;
    fsck->running_rehashers = REHASHERS;
    for (size_t i = 0; i < REHASHERS; i++) {
        fsck->rehashers[i] = (struct rehasher){ { rehash_on_pool, finish_rehashing }, fsck };
        runtime_offload(fsck->store->runtime, POOL_STORE_READS, &fsck->rehashers[i].job);
    }
}

static bool is_in_cache(struct txn *txn, struct view multihash, const struct block_record *entry)
{
    struct view value;
    struct view listed;
    uint32_t size = 0;
    return txn_get(txn, INDEX_CACHE, key_of_number(entry->lru_key), &value) &&
           cache_record_decode(value, &size, &listed) && size == entry->size &&
           view_equal(listed, multihash);
}

static void check_listing(struct fsck *fsck, struct view multihash,
                          const struct block_record *entry)
{
    struct store *store = fsck->store;
    const struct index_key segment = key_of_number(entry->location / SEGMENT_BYTES);
    if (!is_inline(entry->size) && (entry->location + entry->size > store->totals.tail ||
                                    !txn_has(store->snapshot, INDEX_SEGMENTS, segment))) {
        fault(fsck, "block %s: it lies outside the segments in use",
              multihash_format(multihash).text);
        fsck->op->report.lasting_faults++;
    }
    if (entry->holds == 0 && !is_in_cache(store->snapshot, multihash, entry)) {
        fault(fsck, "block %s: it is neither held nor in the cache",
              multihash_format(multihash).text);
        mend(fsck, CHANGE_TOUCH, multihash, entry);
    }
}

static void check_block(struct fsck *fsck, struct view multihash, struct view value)
{
    struct checked_block *sample = &fsck->samples[fsck->sample_count];
    const struct block_record *entry = &sample->entry;
    if (!entry_decode(multihash, value, &sample->entry) ||
        !raw_cid_decode(multihash, &sample->cid)) {
        fault(fsck, "block %s: its index entry is damaged", multihash_format(multihash).text);
        mend(fsck, CHANGE_DROP, multihash, &(struct block_record){ .flags = ENTRY_LOST });
        return;
    }
    if ((entry->flags & ENTRY_LOST) != 0)
        return;
    fsck->op->report.blocks++;
    fsck->op->report.bytes += entry->size;
    check_listing(fsck, multihash, entry);

    struct view data;
    if (!is_inline(entry->size))
        fsck->sample_count++;
    else if (!read_inline(fsck->store, multihash, entry, &data) || !cid_matches(&sample->cid, data))
        note_damage(fsck, multihash, entry, "wrong checksum in the index");
}

static struct amount difference(struct amount a, struct amount b)
{
    return (struct amount){ a.blocks - b.blocks, a.bytes - b.bytes, a.footprint - b.footprint };
}

static void check_totals(struct fsck *fsck)
{
    struct store *store = fsck->store;
    const struct recount correction = { difference(fsck->counted.held, store->totals.held),
                                        difference(fsck->counted.cached, store->totals.cached) };
    if (store->commits != fsck->commits_at_start ||
        memcmp(&correction, &(struct recount){ 0 }, sizeof correction) == 0)
        return;
    fault(fsck, "the usage counters do not match the blocks");
    if (!fsck->repairs)
        return;
    struct change *change = change_new(store, CHANGE_RECOUNT);
    buffer_append(&change->value, view_of(&correction, sizeof correction));
    change_submit(store, change);
}

// Each check_next_* looks at one item, and is false at the end of its phase.
static bool check_next_block(struct fsck *fsck)
{
    struct view value;
    if (!txn_next(fsck->store->snapshot, INDEX_BLOCKS, &fsck->key, &value))
        return false;
    check_block(fsck, key_view(&fsck->key), value);
    return true;
}

static bool check_next_for_totals(struct fsck *fsck)
{
    struct view value;
    struct block_record entry;
    if (fsck->key.length == 0)
        fsck->commits_at_start = fsck->store->commits;
    if (!txn_next(fsck->store->snapshot, INDEX_BLOCKS, &fsck->key, &value)) {
        check_totals(fsck);
        return false;
    }
    if (entry_decode(key_view(&fsck->key), value, &entry) && (entry.flags & ENTRY_LOST) == 0)
        amount_add(entry.holds > 0 ? &fsck->counted.held : &fsck->counted.cached, entry.size);
    return true;
}

static bool check_next_cache_record(struct fsck *fsck)
{
    struct txn *snapshot = fsck->store->snapshot;
    struct view value;
    if (!txn_next(snapshot, INDEX_CACHE, &fsck->key, &value))
        return false;
    struct block_record listed = { .lru_key = key_number(key_view(&fsck->key), NULL) };
    struct block_record entry;
    struct view multihash;
    if (!cache_record_decode(value, &listed.size, &multihash)) {
        fault(fsck, "a record of the cache is damaged");
    } else if (!txn_get(snapshot, INDEX_BLOCKS, key_of(multihash), &value) ||
               !entry_decode(multihash, value, &entry) || entry.holds > 0 ||
               entry.lru_key != listed.lru_key) {
        fault(fsck, "block %s: the cache lists it wrongly", multihash_format(multihash).text);
    } else {
        return true;
    }
    if (fsck->repairs) {
        struct change *change = change_new(fsck->store, CHANGE_UNLIST);
        change->entry = listed;
        change_submit(fsck->store, change);
    }
    return true;
}

static bool is_sound(struct fsck *fsck, struct view multihash)
{
    struct found_block found;
    return read_find(fsck->store, multihash, &found) &&
           (found.put != NULL || found.entry.holds > 0) &&
           table_find(&fsck->damaged, multihash) == NULL;
}

static void finish_pin(struct fsck *fsck)
{
    struct txn *snapshot = fsck->store->snapshot;
    struct store_report *report = &fsck->op->report;
    const struct pin *pin = &fsck->pin;
    struct pin_record now;
    struct index_key named;
    fsck->is_in_pin = false;
    if (!txn_load(snapshot, INDEX_PINS, fsck->key, &now, sizeof now) ||
        now.hold_set != fsck->hold_set)
        return; // removed or replaced meanwhile
    if (!find_pin_key(snapshot, pin->name, &pin->root, &named) ||
        !view_equal(key_view(&named), key_view(&fsck->key)))
        fault(fsck, "pin %s: its name does not lead to it", cid_format(&pin->root).text);
    if (fsck->sound_holds >= pin->blocks)
        return;
    fault(fsck, "pin %s: %" PRIu64 " of its %" PRIu64 " blocks are damaged or missing",
          cid_format(&pin->root).text, pin->blocks - fsck->sound_holds, pin->blocks);
    if (report->incomplete_pin_count == MAX_INCOMPLETE_PINS)
        return;
    report->incomplete_pins =
        memory_grow(report->incomplete_pins, report->incomplete_pin_count, sizeof *pin);
    report->incomplete_pins[report->incomplete_pin_count++] = *pin;
}

static bool check_next_hold(struct fsck *fsck)
{
    struct txn *snapshot = fsck->store->snapshot;
    struct view value;
    struct view multihash;
    if (!fsck->is_in_pin) {
        if (!txn_next(snapshot, INDEX_PINS, &fsck->key, &value))
            return false;
        fsck->is_in_pin = pin_decode(key_view(&fsck->key), value, &fsck->pin, &fsck->hold_set);
        fsck->hold = key_of_number(fsck->hold_set);
        fsck->sound_holds = 0;
        if (!fsck->is_in_pin)
            fault(fsck, "the record of a pin is damaged");
    } else if (txn_next(snapshot, INDEX_HOLDS, &fsck->hold, &value) &&
               key_number(key_view(&fsck->hold), &multihash) == fsck->hold_set) {
        fsck->sound_holds += is_sound(fsck, multihash);
    } else {
        finish_pin(fsck);
    }
    return true;
}

static void set_barrier(struct fsck *fsck)
{
    fsck->barrier =
        change_submit_awaited(fsck->store, change_new(fsck->store, CHANGE_SYNC), &fsck->task);
}

static void check_some(struct fsck *fsck)
{
    static bool (*const check_next[])(struct fsck *) = {
        [CHECK_BLOCKS] = check_next_block,
        [CHECK_CACHE] = check_next_cache_record,
        [CHECK_TOTALS] = check_next_for_totals,
        [CHECK_PINS] = check_next_hold,
    };
    const uint64_t until_bytes = fsck->op->report.bytes + STEP_BYTES;
    fsck->store->check_steps++;
    bool has_more = true;
    for (size_t i = 0; has_more && i < STEP_ITEMS && fsck->op->report.bytes < until_bytes; i++)
        has_more = check_next[fsck->phase](fsck);
    if (!has_more) {
        fsck->phase++;
        fsck->key.length = 0;
    }
    if (!has_more && (fsck->phase == CHECK_TOTALS || fsck->phase == AWAIT_REPAIRS)) {
        set_barrier(fsck);
    } else if (fsck->sample_count > 0) {
        start_rehashing(fsck);
    } else {
        task_yield(&fsck->task);
    }
}

static void finish(struct fsck *fsck)
{
    struct store *store = fsck->store;
    op_finish(fsck->op, fsck->op->error.status == STATUS_OK ? STORE_DONE : STORE_FAILED);
    while (fsck->damaged.head != NULL) {
        struct damaged_block *block = TABLE_FIRST(&fsck->damaged, struct damaged_block, in_table);
        table_remove(&fsck->damaged, &block->in_table);
        free(block);
    }
    task_cancel(&fsck->task);
    free(fsck);
    store->is_checking = false;
    task_wake(&store->task);
}

static void step(struct task *task)
{
    struct fsck *fsck = CONTAINER_OF(task, struct fsck, task);
    struct store *store = fsck->store;
    struct error *error = &fsck->op->error;
    if (fsck->reader.link.list != NULL ||
        (fsck->barrier != NULL && store_op_poll(fsck->barrier, error) == STORE_STARTED))
        return;
    store_op_drop(fsck->barrier);
    fsck->barrier = NULL;
    if (fsck->phase == AWAIT_START)
        fsck->phase = fsck->first_phase;
    if (!txn_check(store->snapshot, error) || error->status != STATUS_OK ||
        fsck->phase == AWAIT_REPAIRS || fsck->op->task == NULL) {
        finish(fsck);
    } else if (pending_acquire_room(store, task)) {
        check_some(fsck);
        store_release(store);
    }
}

static enum store_result start(struct store *store, struct task *task, enum phase first_phase,
                               bool repair, struct store_op **op)
{
    if (store->is_checking) {
        pending_wait(store, task);
        return STORE_LATER;
    }
    if (!pending_acquire_room(store, task))
        return STORE_LATER;
    struct fsck *fsck = NEW(struct fsck);
    task_init(&fsck->task, store->runtime, step);
    fsck->store = store;
    fsck->op = *op = op_new(task);
    fsck->repairs = repair;
    fsck->first_phase = first_phase;
    store->is_checking = true;
    set_barrier(fsck);
    store_release(store);
    return STORE_STARTED;
}

enum store_result store_fsck(struct store *store, struct task *task, bool repair,
                             struct store_op **op)
{
    return start(store, task, CHECK_BLOCKS, repair, op);
}

enum store_result store_check_pins(struct store *store, struct task *task, struct store_op **op)
{
    return start(store, task, CHECK_PINS, false, op);
}
