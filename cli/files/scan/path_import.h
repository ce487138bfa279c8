// Imports what `put` is pointed at: a file, a symlink, a tree, a pipe or standard input.
#pragma once

#include "cli/files/scan/file_import.h"
#include "cli/files/scan/tree_scan.h"

struct path_import {
    struct importer importer;
    struct tree_filter filter;
    bool preserve_mode, preserve_mtime;
    bool wrap;
    bool needs_total; // for its progress; that costs a pass over the tree
    struct file_import files;

    // Results.
    struct imported root;
    struct read_progress progress;
    uint64_t file_count;
    struct tree_skips skips;
};

// As in Kubo, a `path` that is a symlink is followed only to a pipe.
MUST_CHECK bool import_path(struct path_import *import, const char *path, struct error *error);
