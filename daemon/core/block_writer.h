// The blocks that one command puts, on their way from its requests to the store: batches are
// checked on the pool, and then stored in order. All zeroes is an empty intake.
#pragma once

#include "blockstore/ipld/dag_completeness.h"
#include "daemon/control/wire.h"
#include "daemon/core/core.h"

struct block_writer {
    struct list batches;
    struct dag_completeness stored; // all that went into the claim, even before a failure
};

// Refuses malformed records, blocks over the limits, and a third batch. Unless `is_trusted`, starts
// checking the hashes, and wakes the task when that is done.
MUST_CHECK bool block_writer_add(struct block_writer *intake, const struct message *request,
                                 bool is_trusted, struct task *task, struct error *error);
// DONE once no batch is left, or LATER, and then the task is woken. After FAILED the batches are
// gone.
enum store_result block_writer_store(struct block_writer *intake, struct core *core,
                                     struct store_claim *claim, struct error *error);
// Fails while a batch is left, which may yet turn out to be wrong.
MUST_CHECK bool block_writer_check_stored(const struct block_writer *intake, struct error *error);
void block_writer_clear(struct block_writer *intake);
