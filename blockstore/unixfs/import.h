// Turning files, symlinks and directories into UnixFS blocks, with the CIDs that Kubo gives them.
// Blocks go to a sink, children before parents. Nothing here does I/O or starts a thread.
#pragma once

#include "blockstore/ipld/block_source.h"
#include "blockstore/unixfs/import_profile.h"
#include "blockstore/unixfs/node.h"

// What a parent needs to link to a DAG.
struct imported {
    struct cid cid;
    uint64_t dag_bytes;
};

// Set `profile` and `sink`, and zero the rest. A NULL sink discards the blocks.
struct importer {
    struct import_profile profile;
    struct block_sink *sink;
    uint64_t block_count;
};

struct cid_prefix import_prefix(const struct import_profile *profile, uint64_t codec);
// Hands a block to the sink.
MUST_CHECK bool import_emit(struct importer *importer, const struct cid *cid, struct view block,
                            struct error *error);

// Completes the links in `block` with `node`, imports that, and empties `block`. `child_bytes` is
// the sum of the links' sizes.
MUST_CHECK bool import_node(struct importer *importer, struct buffer *block,
                            const struct unixfs_node *node, uint64_t child_bytes,
                            struct imported *result, struct error *error);

MUST_CHECK bool import_symlink(struct importer *importer, struct view target,
                               struct unixfs_metadata metadata, struct imported *result,
                               struct error *error);
