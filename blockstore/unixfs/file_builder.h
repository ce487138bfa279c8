// Links a file's leaves into a balanced DAG: nodes filled from the left, all leaves at one depth.
// It holds one unfinished node a level, whatever the file's size.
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
