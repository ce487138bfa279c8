#include "daemon/gateway/ttl_cache.h"

#include <stdlib.h>
#include <string.h>

struct cached_value {
    struct table_entry entry;
    uint64_t expires_ms;
    size_t size;
    struct view value;
    uint8_t bytes[]; // the key, and then the value
};

static void forget(struct ttl_cache *cache, struct cached_value *cached)
{
    table_remove(&cache->values, &cached->entry);
    cache->bytes -= cached->size;
    free(cached);
}

void ttl_cache_fini(struct ttl_cache *cache)
{
    TABLE_EACH (struct cached_value, cached, &cache->values, entry)
        forget(cache, cached);
}

static void forget_oldest(struct ttl_cache *cache, uint64_t now_ms)
{
    TABLE_EACH (struct cached_value, oldest, &cache->values, entry) {
        if (oldest->expires_ms > now_ms && cache->bytes <= TTL_CACHE_MAX_BYTES)
            break;
        forget(cache, oldest);
    }
}

bool ttl_cache_find(struct ttl_cache *cache, struct view key, uint64_t now_ms, struct view *value)
{
    forget_oldest(cache, now_ms);
    const struct cached_value *cached = TABLE_FIND(&cache->values, key, struct cached_value, entry);
    if (cached != NULL)
        *value = cached->value;
    return cached != NULL;
}

void ttl_cache_add(struct ttl_cache *cache, struct view key, struct view value, uint64_t now_ms)
{
    forget_oldest(cache, now_ms);
    struct cached_value *old = TABLE_FIND(&cache->values, key, struct cached_value, entry);
    if (old != NULL)
        forget(cache, old);
    const size_t size = sizeof(struct cached_value) + key.length + value.length;
    struct cached_value *cached = memory_zeroed(1, size);
    cached->expires_ms = now_ms + TTL_CACHE_LIFETIME_MS;
    cached->size = size;
    memcpy(cached->bytes, key.data, key.length);
    cached->value =
        view_of(memcpy(cached->bytes + key.length, value.data, value.length), value.length);
    table_add(&cache->values, &cached->entry, view_of(cached->bytes, key.length));
    cache->bytes += size;
}
