// A DAG as the bytes of a file, a CAR or a tar. Each stream has the source to itself until it is
// freed, and copies its other arguments.
#pragma once

#include "blockstore/unixfs/reader.h"

// Bytes that are made only as fast as they are taken.
struct byte_stream {
    // A piece may be empty, and is valid until the next call.
    enum walk_step (*next)(struct byte_stream *stream, struct view *piece, struct error *error);
    void (*free)(struct byte_stream *stream);
};

struct byte_range {
    uint64_t offset, length;
};

// The range is not empty.
struct byte_stream *file_stream_new(struct block_source *source, const struct cid *file,
                                    struct byte_range range);

enum dag_scope { DAG_SCOPE_ALL, DAG_SCOPE_ENTITY, DAG_SCOPE_BLOCK };

struct car_plan {
    const struct cid *root;
    struct view proof; // the binary CIDs of the blocks on the way to it
    enum dag_scope scope;
    bool duplicates;
    bool identity_blocks;    // which `ipfs dag export` writes and a gateway must not
    struct byte_range range; // with DAG_SCOPE_ENTITY, of a file; length 0 for all the rest
};

// It gives nothing, not even the header, until it has its first block.
struct byte_stream *car_stream_new(struct block_source *source, const struct car_plan *plan);

struct tar_options {
    const char *name;      // of the one top entry; NULL for the CID
    int64_t default_mtime; // of entries that store none
};

struct byte_stream *tar_stream_new(struct block_source *source, const struct cid *root,
                                   struct tar_options options);
