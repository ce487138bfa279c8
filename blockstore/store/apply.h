// Applies changes to the index in one transaction, keeping its tables and totals in step.
//
// A holder is a claim or a pin: a set of multihashes under a number. A block's entry counts its
// holders; with none, the block is cache. A claim becomes a pin, and a pin a claim that nobody has
// open, by moving one record; the holds of the latter are then released a few at a time.
#pragma once

#include "blockstore/store/change.h"
#include "blockstore/store/index.h"

struct ledger {
    struct txn *txn;
    struct totals totals;
    size_t releases_left; // how many holds this transaction may still release
};

// Pins, records and the transaction as a whole (ledger.c).

// `tail` is where the segment writes of this transaction end.
void ledger_begin(struct ledger *ledger, uint64_t tail);
// Has the segment removed after this commit, if it is empty. Comes before any change to a block.
void ledger_review_segment(struct ledger *ledger, uint64_t segment);
void ledger_apply(struct ledger *ledger, struct change *change);
void ledger_end(struct ledger *ledger);
// Finds a pin by its name, or by its root if it has none.
bool ledger_find_pin(struct txn *txn, const char *name, const struct cid *root, struct key *key);

// Blocks and holds (ledger_blocks.c).

void ledger_change_block(struct ledger *ledger, struct change *change);
// Releases what it may of a claim that is not open, and the claim itself once that is empty.
void ledger_release(struct ledger *ledger, uint64_t holder);
struct claim_record ledger_load_claim(struct ledger *ledger, uint64_t holder);
// How many of the holders in INDEX_CLAIMS hold the block.
uint32_t ledger_count_claims(struct txn *txn, struct view multihash);
