// --include and --exclude, with the globs of cli/files/path_glob.h. What matches a directory covers
// all in it, and excluding wins.
#pragma once

#include "blockstore/unixfs/reader.h"
#include "cli/files/path_glob.h"
#include "cli/files/safe_path.h"

// All zeroes selects everything.
struct filter {
    struct path_globs include, exclude;
    struct buffer path;
};

enum selection {
    EXCLUDED,
    UNSELECTED, // but if it is a directory, something in it may be selected
    SELECTED,
};

// Borrows the globs. `root` is the local path of the tree.
void filter_init(struct filter *filter, const struct string_list *include,
                 const struct string_list *exclude, const char *root);
void filter_fini(struct filter *filter);
bool filter_is_empty(const struct filter *filter);

// The path that globs are matched against. Valid until the filter is next used.
const char *filter_path(struct filter *filter, const struct entry *directory, const char *name);

// `inherited` is the selection of the directory that holds it. The root is never excluded.
enum selection filter_select_name(struct filter *filter, const struct entry *directory,
                                  enum selection inherited, const char *name, bool is_directory);
enum selection filter_select_entry(struct filter *filter, const struct entry *entry,
                                   enum selection inherited, bool is_directory);
// The most that can come of an entry that has not been fetched, so that its type is unknown.
enum selection filter_guess_entry(struct filter *filter, const struct entry *entry,
                                  enum selection inherited);
// Whether a local entry, at `path` from the root, is selected or holds something that is and is not
// hidden. No directory above it may be excluded.
bool filter_selects_local(struct filter *filter, struct safe_path *entry, const char *path,
                          bool is_directory);
