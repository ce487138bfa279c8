// Blocks are not always indexed in the order in which they were written, so a commit can leave
// pages before its tail that hold the blocks of later commits. It records them, and if those
// commits never come, recovery gives the pages back.
#pragma once

#include "blockstore/store/apply.h"

// In memory, they are a list of struct unindexed_record.
void unindexed_pages_add(struct buffer *records, const struct block_record *entry);
void unindexed_pages_remove(struct buffer *records, const struct block_record *entry);
// Drops the records that have no page left, and makes `copy` the same.
void unindexed_pages_copy(struct buffer *records, struct buffer *copy);
uint64_t unindexed_pages_bytes(struct view records);

// Replaces those of the commit before.
void unindexed_pages_store(struct index_update *update, struct view records);
bool unindexed_pages_are_in(struct txn *txn, uint64_t segment);
// Visits each page, in order.
void unindexed_pages_visit(struct txn *txn, void (*visit)(void *context, uint64_t location),
                           void *context);
