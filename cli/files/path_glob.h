// The globs of --include and --exclude, which mean what they do in gitignore. From rsync come
// `dir/***`, and a `**` that crosses slashes also within a name. A glob matches what its text names
// literally too, and is also read as a local path, as the shell completes one, where that leads
// into the root.
#pragma once

#include "runtime/base/string_list.h"

struct path_glob {
    const char *text;
    const char *unsupported; // what it seems to use that is only taken literally here, or NULL
    bool has_matched;
    struct glob_reading *readings;
    size_t reading_count;
};

// All zeroes matches nothing. It is for one thread.
struct path_globs {
    struct path_glob *items;
    size_t count;
};

// Borrows the texts. `root` is the tree's local path, which need not exist.
void path_globs_init(struct path_globs *globs, const struct string_list *texts, const char *root);
void path_globs_fini(struct path_globs *globs);

// `path` is relative to the root, as in "a/b"; the directories above it are not considered. Sets
// `has_matched` in each glob that matches.
bool path_globs_match(struct path_globs *globs, const char *path, bool is_directory);
// Whether something below the directory could match.
bool path_globs_lead_through(struct path_globs *globs, const char *directory);

// Whether one glob matches the directory or could match below it. It is not marked.
bool path_glob_may_cover(struct path_glob *glob, const char *directory);

// Fails, with STATUS_USAGE, if a glob with unsupported syntax has not matched. So if it fails at
// first, walk the tree and ask again, before doing anything that the glob may be meant to prevent.
MUST_CHECK bool path_globs_check(const struct path_globs *globs, const char *option,
                                 struct error *error);
