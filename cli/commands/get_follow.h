// `get --follow`: keeps an output at the newest version of a name.
#pragma once

#include "blockstore/ipld/fingerprint_set.h"
#include "blockstore/unixfs/ref.h"
#include "cli/commands/command.h"

struct follow_job {
    struct invocation *invocation; // with no client yet
    // Updates the output atomically, and prints the result. See plan_rules for `own_paths`.
    bool (*get)(void *context, const char *ref, const char *output,
                const struct fingerprint_set *own_paths, struct error *error);
    void *context;

    // The rest is set by follow_run.
    struct ref ref;
    char *output, *state_file;
};

// Returns true once a signal has stopped it.
MUST_CHECK bool follow_run(struct follow_job *job, struct error *error);

// Brings the output and its state to one version that watch_name has listed. It may be killed at
// any point.
MUST_CHECK bool follow_update(const struct follow_job *job, const json_t *version,
                              struct error *error);
