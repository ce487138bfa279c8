// How `ls` and `stat` show an entry.
#pragma once

#include "blockstore/unixfs/reader.h"

#include <jansson.h>

// For a READ_ENTER: "cid", and whichever of "type", "size", "target", "mode" and "mtime" are known.
json_t *describe_entry(const struct read_item *item);
