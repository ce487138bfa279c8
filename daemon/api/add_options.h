// What an `add` asks for, in its options and in each part's headers.
#pragma once

#include "blockstore/unixfs/import.h"
#include "daemon/api/arguments.h"
#include "daemon/http/multipart.h"

enum part_kind { PART_FILE, PART_DIRECTORY, PART_SYMLINK };

MUST_CHECK bool add_profile(const struct rpc_arguments *options, struct import_profile *profile,
                            struct error *error);
enum part_kind add_part_kind(const struct multipart *part);
// What is stored for an entry. `field_name` is its part's, or empty for one that had none.
MUST_CHECK bool add_metadata(const struct rpc_arguments *options, enum part_kind kind,
                             struct view field_name, struct unixfs_metadata *metadata,
                             struct error *error);
