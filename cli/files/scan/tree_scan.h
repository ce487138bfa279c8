// Visits a local tree depth first, with a few descriptors at any depth and one more for each
// symlink that it is inside. It never enters a repository.
#pragma once

#include "cli/files/path_glob.h"

#include <sys/stat.h>

enum { TREE_SCAN_MAX_DEPTH = 1000 };

struct tree_filter {
    bool include_hidden, skips_special_files;
    bool follows_symlinks; // then a loop, or a symlink to nothing, is an error
    struct path_globs excludes;
};

struct tree_skips {
    uint64_t hidden, excluded, special; // a directory counts as one
    struct string_list repositories; // the paths that lead to or into one; the caller finishes it
};

// A directory's files and symlinks come before its subdirectories, otherwise in no set order.
struct tree_visitor {
    bool (*file)(struct tree_visitor *visitor, int parent_fd, const char *name,
                 struct error *error);
    // These may be NULL.
    bool (*symlink)(struct tree_visitor *visitor, int parent_fd, const char *name,
                    struct error *error);
    void (*enter_directory)(struct tree_visitor *visitor);
    bool (*leave_directory)(struct tree_visitor *visitor, const char *name,
                            const struct stat *status, struct error *error);
    bool reads_files;
};

// `path` is a directory, whose name is given as "". Anything below it that is no file, directory or
// symlink is an error, unless the filter skips it. Every error, the visitor's too, gets the path in
// front.
MUST_CHECK bool tree_scan(const char *path, struct tree_filter *filter,
                          struct tree_visitor *visitor, struct tree_skips *skips,
                          struct error *error);

// Always false: says what `mode` is and that it cannot be stored.
bool refuse_special_file(mode_t mode, struct error *error);
