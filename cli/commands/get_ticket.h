// What `get` does before and after the download, when its REF is a ticket.
#pragma once

#include "cli/commands/command.h"

struct ticket_job {
    struct invocation *invocation;
    bool takes_all; // so that success means that we have all of the share
    // Saves the root, given as text, at `output`.
    bool (*get)(void *context, const char *ref, const char *output, struct error *error);
    void *context;
};

MUST_CHECK bool ticket_run(const struct ticket_job *job, struct error *error);
