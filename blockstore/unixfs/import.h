// Turning files, symlinks and directories into UnixFS blocks, with the CIDs that Kubo gives them.
// Blocks go to a sink, children before parents. Nothing here knows a file system.
#pragma once

#include "blockstore/ipld/block_source.h"
#include "blockstore/unixfs/node.h"
#include "runtime/base/parallel_for.h"

enum { IMPORT_MAX_CHUNK_BYTES = BLOCK_MAX_BYTES - 256 }; // as in Kubo; the rest is for the envelope

// What is compared with 256 KiB to decide whether a directory is sharded.
enum directory_measure { MEASURE_NAMES_AND_CIDS, MEASURE_BLOCK };

struct import_profile {
    const char *name;
    uint8_t cid_version;
    bool raw_leaves; // a file of one chunk then has nowhere to keep its metadata
    uint32_t chunk_bytes;
    uint32_t max_links; // of a file's node
    enum directory_measure measure;
};

// The profiles of IPIP-499. NULL names the default; an unknown name fails with STATUS_USAGE.
MUST_CHECK bool import_profile_by_name(const char *name, struct import_profile *profile,
                                       struct error *error);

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
    struct buffer chunks; // reused from file to file
    struct parallel_for crew;
};

void importer_fini(struct importer *importer);

// Hashes a block, on any thread. `child_bytes` is the sum of its links' sizes.
struct imported import_hash(const struct importer *importer, uint64_t codec, struct view block,
                            uint64_t child_bytes);
// Hands it to the sink.
MUST_CHECK bool import_emit(struct importer *importer, const struct cid *cid, struct view block,
                            struct error *error);

// Completes the links in `block` with `node`, imports that, and empties `block`.
MUST_CHECK bool import_node(struct importer *importer, struct buffer *block,
                            const struct unixfs_node *node, uint64_t child_bytes,
                            struct imported *result, struct error *error);

MUST_CHECK bool import_symlink(struct importer *importer, struct view target,
                               struct unixfs_metadata metadata, struct imported *result,
                               struct error *error);
