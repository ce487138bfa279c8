// Values that were costly to find, kept for a while. The oldest make way for new ones.
#pragma once

#include "runtime/base/table.h"

enum { TTL_CACHE_LIFETIME_MS = 60000, TTL_CACHE_MAX_BYTES = 2 << 20 };

// All zeroes is empty.
struct ttl_cache {
    struct table values;
    size_t bytes;
};

void ttl_cache_fini(struct ttl_cache *cache);
// The value is borrowed until the next call.
MUST_CHECK bool ttl_cache_find(struct ttl_cache *cache, struct view key, uint64_t now_ms,
                               struct view *value);
// Copies both, in place of any value that the key had.
void ttl_cache_add(struct ttl_cache *cache, struct view key, struct view value, uint64_t now_ms);
