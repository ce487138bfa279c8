// Writes a DAG's files as their blocks arrive. A new tree is built under a partial name, which it
// loses at the end; in a tree that is already there, each file is.
#pragma once

#include "cli/files/extract/plan.h"
#include "cli/files/extract/space_check.h"

struct extraction {
    struct resolved_ref *content;
    struct safe_path *directory;
    const char *name;  // in `directory`
    const char *label; // the root's name in paths
    struct filter *filter;
    struct space_check *space;
    struct plan *plan; // for the root if that is there, or else for a partial tree; may be empty
    bool resumes_tree; // the plan is for a partial tree
    bool keep_going;

    // Results, which add up over passes.
    uint64_t written_files, written_bytes, deleted_entries, missing_blocks;
    struct error first_missing;
};

// Succeeds in spite of missing blocks if told to keep going, and lists them as results.
MUST_CHECK bool extract(struct extraction *extraction, struct error *error);
