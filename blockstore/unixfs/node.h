// The UnixFS message in a dag-pb node's Data (https://specs.ipfs.tech/unixfs/). Decoding allocates
// and copies nothing. Whether sizes and links agree with each other is for the reader to check.
#pragma once

#include "blockstore/ipld/block.h"
#include "blockstore/ipld/dag_pb.h"

// The values are those on the wire.
enum unixfs_type {
    UNIXFS_RAW = 0, // a file's leaf, in old and trickle DAGs
    UNIXFS_DIRECTORY = 1,
    UNIXFS_FILE = 2,
    UNIXFS_METADATA = 3,
    UNIXFS_SYMLINK = 4,
    UNIXFS_SHARD = 5,
};

// All zeroes is none.
struct unixfs_metadata {
    bool has_mode, has_mtime;
    uint32_t mode; // as stored: setuid and any other bits included
    int64_t mtime_seconds;
    uint32_t mtime_nanoseconds; // below 10^9
};

struct unixfs_node {
    enum unixfs_type type;
    struct view data; // a file's bytes, a symlink's target or a shard's bitfield
    bool has_file_size;
    uint64_t file_size;
    uint64_t hash_type, fanout; // 0 if absent
    struct unixfs_metadata metadata;
    size_t block_size_count;
    const uint64_t *block_sizes; // for encoding alone; see unixfs_next_block_size
    struct view encoded;         // set by decoding alone
};

// `message` is a dag-pb node's Data. Fails with STATUS_INVALID.
MUST_CHECK bool unixfs_decode(struct view message, struct unixfs_node *node, struct error *error);

// Whether it is a leaf with some of a file's bytes, which that file can therefore stand for.
bool unixfs_is_file_data(const struct block *block);

// A place among a decoded node's block sizes, packed or not. All zeroes is the first.
struct block_size_cursor {
    size_t offset;
    size_t packed_end;
};

// False at the end.
MUST_CHECK bool unixfs_next_block_size(const struct unixfs_node *node,
                                       struct block_size_cursor *cursor, uint64_t *size);

// Appends the node as dag-pb Data, which completes a block after its links. Empty `data` is left
// out.
void unixfs_append(struct buffer *block, const struct unixfs_node *node);

enum { UNIXFS_ENVELOPE_BYTES = 64 };

// The same block for a node without links, built around `data` where it lies, which must have
// UNIXFS_ENVELOPE_BYTES of writable room on either side. node->data is those same bytes.
struct view unixfs_wrap_in_place(const struct unixfs_node *node, uint8_t *data);
