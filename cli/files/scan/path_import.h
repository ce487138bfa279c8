// Imports what `put` is pointed at: a file, a symlink, a tree, a pipe or standard input.
#pragma once

#include "cli/files/scan/file_import.h"
#include "cli/files/scan/tree_scan.h"

struct path_import {
    struct importer importer;
    struct tree_filter filter;
    bool preserve_mode, preserve_mtime;
    bool wrap;
    bool allows_only_symlinks; // a tree that has no file, and symlinks that leave it
    bool needs_total;          // for its progress; that costs a pass over the tree
    struct file_import files;

    // Results.
    struct imported root;
    struct read_progress progress;
    uint64_t file_count;
    uint64_t lost_modes;       // executable files whose mode was not stored
    uint64_t leaving_symlinks; // absolute, or climbing above the root
    struct tree_skips skips;
};

// Comes first, and needs no sink. Refuses a repository's files, and a glob that would not leave out
// what it was meant to.
MUST_CHECK bool path_import_prepare(struct path_import *import, const char *path,
                                    struct error *error);
// As in Kubo, a `path` that is a symlink is followed only to a pipe, or if the filter says so.
MUST_CHECK bool import_path(struct path_import *import, const char *path, struct error *error);
void path_import_fini(struct path_import *import);
