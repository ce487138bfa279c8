// What has to change in an output that is already there. It is made before anything is written.
#pragma once

#include "blockstore/ipld/fingerprint_set.h"
#include "cli/files/compare/compare.h"
#include "runtime/base/table.h"

// All zeroes is an empty plan that may add what is missing, and nothing else.
struct plan {
    bool may_update, may_delete;
    struct fingerprint_set paths; // that need work, and the directories above them
    struct table extras;          // by directory
    struct buffer path;
};

// A comparison's `found`. Fails, with STATUS_INVALID, on a difference that may not be mended.
MUST_CHECK bool plan_add(void *plan, const struct difference *difference, struct error *error);
bool plan_includes(struct plan *plan, const struct entry *entry);
// The names to delete from a directory, each with its NUL.
struct view plan_extras(struct plan *plan, const struct entry *directory);
void plan_fini(struct plan *plan);
