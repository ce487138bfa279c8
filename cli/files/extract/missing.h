// Lists what --keep-going could not get, as results, with adjacent ranges of a file joined.
#pragma once

#include "blockstore/unixfs/reader.h"
#include "cli/client/observer.h"

// Of one entry. All zeroes is nothing missing.
struct missing_parts {
    bool any;
    uint64_t offset, length; // not listed yet
};

// For a READ_MISSING.
void missing_add(struct missing_parts *missing, const struct read_item *item,
                 const struct observer *observer);
void missing_flush(struct missing_parts *missing, const struct entry *entry,
                   const struct observer *observer);
