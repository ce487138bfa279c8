// What the parts of the index share.
#pragma once

#include "blockstore/store/index/index.h"
#include "blockstore/store/index/journal.h"

#include <lmdb.h>

// The index's own table, whose one record is neither summed nor journalled.
enum { INDEX_SUMMARY = INDEX_TABLE_COUNT, LMDB_TABLE_COUNT };

struct table_sum {
    uint64_t bytes;     // of keys and values
    uint64_t checksums; // modulo 2^64
};

struct index_summary {
    uint64_t journal_position;
    struct table_sum sums[INDEX_TABLE_COUNT];
};

struct txn {
    struct index *index;
    MDB_txn *handle;
    MDB_cursor *cursors[LMDB_TABLE_COUNT]; // opened as they are needed
    int failure;

    // Of one that writes.
    struct index_summary summary;
    struct buffer records; // for the journal
    bool is_growth;
};

struct index {
    struct index_options options;
    MDB_env *env;
    MDB_dbi tables[LMDB_TABLE_COUNT];
    struct txn snapshot, writing;
    struct index_summary summary; // of the last commit
    uint64_t used_bytes, reserved_bytes;
    bool is_in_doubt, is_behind_journal;

    struct journal journal;
    atomic_uint_fast64_t journal_bytes;
    int journal_failure;          // why there is none
    uint64_t rewrite_after_bytes; // after a rewrite has failed
};

// index.c

// Takes LMDB's result, or an errno.
MUST_CHECK bool index_check_result(int result, struct error *error);
// Returns the result, unless it means damage.
int index_vet_result(const struct index *index, int result);
// Commits a transaction whose records the journal has, if they need to be there.
MUST_CHECK bool txn_commit_to_lmdb(struct txn *txn, struct error *error);

// txn.c

void txn_begin(struct txn *txn, struct index *index, unsigned lmdb_flags);
void txn_close_cursors(struct txn *txn);
void txn_abort(struct txn *txn);
void txn_load_summary(struct txn *txn, struct index_summary *summary);
void txn_store_summary(struct txn *txn);
uint64_t txn_table_bytes(struct txn *txn, size_t table);
// Reads a whole table and compares it with its sum, unless `visit`, which may be NULL, gives false.
bool txn_scan(struct txn *txn, enum index_table table,
              bool (*visit)(struct txn *txn, enum index_table table, struct view key,
                            struct view value, void *context),
              void *context);
// Checks what only LMDB reads.
void txn_check_free_pages(struct txn *txn);

// redo.c

// A value without data is a deletion.
void redo_encode(struct buffer *records, enum index_table table, struct view key,
                 struct view value);
// Applies the frames that the journal has beyond the index.
MUST_CHECK bool redo_catch_up(struct index *index, struct error *error);
void redo_rewrite_journal_if_due(struct index *index);
void redo_remove_journal(struct index *index, int cause);
