// A helper dies with the container or service of the command that started it. Another command that
// was using it starts over with a new one, if that reads no input twice and prints nothing twice.
#pragma once

#include "cli/commands/command.h"

MUST_CHECK bool run_outlasting_helper(struct invocation *invocation, struct error *error);
