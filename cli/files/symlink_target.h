// Where a symlink in a tree points, going by its text alone.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Whether the target is absolute or climbs above the root. `depth` is 1 for a symlink in the root.
bool symlink_leaves_tree(const char *target, size_t depth);
