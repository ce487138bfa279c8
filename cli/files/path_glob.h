// The globs of --exclude. One without a slash matches a name at any depth; one with a slash matches
// the whole path from the root. A slash at the end restricts either kind to directories.
#pragma once

#include "runtime/base/string_list.h"

// `path` is relative to the root, as in "a/b".
bool path_globs_match(const struct string_list *globs, const char *path, bool is_directory);
