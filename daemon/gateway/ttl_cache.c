#include "daemon/gateway/ttl_cache.h"

#include <stdlib.h>
#include <string.h>

struct note {
    struct table_entry entry;
    uint64_t expires_ms;
    size_t size;
    struct view value;
    uint8_t bytes[]; // the key, and then the value
};

static void forget(struct ttl_cache *memo, struct note *note)
{
    table_remove(&memo->notes, &note->entry);
    memo->bytes -= note->size;
    free(note);
}

void ttl_cache_fini(struct ttl_cache *memo)
{
    TABLE_EACH (struct note, note, &memo->notes, entry)
        forget(memo, note);
}

static void forget_oldest(struct ttl_cache *memo, uint64_t now_ms)
{
    TABLE_EACH (struct note, oldest, &memo->notes, entry) {
        if (oldest->expires_ms > now_ms && memo->bytes <= TTL_CACHE_MAX_BYTES)
            break;
        forget(memo, oldest);
    }
}

bool ttl_cache_find(struct ttl_cache *memo, struct view key, uint64_t now_ms, struct view *value)
{
    forget_oldest(memo, now_ms);
    const struct note *note = TABLE_FIND(&memo->notes, key, struct note, entry);
    if (note != NULL)
        *value = note->value;
    return note != NULL;
}

void ttl_cache_add(struct ttl_cache *memo, struct view key, struct view value, uint64_t now_ms)
{
    struct view known;
    if (ttl_cache_find(memo, key, now_ms, &known))
        return;
    const size_t size = sizeof(struct note) + key.length + value.length;
    struct note *note = memory_zeroed(1, size);
    note->expires_ms = now_ms + TTL_CACHE_LIFETIME_MS;
    note->size = size;
    memcpy(note->bytes, key.data, key.length);
    note->value = view_of(memcpy(note->bytes + key.length, value.data, value.length), value.length);
    table_add(&memo->notes, &note->entry, view_of(note->bytes, key.length));
    memo->bytes += size;
}
