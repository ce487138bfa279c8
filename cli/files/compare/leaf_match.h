// Tells whether local bytes are what a CID names, without its block: by hashing them as they are,
// or inside each of the envelopes that importers give a dag-pb leaf. For dag-pb, no match proves
// nothing.
#pragma once

#include "blockstore/unixfs/node.h"
#include "cli/files/safe_path.h"

// All zeroes is ready for use.
struct leaf_matcher {
    struct buffer room;
    struct view data;     // what was loaded last
    struct view block;    // around `data`, once that has matched
    size_t last_envelope; // tried first, since a DAG mostly keeps to one
};

void leaf_matcher_fini(struct leaf_matcher *matcher);
// Loads fewer bytes at the end of the file, and at most BLOCK_MAX_BYTES.
MUST_CHECK bool leaf_load(struct leaf_matcher *matcher, struct safe_path *file, uint64_t offset,
                          uint64_t size, struct error *error);
MUST_CHECK bool leaf_load_symlink(struct leaf_matcher *matcher, int directory, const char *name,
                                  struct error *error);
void leaf_load_nothing(struct leaf_matcher *matcher);

// Whether what was loaded is a part of `size` bytes of a file.
bool leaf_matches_part(struct leaf_matcher *matcher, const struct cid *cid, uint64_t size);
// Sets `block` for a part that another matcher has hashed, but leaves its data unread.
void leaf_frame_part(struct leaf_matcher *matcher, const struct cid *cid, uint64_t size,
                     size_t envelope);
// Reads a whole part, and sets `block` to it in the envelope that matched last. On any thread.
MUST_CHECK bool leaf_read_part(struct leaf_matcher *matcher, int fd, uint64_t offset, uint64_t size,
                               uint64_t codec);
// Whether it is the whole of a file, symlink or empty directory, with or without its mode and
// mtime.
bool leaf_matches_entry(struct leaf_matcher *matcher, const struct cid *cid,
                        const struct stat *status);

// The permissions that `get` gives for a stored mode. Never setuid, setgid or sticky, and the owner
// can always read, so that the output can be checked again.
mode_t permissions_for(const struct unixfs_metadata *metadata, bool is_directory);
