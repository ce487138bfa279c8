// Looks in a DAG for a match of each --include, and of each --exclude whose syntax is in doubt,
// before anything is done with them. It reads only where such a glob may still match.
#pragma once

#include "cli/files/filter.h"
#include "cli/files/resolved_ref.h"

// Fails if an --include matches nothing: with STATUS_NOT_FOUND, or STATUS_USAGE for its syntax. An
// --exclude may yet match something local, so path_globs_check is left to the caller. Content that
// is no directory goes by the last name of its path and of `label`.
MUST_CHECK bool glob_search(struct resolved_ref *content, struct filter *filter, const char *label,
                            bool keep_going, struct error *error);
