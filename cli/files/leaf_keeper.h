// Hands the node the leaves that a command finds in local files, or writes to them.
#pragma once

#include "blockstore/unixfs/reader.h"
#include "cli/client/client.h"

enum leaf_keeping {
    LEAVES_COPIED,     // into the command's claim
    LEAVES_REFERENCED, // likewise, but only where they lie
    LEAVES_OF_OUTPUT,  // references that are cache
};

struct leaf_keeper;

// References wait until the files have their names: many of them in a file in `spill_directory`.
struct leaf_keeper *leaf_keeper_new(struct client *client, enum leaf_keeping keeping,
                                    const char *spill_directory);
// All but leaf_keeper_finish take NULL.
void leaf_keeper_free(struct leaf_keeper *keeper);
// Otherwise it reads only what a block has around its data.
bool leaf_keeper_needs_data(const struct leaf_keeper *keeper);

// `data` lies within `block`, and at `offset` in the entry's file; it is empty for a symlink.
MUST_CHECK bool leaf_keeper_add(struct leaf_keeper *keeper, const struct entry *entry,
                                const struct cid *cid, struct view block, struct view data,
                                uint64_t offset, struct error *error);
// The same for a READ_DATA.
MUST_CHECK bool leaf_keeper_add_read(struct leaf_keeper *keeper, const struct read_item *item,
                                     struct error *error);
// `path` is where the DAG with that root now lies.
MUST_CHECK bool leaf_keeper_finish(struct leaf_keeper *keeper, const struct cid *root,
                                   const char *path, struct error *error);
