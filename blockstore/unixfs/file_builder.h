// Links a file's leaves into a DAG, holding one unfinished node a level whatever the file's size.
// Balanced: nodes are filled from the left, and all leaves lie at one depth. Trickle: a node has
// leaves first, and then four subtrees of each depth from 1 up to one less than its own.
#pragma once

#include "blockstore/unixfs/leaf_batch.h"

// Set `importer` and zero the rest.
struct file_builder {
    struct importer *importer;
    struct imported root; // once the last batch is added
    struct file_level *bottom;
};

void file_builder_fini(struct file_builder *builder);
// Takes the file's batches in order, hashed. Only the nodes above the leaves go to the importer's
// sink: the caller has stored the leaves, by import_emit or as ranges of the file.
MUST_CHECK bool file_builder_add(struct file_builder *builder, const struct leaf_batch *batch,
                                 struct error *error);
