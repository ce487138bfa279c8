// LMDB behind a narrow interface. The loop reads one snapshot, which moves only when it says so;
// one pool job at a time writes. A transaction remembers its first failure, after which reads find
// nothing and the commit fails, so callers check once. Views last until the next write or refresh.
#pragma once

#include "blockstore/store/format.h"

struct index;
struct txn;

// Writes an empty index and syncs it.
MUST_CHECK bool index_create(const char *path, struct error *error);
MUST_CHECK struct index *index_open(const char *path, struct fault_hooks *hooks,
                                    struct error *error);
void index_close(struct index *index);

struct txn *index_snapshot(struct index *index);
// Moves the snapshot to the last commit. Required after each, before the next write begins.
void index_refresh(struct index *index);
// As of the last refresh.
uint64_t index_bytes(const struct index *index);
// After a failed write of LMDB's root page, nobody knows which commit is on the disk.
bool index_is_in_doubt(const struct index *index);

struct txn *index_begin(struct index *index);
// Makes sure that, after this transaction has added so much, a full disk would still leave room for
// transactions that only remove.
void txn_reserve(struct txn *txn, uint64_t added_bytes);
// Durable on return; free of I/O if nothing was written.
MUST_CHECK bool txn_commit(struct txn *txn, struct error *error);
MUST_CHECK bool txn_check(const struct txn *txn, struct error *error);

bool txn_get(struct txn *txn, enum index_table table, struct index_key key, struct view *value);
bool txn_has(struct txn *txn, enum index_table table, struct index_key key);
// Leaves `record` as it was unless there is a value of that size.
bool txn_load(struct txn *txn, enum index_table table, struct index_key key, void *record,
              size_t size);
// Moves `key` to the next in the table; an empty one comes before all.
bool txn_next(struct txn *txn, enum index_table table, struct index_key *key, struct view *value);
void txn_put(struct txn *txn, enum index_table table, struct index_key key, struct view value);
void txn_delete(struct txn *txn, enum index_table table, struct index_key key);
void txn_clear(struct txn *txn, enum index_table table);
