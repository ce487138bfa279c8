// The node of a `share`: a helper on a temporary repository, so that it has nothing else to give
// away, and takes neither a port nor a peer id from a daemon.
#pragma once

#include "cli/commands/command.h"

// Starts it as the invocation's client, and has it listen. `*identity_lock` is -1, or a descriptor
// to close when the share is over.
MUST_CHECK bool share_node_open(struct invocation *invocation, int *identity_lock,
                                struct error *error);
