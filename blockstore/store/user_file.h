// Reads a block from a user's file. Others can write, replace or remove that at any time, so it is
// never mapped, and what was read is hashed.
#pragma once

#include "blockstore/store/segments.h"

// Blocks. Fills `size` bytes at `out`. DAMAGED is for a file that has changed, and ABSENT for one
// that cannot be read now.
enum read_outcome user_file_read(const char *path, const struct reference_record *reference,
                                 const struct cid *cid, uint32_t size, uint8_t *out,
                                 struct error *error);
