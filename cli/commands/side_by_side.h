// Does a command's work on many items at once. A client serves one walk at a time, so each worker
// is a process with a client of its own; they share the node, and so its connections.
#pragma once

#include "cli/commands/command.h"

struct side_by_side {
    size_t count;
    // Called in this process once the workers exist, and before any starts. It may use the client.
    bool (*prepare)(void *context, struct error *error);
    // Prints its own results. Its failure is printed for it, and stops no other item.
    bool (*run)(void *context, size_t index, struct error *error);
    void *context;
    bool is_in_turn;              // set once this process itself runs what no worker has
    volatile uint64_t done_bytes; // the sum of the progress that the items report
};

// The invocation must have no client yet. Fails with the status of the first item that failed.
MUST_CHECK bool side_by_side_run(struct side_by_side *work, struct invocation *invocation,
                                 struct error *error);
