// The stage is a directory under a partial name, in which all that is new is built at the paths
// that it will have in the output. These put a finished one into effect, and return once that is
// durable. Signals wait while the output is between two versions.
#pragma once

#include "cli/files/extract/plan.h"

// Gives a new directory the group, permissions and ACLs of the one that it stands for, so that what
// is made in it inherits the same and is no more exposed. The owner may write to it.
MUST_CHECK bool stage_imitate(struct safe_path *directory, struct safe_path *model,
                              struct error *error);

// For an output that is no directory: renames the stage. `existing` is the output's st_mode.
MUST_CHECK bool stage_publish(struct safe_path *stage, struct safe_path *output, mode_t existing,
                              struct error *error);
// Renames each thing in it into the output, and, if `deletes`, deletes the plan's extras.
MUST_CHECK bool stage_merge(struct safe_path *stage, struct safe_path *output, struct plan *plan,
                            bool deletes, struct error *error);
// Completes it with hard links to all that stays, and exchanges it for the output in one rename.
MUST_CHECK bool stage_swap(struct safe_path *stage, struct safe_path *output, struct plan *plan,
                           struct error *error);
