// The directories of an upload, whose entries come in any order and may leave out their parents.
#pragma once

#include "blockstore/unixfs/directory_import.h"
#include "runtime/base/table.h"

struct upload_directory {
    struct table_entry entry;
    struct link link; // among its parent's `children`
    struct upload_directory *parent;
    struct list children; // the directories in it that have not been imported
    struct directory_builder builder;
    struct unixfs_metadata metadata;
    char path[];
};

// All zeroes is empty. A path has no empty steps.
struct upload_tree {
    struct table by_path;
    struct upload_directory *top;
    size_t bytes;    // about what all that was ever added took in memory
    bool is_wrapped; // the top is "", rather than the first step of the paths
};

void upload_tree_fini(struct upload_tree *tree);
// Drops empty steps and ".", and refuses "..". Fails with STATUS_USAGE.
MUST_CHECK bool upload_path_clean(struct buffer *path, struct error *error);
// Makes it and those above it, if need be.
struct upload_directory *upload_tree_directory(struct upload_tree *tree, struct view path);
// Adds an entry to its directory, unless it is at the top.
void upload_tree_attach(struct upload_tree *tree, struct view path, const struct imported *entry);
// One with no directories left in it, or NULL when the tree is empty.
struct upload_directory *upload_tree_deepest(const struct upload_tree *tree);
void upload_tree_remove(struct upload_tree *tree, struct upload_directory *directory);
