// `pin add --from`: pins a UnixFS DAG whose file data is taken from local files.
#pragma once

#include "cli/commands/command.h"

// Prints the pin. Fails, naming the file, unless all of the DAG is at `path`.
MUST_CHECK bool adoption_pin(struct invocation *invocation, struct pin_request request,
                             const char *path, struct error *error);
