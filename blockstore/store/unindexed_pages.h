// Blocks are not always indexed in the order in which they were written, so a commit can leave gaps
// before its tail: pages that hold the blocks of later commits. It records them, and if those
// commits never come, recovery gives the pages back.
#pragma once

#include "blockstore/store/apply.h"

// In memory, gaps are a list of struct gap_record.
void gaps_open(struct buffer *records, const struct entry *entry);
void gaps_close(struct buffer *records, const struct entry *entry);
// Drops the records that have no gap left, and makes `copy` the same.
void gaps_copy(struct buffer *records, struct buffer *copy);
uint64_t gaps_bytes(struct view records);

// Replaces those of the commit before.
void gaps_store(struct ledger *ledger, struct view records);
bool gaps_are_in(struct txn *txn, uint64_t segment);
// Visits each page of each gap, in order. A damaged record has none.
void gaps_visit(struct txn *txn, void (*visit)(void *context, uint64_t location), void *context);
