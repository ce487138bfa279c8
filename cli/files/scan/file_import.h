// Imports a local file, hashing its leaves on all cores while this thread reads and stores.
#pragma once

#include "blockstore/unixfs/leaf_batch.h"
#include "cli/client/client.h"
#include "cli/files/scan/local_file.h"
#include "runtime/base/parallel_for.h"

// What is kept from file to file. All zeroes is ready for use.
struct file_import {
    struct parallel_for threads;
    struct leaf_batch batches[2];
    struct client *referrer; // if set, it is told where the leaves lie, and they are not copied
    bool only_hints;         // but they are, and the node may then reflink them
    struct leaf_record file; // the path, device and inode for that
};

void file_import_fini(struct file_import *import);
MUST_CHECK bool import_file(struct file_import *import, struct importer *importer,
                            struct local_file *file, struct unixfs_metadata metadata,
                            struct imported *result, struct error *error);
