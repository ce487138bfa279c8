// Writes a DAG's files as their blocks arrive. A tree is written into its stage, or else straight
// into the output, where each file has a partial name until it is complete and durable.
#pragma once

#include "cli/files/extract/plan.h"
#include "cli/files/extract/space_check.h"

struct extraction {
    struct resolved_ref *content;
    struct safe_path *output; // as a directory, whatever is there
    struct safe_path *stage;  // or NULL
    struct plan *plan;        // for the output
    struct plan *stage_plan;  // for the stage if an earlier run left one, or else NULL
    struct space_check *space;
    bool keep_going;

    // Results. The counts of what was written add up over passes.
    bool is_staged;  // the root is a directory, and is now in the stage
    bool unverified; // something that an earlier run left could be neither checked nor replaced
    uint64_t written_files, written_bytes;
    uint64_t fetched_bytes; // of those, what came from blocks and not from local files
    uint64_t adopted_bytes; // of partial files that were moved into the stage
    uint64_t missing_blocks;
    struct error first_missing;
};

// Succeeds in spite of missing blocks if told to keep going, and lists them as results.
MUST_CHECK bool extract(struct extraction *extraction, struct error *error);
