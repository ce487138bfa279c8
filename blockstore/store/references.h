// The tables of references and of their files. A file's record lasts as long as any reference to
// it.
#pragma once

#include "blockstore/store/index/index.h"

// Moves `key`, which starts as the multihash, to the block's next reference.
bool references_next(struct txn *txn, struct view multihash, struct index_key *key,
                     struct reference_record *reference);
bool references_exist(struct txn *txn, struct view multihash);
bool references_load(struct txn *txn, struct index_key key, struct reference_record *reference);
bool reference_is_held(struct index_key key);
// Empty if the file is unknown.
struct view references_path(struct txn *txn, uint64_t file);

// With a hold set of 0, as an output. `path` must not be a view of the transaction.
void references_add(struct txn *txn, struct view multihash, uint64_t hold_set,
                    const struct reference_record *reference, struct view path);
// Does nothing if the reference at `key` has been replaced since.
void references_drop(struct txn *txn, struct index_key key,
                     const struct reference_record *reference);
void references_release(struct txn *txn, struct view multihash, uint64_t hold_set,
                        bool becomes_output);
void references_remove_all(struct txn *txn, struct view multihash);
