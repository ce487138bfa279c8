#include "tests/fuzz/scratch_store.h"

#include "tests/fuzz/fuzz.h"
#include "tests/support/virtual_runtime.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TIMEOUT_MS = 60000, TICK_MS = 10, OPEN_DIRECTORIES = 8 };

struct errand {
    struct task task;
    struct store *store;
    struct block *block; // to put, or NULL for a fsck
    struct store_op *op;
    enum store_result result;
};

void scratch_store_open(struct scratch_store *scratch, struct runtime *runtime,
                        uint64_t cache_bytes)
{
    struct error error;
    scratch->runtime = runtime;
    scratch->path = memory_printf("%s/blockfetch-fuzz-XXXXXX",
                                  access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    REQUIRE(mkdtemp(scratch->path) != NULL);
    scratch->store =
        store_open(runtime, &(struct store_paths){ scratch->path, scratch->path, false },
                   &(struct store_options){ .cache_bytes = cache_bytes }, &error);
    REQUIRE(scratch->store != NULL);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void scratch_store_close(struct scratch_store *scratch)
{
    store_close(scratch->store);
    virtual_runtime_advance(scratch->runtime, TIMEOUT_MS);
    REQUIRE(nftw(scratch->path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS) == 0);
    free(scratch->path);
}

static void step(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);
    struct error error;
    if (errand->result == STORE_STARTED)
        errand->result = store_op_poll(errand->op, &error);
    else if (errand->result == STORE_LATER && errand->block != NULL)
        errand->result =
            store_put(errand->store, task, errand->block, NULL, AUDIENCE_PRIVATE, &error);
    else if (errand->result == STORE_LATER)
        errand->result = store_fsck(errand->store, task, &(struct fsck_options){ 0 }, &errand->op);
}

// The caller drops the op.
static struct store_op *run_errand(struct scratch_store *scratch, struct block *block)
{
    struct errand errand = { .store = scratch->store, .block = block, .result = STORE_LATER };
    task_init(&errand.task, scratch->runtime, step);
    task_wake(&errand.task);
    for (uint64_t waited_ms = 0; errand.result != STORE_DONE; waited_ms += TICK_MS) {
        REQUIRE(waited_ms < TIMEOUT_MS);
        virtual_runtime_advance(scratch->runtime, TICK_MS);
    }
    task_cancel(&errand.task);
    return errand.op;
}

void scratch_store_put(struct scratch_store *scratch, struct block *block)
{
    run_errand(scratch, block);
}

uint64_t scratch_store_faults(struct scratch_store *scratch)
{
    struct store_op *op = run_errand(scratch, NULL);
    const uint64_t faults = store_op_report(op)->faults;
    store_op_drop(op);
    return faults;
}
