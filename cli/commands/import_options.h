// How `put` and `share` read a path, and what they say of all that they left out.
#pragma once

#include "cli/commands/command.h"
#include "cli/files/scan/path_import.h"

// A share keeps modes and times, and passes over special files. The import needs finishing even
// after a failure.
MUST_CHECK bool import_options_read(const struct invocation *invocation, bool is_for_share,
                                    struct path_import *import, struct error *error);
void import_note_omissions(const struct path_import *import);
