// Values as the APIs' JSON has them.
#pragma once

#include "blockstore/unixfs/node.h"

#include <jansson.h>

// A string, and {"/": STRING}.
json_t *rpc_cid_text(const struct cid *cid);
json_t *rpc_cid_link(const struct cid *cid);
// RFC 3339, in UTC. Go's zero time for one that it cannot express.
json_t *rpc_time(int64_t seconds, uint32_t nanoseconds);
// As a FileMode of Go; 0 if none is stored.
uint32_t rpc_mode(const struct unixfs_metadata *metadata, bool is_directory);
// Sets "Mode", "Mtime" and "MtimeNsecs", of those that are stored.
void rpc_set_metadata(json_t *json, const struct unixfs_metadata *metadata, bool is_directory);
