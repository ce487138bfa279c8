// The blocks that one caller puts, on their way to the store: batches are checked on the pool, and
// then stored in order. All zeroes is an empty writer.
#pragma once

#include "blockstore/ipld/dag_completeness.h"
#include "daemon/core/core.h"

struct block_writer {
    struct block_batch *open; // is being filled, or NULL
    enum audience audience;   // of the blocks themselves, which outlasts the claim
    struct list batches;
    struct dag_completeness stored; // all that went into the claim, even before a failure
};

// Adds to the open batch, as block_new would, a block whose hash is yet to be checked. Refuses one
// over the limits.
MUST_CHECK bool block_writer_add(struct block_writer *writer, const struct cid *cid,
                                 struct view data, struct blob *backing, struct error *error);
// Closes the open batch; a third is refused. Unless `is_trusted`, starts checking the hashes, and
// wakes the task when that is done.
MUST_CHECK bool block_writer_submit(struct block_writer *writer, bool is_trusted, struct task *task,
                                    struct error *error);
// Drops the open batch.
void block_writer_discard(struct block_writer *writer);
// DONE once no closed batch is left, or LATER, and then the task is woken. After FAILED they are
// gone.
enum store_result block_writer_store(struct block_writer *writer, struct core *core,
                                     struct store_claim *claim, struct error *error);
// Fails while a batch is left, which may yet turn out to be wrong.
MUST_CHECK bool block_writer_check_stored(const struct block_writer *writer, struct error *error);
void block_writer_clear(struct block_writer *writer);
