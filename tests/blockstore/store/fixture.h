// A store that a test drives with plain calls: each runs the executor until it has an answer.
#pragma once

#include "blockstore/store.h"
#include "tests/support/shell.h"

// Suites that use it declare `.init = sandbox_enter, .fini = sandbox_leave`.
struct fixture {
    const char *directory;
    struct store_options options;
    bool is_read_only;
    bool uses_threads; // the product's loop, rather than virtual time

    struct runtime *runtime;
    struct store *store;
    struct task task;
    struct error error; // of the last call that failed
};

void fixture_open(struct fixture *fixture);
void fixture_close(struct fixture *fixture);
void fixture_reopen(struct fixture *fixture);
// Of a store that is closed.
void fixture_rebuild(struct fixture *fixture);
// One turn of the executor. Fails the test if nothing is left to wait for.
void fixture_turn(struct fixture *fixture);
// Runs until the store is at rest.
void fixture_settle(struct fixture *fixture);
// Runs the op to its end, and drops it.
enum store_result fixture_await(struct fixture *fixture, struct store_op *op);

// The task, with a fresh budget.
struct task *fixture_task(struct fixture *fixture);
// Sets `result` to that of a call that takes fixture_task(), once that is not STORE_LATER.
#define FIXTURE_CALL(fixture, result, call)                                                        \
    while (((result) = (call)) == STORE_LATER)                                                     \
    fixture_turn(fixture)

// Test blocks are known by a number and a size; those from 8 bytes up are all different.
struct sample {
    uint64_t number;
    size_t size;
};

struct block *sample_block(struct sample sample);
struct cid sample_cid(struct sample sample);

enum store_result fixture_put(struct fixture *fixture, struct sample sample,
                              struct store_claim *claim_or_null);
enum store_result fixture_claim(struct fixture *fixture, struct sample sample,
                                struct store_claim *claim);
// By the index alone.
bool fixture_has(struct fixture *fixture, struct sample sample);
// Fails the test if it gets other bytes than the sample's.
bool fixture_reads(struct fixture *fixture, struct sample sample);
enum store_result fixture_sync(struct fixture *fixture, struct store_claim *claim);
enum store_result fixture_pin(struct fixture *fixture, struct store_claim *claim,
                              struct sample root, const char *name, bool replace);
enum store_result fixture_unpin(struct fixture *fixture, const char *name);
enum store_result fixture_gc(struct fixture *fixture);

// `count` samples of one size, numbered from first.number. A pin has the first as its root.
void fixture_cache_run(struct fixture *fixture, struct sample first, size_t count);
enum store_result fixture_pin_run(struct fixture *fixture, struct sample first, size_t count,
                                  const char *name);
size_t fixture_count_readable(struct fixture *fixture, struct sample first, size_t count);

// The caller drops the op.
struct store_op *fixture_fsck(struct fixture *fixture, bool repair);
void fixture_assert_sound(struct fixture *fixture);

// What the segment files take up on the disk.
uint64_t fixture_segment_bytes(const struct fixture *fixture);
