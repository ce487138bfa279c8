// The choices that decide what CID a file or directory gets.
#pragma once

#include "blockstore/unixfs/chunker.h"

// What is compared with 256 KiB to decide whether a directory is sharded.
enum directory_measure { MEASURE_NAMES_AND_CIDS, MEASURE_BLOCK };

struct import_profile {
    const char *name;
    struct cid_prefix prefix; // of a dag-pb block
    bool raw_leaves;          // a file of one chunk then has nowhere to keep its metadata
    bool trickle;
    struct chunker chunker;
    uint32_t max_links; // of a file's node
    enum directory_measure measure;
};

// The options of `ipfs add` as they were typed. All zeroes is none given.
struct import_options {
    const char *profile; // one of IPIP-499
    const char *cid_version, *chunker, *hash;
    bool trickle;
    bool has_raw_leaves, raw_leaves;
    bool preserves_metadata;
};

// Combines them by Kubo's rules. Fails with STATUS_USAGE.
MUST_CHECK bool import_profile_choose(const struct import_options *options,
                                      struct import_profile *profile, struct error *error);
