// Where imported blocks end up: under a pin, or in the cache.
#pragma once

#include "cli/commands/command.h"

// As invocation_pin_request, for a pin of blocks that the command itself supplies. If `pins` is
// false, a name is a usage error.
MUST_CHECK bool destination_pin_request(struct invocation *invocation, bool pins,
                                        struct pin_request *request, struct error *error);

// For a command whose blocks all belong to the DAG at request->root. Returns once they are durable.
MUST_CHECK bool destination_commit(struct client *client, bool pins, struct pin_request *request,
                                   struct error *error);
