// Reading and writing records, each followed by a checksum of its table, key and value.
#include "blockstore/store/index/index_state.h"

#include <string.h>
#include <xxhash.h>

enum { LMDB_FREE_PAGES = 0 }; // its own table

struct index_record {
    struct view key, value;
    uint32_t checksum;
};

static uint32_t checksum_of_record(size_t table, struct view key, struct view value)
{
    return (uint32_t)XXH3_64bits_withSeed(value.data, value.length,
                                          XXH3_64bits_withSeed(key.data, key.length, table));
}

static void require(const struct txn *txn, bool is_intact)
{
    if (!is_intact)
        damage_exit(txn->index->options.damage);
}

static bool note(struct txn *txn, int result)
{
    if (result != 0 && result != MDB_NOTFOUND)
        txn->failure = index_vet_result(txn->index, result);
    return result == 0;
}

void txn_begin(struct txn *txn, struct index *index, unsigned lmdb_flags)
{
    *txn = (struct txn){ .index = index, .summary = index->summary };
    note(txn, mdb_txn_begin(index->env, NULL, lmdb_flags, &txn->handle));
}

void txn_close_cursors(struct txn *txn)
{
    for (size_t i = 0; i < LMDB_TABLE_COUNT; i++) {
        mdb_cursor_close(txn->cursors[i]);
        txn->cursors[i] = NULL;
    }
}

void txn_abort(struct txn *txn)
{
    txn_close_cursors(txn);
    mdb_txn_abort(txn->handle);
    txn->handle = NULL;
    buffer_fini(&txn->records);
}

// Moves the table's cursor, and checks the record that it comes to.
static bool move(struct txn *txn, size_t table, MDB_cursor_op where, struct view key,
                 struct index_record *record)
{
    const struct index *index = txn->index;
    MDB_cursor **cursor = &txn->cursors[table];
    MDB_val name = { key.length, (void *)key.data };
    MDB_val data = { 0 };
    damage_watch(index->options.damage);
    const bool is_found = txn->failure == 0 &&
                          (*cursor != NULL ||
                           note(txn, mdb_cursor_open(txn->handle, index->tables[table], cursor))) &&
                          note(txn, mdb_cursor_get(*cursor, &name, &data, where));
    *record = (struct index_record){ view_of(name.mv_data, name.mv_size),
                                     view_of(data.mv_data, data.mv_size), 0 };
    require(txn, !is_found || name.mv_size <= KEY_MAX_BYTES);
    if (is_found && index->options.mode != INDEX_FORMAT_1) {
        require(txn, data.mv_size >= sizeof record->checksum);
        record->value.length -= sizeof record->checksum;
        memcpy(&record->checksum, record->value.data + record->value.length,
               sizeof record->checksum);
        require(txn, record->checksum == checksum_of_record(table, record->key, record->value));
    }
    damage_watch(NULL);
    return is_found;
}

// Finds the first record from `key` on, and leaves the cursor there if it is that key's. Otherwise
// the key is absent only if intact neighbours lie on both sides: a damaged key misleads the search.
static bool seek(struct txn *txn, size_t table, struct view key, struct index_record *record)
{
    const bool is_found = move(txn, table, key.length > 0 ? MDB_SET_RANGE : MDB_FIRST, key, record);
    const int order = is_found ? view_compare(record->key, key) : 1;
    struct index_record before;
    require(txn, order >= 0);
    if (order > 0 && move(txn, table, is_found ? MDB_PREV : MDB_LAST, key, &before))
        require(txn, view_compare(before.key, key) < 0);
    return is_found;
}

static bool find(struct txn *txn, size_t table, struct view key, struct index_record *record)
{
    return key.length > 0 && seek(txn, table, key, record) && view_equal(record->key, key);
}

bool txn_get(struct txn *txn, enum index_table table, struct index_key key, struct view *value)
{
    struct index_record record;
    if (!find(txn, table, key_view(&key), &record))
        return false;
    *value = record.value;
    return true;
}

bool txn_has(struct txn *txn, enum index_table table, struct index_key key)
{
    struct view value;
    return txn_get(txn, table, key, &value);
}

bool txn_load(struct txn *txn, enum index_table table, struct index_key key, void *record,
              size_t size)
{
    struct view value;
    return txn_get(txn, table, key, &value) && record_decode(value, record, size);
}

bool txn_next(struct txn *txn, enum index_table table, struct index_key *key, struct view *value)
{
    struct index_record record;
    if (!seek(txn, table, key_view(key), &record) ||
        (view_equal(record.key, key_view(key)) && !move(txn, table, MDB_NEXT, record.key, &record)))
        return false;
    require(txn, view_compare(record.key, key_view(key)) > 0);
    *key = key_of(record.key);
    *value = record.value;
    return true;
}

static void add_to_sum(struct table_sum *sum, const struct index_record *record)
{
    sum->bytes += record->key.length + record->value.length;
    sum->checksums += record->checksum;
}

static void subtract_from_sum(struct table_sum *sum, const struct index_record *record)
{
    sum->bytes -= record->key.length + record->value.length;
    sum->checksums -= record->checksum;
}

// After a seek, which has opened the cursor.
static void write_record(struct txn *txn, size_t table, const struct index_record *record,
                         unsigned flags)
{
    const struct view parts[] = { record->value,
                                  view_of(&record->checksum, sizeof record->checksum) };
    MDB_val name = { record->key.length, (void *)record->key.data };
    MDB_val data = { views_length(parts, COUNT_OF(parts)), NULL };
    damage_watch(txn->index->options.damage);
    if (txn->failure == 0 &&
        note(txn, mdb_cursor_put(txn->cursors[table], &name, &data, flags | MDB_RESERVE)))
        views_gather(parts, COUNT_OF(parts), data.mv_data);
    damage_watch(NULL);
}

void txn_put(struct txn *txn, enum index_table table, struct index_key key, struct view value)
{
    struct index_record record = { key_view(&key), value.length > 0 ? value : view_of("", 0), 0 };
    record.checksum = checksum_of_record(table, record.key, record.value);
    struct index_record old;
    const bool is_last = !seek(txn, table, record.key, &old);
    if (!is_last && view_equal(old.key, record.key)) {
        if (view_equal(old.value, record.value))
            return;
        subtract_from_sum(&txn->summary.sums[table], &old);
    }
    // Appending fills pages instead of splitting them in half.
    write_record(txn, table, &record, is_last ? MDB_APPEND : 0);
    add_to_sum(&txn->summary.sums[table], &record);
    redo_encode(&txn->records, table, record.key, record.value);
}

void txn_delete(struct txn *txn, enum index_table table, struct index_key key)
{
    struct index_record old;
    if (!find(txn, table, key_view(&key), &old))
        return;
    subtract_from_sum(&txn->summary.sums[table], &old);
    redo_encode(&txn->records, table, old.key, view_of(NULL, 0));
    damage_watch(txn->index->options.damage);
    note(txn, mdb_cursor_del(txn->cursors[table], 0));
    damage_watch(NULL);
}

void txn_load_summary(struct txn *txn, struct index_summary *summary)
{
    struct index_record record;
    require(txn, (find(txn, INDEX_SUMMARY, view_of_string("summary"), &record) &&
                  record_decode(record.value, summary, sizeof *summary)) ||
                     txn->failure != 0);
}

void txn_store_summary(struct txn *txn)
{
    struct index_record record = { view_of_string("summary"),
                                   view_of(&txn->summary, sizeof txn->summary), 0 };
    struct index_record old;
    record.checksum = checksum_of_record(INDEX_SUMMARY, record.key, record.value);
    seek(txn, INDEX_SUMMARY, record.key, &old);
    write_record(txn, INDEX_SUMMARY, &record, 0);
}

uint64_t txn_table_bytes(struct txn *txn, size_t table)
{
    MDB_stat stat;
    damage_watch(txn->index->options.damage);
    const bool is_known =
        txn->failure == 0 && note(txn, mdb_stat(txn->handle, txn->index->tables[table], &stat));
    damage_watch(NULL);
    return is_known ? (stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages) *
                          stat.ms_psize
                    : 0;
}

bool txn_scan(struct txn *txn, enum index_table table,
              bool (*visit)(struct txn *txn, enum index_table table, struct view key,
                            struct view value, void *context),
              void *context)
{
    struct table_sum sum = { 0 };
    struct view last = { 0 };
    struct index_record record;
    for (MDB_cursor_op where = MDB_FIRST; move(txn, table, where, last, &record);
         where = MDB_NEXT) {
        require(txn, view_compare(last, record.key) < 0);
        last = record.key;
        add_to_sum(&sum, &record);
        txn->index->options.disk->steps++;
        if (visit != NULL && !visit(txn, table, record.key, record.value, context))
            return false;
    }
    require(txn, txn->failure != 0 || memcmp(&sum, &txn->summary.sums[table], sizeof sum) == 0);
    return txn->failure == 0;
}

// Each record is a count, then that many page numbers, falling.
static bool is_page_list(MDB_val data, size_t last_page)
{
    struct view numbers = view_of(data.mv_data, data.mv_size);
    struct view number;
    size_t count = 0;
    if (!view_take(&numbers, sizeof count, &number) || !record_decode(number, &count, sizeof count))
        return false;
    for (size_t above = last_page + 1, page = 0; count > 0; count--, above = page) {
        if (!view_take(&numbers, sizeof page, &number) ||
            !record_decode(number, &page, sizeof page) || page >= above)
            return false;
    }
    return true;
}

void txn_check_free_pages(struct txn *txn)
{
    MDB_envinfo info;
    MDB_cursor *cursor = NULL;
    MDB_val name;
    MDB_val data;
    damage_watch(txn->index->options.damage);
    mdb_env_info(txn->index->env, &info);
    if (txn->failure == 0 && note(txn, mdb_cursor_open(txn->handle, LMDB_FREE_PAGES, &cursor))) {
        while (note(txn, mdb_cursor_get(cursor, &name, &data, MDB_NEXT)))
            require(txn, is_page_list(data, info.me_last_pgno));
    }
    mdb_cursor_close(cursor);
    damage_watch(NULL);
}
