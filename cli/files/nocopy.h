// What a command does about the files that a pin will refer to.
#pragma once

#include "cli/client/client.h"

// Fails with STATUS_USAGE, and says why, unless the node may open files at `path`, or else in the
// nearest directory above it that exists.
MUST_CHECK bool nocopy_check(struct client *client, const char *path, struct error *error);
// A pin is durable only if its files are.
MUST_CHECK bool nocopy_sync(const char *path, struct error *error);
