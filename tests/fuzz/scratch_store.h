// A real store on the virtual clock, in a temporary directory that is in memory if possible.
#pragma once

#include "blockstore/store.h"

struct scratch_store {
    struct runtime *runtime;
    char *path;
    struct store *store;
};

void scratch_store_open(struct scratch_store *scratch, struct runtime *runtime,
                        uint64_t cache_bytes);
// Also removes the directory.
void scratch_store_close(struct scratch_store *scratch);

// These let time pass until they are done.
void scratch_store_put(struct scratch_store *scratch, struct block *block);
// How many faults fsck finds, which hashes every block.
uint64_t scratch_store_faults(struct scratch_store *scratch);
