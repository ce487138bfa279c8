// Checks the store in short steps beside other work: the index and its journal, every copy against
// its hash and the tables that list it, the totals, and every pin with its references. Each step
// sees one snapshot, so the totals have a quick pass of their own, which counts only if nothing was
// committed during it.
#include "blockstore/store/apply.h"
#include "blockstore/store/references.h"
#include "blockstore/store/rehash.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STEP_BYTES = 16 << 20,
    MAX_DETAIL_LINES = 100,
    MAX_REMEMBERED_DAMAGE = 1 << 16, // without repair, pins may go unnamed beyond this
    MAX_INCOMPLETE_PINS = 10000,     // the rest are only counted as faults
};

struct remembered_key {
    struct table_entry in_table;
    uint8_t bytes[];
};

enum phase { CHECK_COPIES, CHECK_TOTALS, CHECK_PINS, AWAIT_REPAIRS };

struct fsck {
    struct task task;
    struct store *store;
    struct store_op *op;
    struct fsck_options options;
    enum phase phase;
    struct store_op *barrier;
    struct index_key key;
    struct rehash rehash;

    uint64_t commits_at_start;
    struct store_totals counted;
    struct table damaged_blocks, named_files;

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
    for (char *newline; (newline = strchr(line, '\n')) != NULL;)
        *newline = '?'; // of a file's name
    buffer_printf(&report->details, "%s\n", line);
}

// False if it was there.
static bool remember(struct table *table, struct view key)
{
    if (table_find(table, key) != NULL)
        return false;
    if (table_count(table) < MAX_REMEMBERED_DAMAGE) {
        struct remembered_key *remembered = memory_zeroed(1, sizeof *remembered + key.length);
        memcpy(remembered->bytes, key.data, key.length);
        table_add(table, &remembered->in_table, view_of(remembered->bytes, key.length));
    }
    return true;
}

static void forget_all(struct table *table)
{
    while (table->head != NULL) {
        struct remembered_key *remembered = TABLE_FIRST(table, struct remembered_key, in_table);
        table_remove(table, &remembered->in_table);
        free(remembered);
    }
}

static void note_damage(struct fsck *fsck, struct view multihash, const struct block_record *entry,
                        const char *cause)
{
    fault(fsck, "block %s: %s", multihash_format(multihash).text, cause);
    if (fsck->options.repairs)
        read_drop_damaged(fsck->store, multihash, entry, cause);
    else if (entry->holds > 0)
        remember(&fsck->damaged_blocks, multihash);
}

static void take_rehashed(struct fsck *fsck)
{
    for (size_t i = 0; i < fsck->rehash.count; i++) {
        const struct rehashed_block *block = &fsck->rehash.blocks[i];
        if (block->reading == READING_INTACT)
            fsck->sound_holds++;
        else if (block->reading == READING_FAILED)
            error_set(&fsck->op->error, STATUS_STORAGE, "%s", block->cause);
        else if (is_copy(&block->entry))
            note_damage(fsck, cid_multihash(&block->cid), &block->entry, block->cause);
        else if (remember(&fsck->named_files, view_of_string(block->path)))
            fault(fsck, "file %s", block->cause);
    }
    fsck->op->report.changed_files = table_count(&fsck->named_files);
    rehash_clear(&fsck->rehash);
}

// Adds to `sound_holds` now, or when the block has been read.
static void read_block(struct fsck *fsck, struct view multihash, const struct block_record *entry)
{
    struct txn *snapshot = fsck->store->snapshot;
    struct rehashed_block *block = &fsck->rehash.blocks[fsck->rehash.count];
    struct view data;
    *block = (struct rehashed_block){ .entry = *entry };
    fsck->op->report.blocks++;
    fsck->op->report.bytes += entry->size;
    if (!raw_cid_decode(multihash, &block->cid)) {
        note_damage(fsck, multihash, entry, "its hash is malformed");
    } else if (entry->place == PLACE_INDEX) {
        if (read_inline(fsck->store, multihash, entry, &data) && cid_matches(&block->cid, data))
            fsck->sound_holds++;
        else
            note_damage(fsck, multihash, entry, "it does not match its hash");
    } else if (entry->place == PLACE_SEGMENT) {
        fsck->rehash.count++;
    } else if (references_load(snapshot, key_of_reference(multihash, fsck->hold_set),
                               &block->reference)) {
        block->path = view_copy_string(references_path(snapshot, block->reference.file));
        fsck->rehash.count++;
    }
}

// The index is intact, so only a bug of ours could cause these.
static void check_listing(struct fsck *fsck, struct view multihash,
                          const struct block_record *entry)
{
    struct store *store = fsck->store;
    const char *problem = NULL;
    if (entry->place == PLACE_SEGMENT &&
        (entry->location + entry->size > store->totals.tail ||
         !txn_has(store->snapshot, INDEX_SEGMENTS, key_of_number(entry->location / SEGMENT_BYTES))))
        problem = "it lies outside the segments in use";
    else if (entry->place == PLACE_FILE && !references_exist(store->snapshot, multihash))
        problem = "it has no reference";
    else if (entry->holds == 0 &&
             !txn_has(store->snapshot, cache_table_of(entry), key_of_number(entry->lru_key)))
        problem = "it is neither held nor in the cache";
    if (problem != NULL) {
        fault(fsck, "block %s: %s", multihash_format(multihash).text, problem);
        fsck->op->report.lasting_faults++;
    }
}

static bool next_stored_block(struct fsck *fsck, struct block_record *entry, bool *is_stored)
{
    struct view value;
    if (!txn_next(fsck->store->snapshot, INDEX_BLOCKS, &fsck->key, &value))
        return false;
    *is_stored = record_decode(value, entry, sizeof *entry) && entry->place != PLACE_NONE;
    return true;
}

// Each check_next_* looks at one item, and is false at the end of its phase.
static bool check_next_copy(struct fsck *fsck)
{
    struct block_record entry;
    bool is_stored = false;
    if (!next_stored_block(fsck, &entry, &is_stored))
        return false;
    if (is_stored)
        check_listing(fsck, key_view(&fsck->key), &entry);
    if (is_stored && is_copy(&entry))
        read_block(fsck, key_view(&fsck->key), &entry);
    return true;
}

static bool check_next_for_totals(struct fsck *fsck)
{
    const struct store *store = fsck->store;
    struct block_record entry;
    bool is_stored = false;
    if (fsck->key.length == 0)
        fsck->commits_at_start = store->commits;
    if (next_stored_block(fsck, &entry, &is_stored)) {
        if (is_stored)
            amount_add(totals_amount_for(&fsck->counted, &entry), &entry);
        return true;
    }
    if (store->commits == fsck->commits_at_start &&
        memcmp(&fsck->counted, &store->totals, offsetof(struct store_totals, claimed_bytes)) != 0) {
        fault(fsck, "the usage counters do not match the blocks");
        fsck->op->report.lasting_faults++;
    }
    return false;
}

static void check_hold(struct fsck *fsck, struct view multihash)
{
    struct found_block found;
    if (!read_find(fsck->store, multihash, &found) || found.entry.holds == 0 ||
        table_find(&fsck->damaged_blocks, multihash) != NULL)
        return;
    if (found.entry.place == PLACE_FILE ||
        (fsck->options.scope == FSCK_ONE_PIN && found.put == NULL))
        read_block(fsck, multihash, &found.entry);
    else
        fsck->sound_holds++;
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

static bool next_pin(struct fsck *fsck, struct view *value)
{
    struct txn *snapshot = fsck->store->snapshot;
    if (fsck->options.scope != FSCK_ONE_PIN)
        return txn_next(snapshot, INDEX_PINS, &fsck->key, value);
    return fsck->key.length == 0 &&
           find_pin_key(snapshot, fsck->options.pin.name, &fsck->options.pin.root, &fsck->key) &&
           txn_get(snapshot, INDEX_PINS, fsck->key, value);
}

static bool check_next_hold(struct fsck *fsck)
{
    struct view value;
    struct view multihash;
    struct index_key hold = fsck->hold;
    if (!fsck->is_in_pin) {
        if (!next_pin(fsck, &value))
            return false;
        fsck->is_in_pin = pin_decode(key_view(&fsck->key), value, &fsck->pin, &fsck->hold_set);
        fsck->hold = key_of_number(fsck->hold_set);
        fsck->sound_holds = 0;
        if (!fsck->is_in_pin)
            fault(fsck, "the record of a pin is damaged");
    } else if (txn_next(fsck->store->snapshot, INDEX_HOLDS, &hold, &value) &&
               key_number(key_view(&hold), &multihash) == fsck->hold_set) {
        fsck->hold = hold;
        check_hold(fsck, multihash);
    } else if (fsck->rehash.count > 0) {
        rehash_start(&fsck->rehash);
    } else {
        finish_pin(fsck);
    }
    return true;
}

static void set_barrier(struct fsck *fsck, enum change_kind kind)
{
    struct change *change = change_new(fsck->store, kind);
    change->replaces = fsck->options.repairs;
    fsck->barrier = change_submit_awaited(fsck->store, change, &fsck->task);
}

static void check_some(struct fsck *fsck)
{
    static bool (*const check_next[])(struct fsck *) = {
        [CHECK_COPIES] = check_next_copy,
        [CHECK_TOTALS] = check_next_for_totals,
        [CHECK_PINS] = check_next_hold,
    };
    const uint64_t until_bytes = fsck->op->report.bytes + STEP_BYTES;
    fsck->store->check_steps++;
    bool has_more = true;
    for (size_t i = 0; has_more && i < REHASH_MAX_BLOCKS && fsck->op->report.bytes < until_bytes;
         i++) {
        has_more = check_next[fsck->phase](fsck);
        if (fsck->rehash.running_jobs > 0)
            return;
    }
    if (fsck->rehash.count > 0) { // the end of the phase is then found again
        rehash_start(&fsck->rehash);
        return;
    }
    if (!has_more) {
        fsck->phase++;
        fsck->key.length = 0;
    }
    if (!has_more && fsck->phase != CHECK_PINS)
        set_barrier(fsck, CHANGE_SYNC);
    else
        task_yield(&fsck->task);
}

static void finish(struct fsck *fsck)
{
    struct store *store = fsck->store;
    op_finish(fsck->op, fsck->op->error.status == STATUS_OK ? STORE_DONE : STORE_FAILED);
    forget_all(&fsck->damaged_blocks);
    forget_all(&fsck->named_files);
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
    const enum store_result barrier =
        fsck->barrier != NULL ? store_op_poll(fsck->barrier, error) : STORE_DONE;
    if (fsck->rehash.running_jobs > 0 || barrier == STORE_STARTED)
        return;
    if (barrier == STORE_MISSING)
        fault(fsck, "the journal, from which a damaged index is rebuilt, is damaged");
    store_op_drop(fsck->barrier);
    fsck->barrier = NULL;
    take_rehashed(fsck);
    if (!txn_check(store->snapshot, error) || error->status != STATUS_OK ||
        fsck->phase == AWAIT_REPAIRS || fsck->op->task == NULL) {
        finish(fsck);
    } else if (pending_acquire_room(store, task)) {
        check_some(fsck);
        store_release(store);
    }
}

enum store_result store_fsck(struct store *store, struct task *task,
                             const struct fsck_options *options, struct store_op **op)
{
    if (store->is_checking)
        pending_wait(store, task);
    if (store->is_checking || !pending_acquire_room(store, task))
        return STORE_LATER;
    struct fsck *fsck = NEW(struct fsck);
    task_init(&fsck->task, store->runtime, step);
    fsck->store = fsck->rehash.store = store;
    fsck->rehash.task = &fsck->task;
    fsck->op = *op = op_new(task);
    fsck->options = *options;
    fsck->phase = options->scope == FSCK_ALL ? CHECK_COPIES : CHECK_PINS;
    store->is_checking = true;
    set_barrier(fsck, options->scope == FSCK_ALL ? CHANGE_VERIFY : CHANGE_SYNC);
    store_release(store);
    return STORE_STARTED;
}
