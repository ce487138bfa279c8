// Lets a copy share its pages with the user's file that it came from, on file systems that can.
// The store remembers where the last few leaves lay. When one of them is then put, it is laid in
// its segment with its data at the start of a page, and that is cloned and compared instead of
// written.
#pragma once

#include "blockstore/store.h"

// Whether the file system of that path shares pages between files.
bool reflink_is_possible(const char *path);
// Whether a leaf at that place has enough whole pages.
bool reflink_is_worthwhile(uint64_t offset, uint64_t length);
// Says where a block that is about to be put lies. It changes nothing but how that is written. The
// caller answers for the node's right to open the path.
void store_expect_from_file(struct store *store, const struct cid *cid,
                            const struct leaf_in_file *range);
