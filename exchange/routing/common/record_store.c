#include "exchange/routing/common/record_store.h"

#include <stdlib.h>
#include <string.h>

struct key_records {
    struct table_entry entry;
    struct list records; // newest first
    size_t size;
    uint8_t key[];
};

struct record {
    struct link of_key, by_age;
    uint64_t expires_ms;
    struct peer_id author;
    uint32_t length;
    uint8_t value[];
};

static void drop(struct record_store *store, struct record *record)
{
    struct key_records *key = CONTAINER_OF(record->of_key.list, struct key_records, records);
    list_remove(&record->of_key);
    list_remove(&record->by_age);
    store->bytes -= sizeof *record + record->length;
    free(record);
    if (key->records.count == 0) {
        table_remove(&store->keys, &key->entry);
        store->bytes -= key->size;
        free(key);
    }
}

void record_store_expire(struct record_store *store, uint64_t now_ms)
{
    LIST_EACH (struct record, record, &store->by_age, by_age) {
        if (record->expires_ms > now_ms && store->bytes <= store->max_bytes)
            break;
        drop(store, record);
    }
}

void record_store_fini(struct record_store *store)
{
    record_store_expire(store, UINT64_MAX);
}

static struct key_records *records_of(struct record_store *store, struct view key)
{
    struct key_records *found = TABLE_FIND(&store->keys, key, struct key_records, entry);
    if (found != NULL)
        return found;
    struct key_records *added = memory_zeroed(1, sizeof *added + key.length);
    added->size = sizeof *added + key.length;
    memcpy(added->key, key.data, key.length);
    table_add(&store->keys, &added->entry, view_of(added->key, key.length));
    store->bytes += added->size;
    return added;
}

void record_store_put(struct record_store *store, struct view key, const struct peer_id *author,
                      struct view value, uint64_t now_ms)
{
    struct record *added = memory_zeroed(1, sizeof *added + value.length);
    added->expires_ms = now_ms + RECORD_LIFETIME_MS;
    added->author = *author;
    added->length = (uint32_t)value.length;
    memcpy(added->value, value.data, value.length);
    store->bytes += sizeof *added + value.length;

    struct list *records = &records_of(store, key)->records;
    list_prepend(records, &added->of_key);
    list_append(&store->by_age, &added->by_age);
    size_t place = 0;
    LIST_EACH (struct record, record, records, of_key) {
        if (place++ > 0 && (place > RECORDS_PER_KEY || peer_id_equal(&record->author, author))) {
            drop(store, record);
            break;
        }
    }
    record_store_expire(store, now_ms);
}

size_t record_store_get(struct record_store *store, struct view key, uint64_t now_ms,
                        struct view values[static RECORDS_PER_KEY])
{
    record_store_expire(store, now_ms);
    const struct key_records *found = TABLE_FIND(&store->keys, key, struct key_records, entry);
    size_t count = 0;
    if (found != NULL) {
        LIST_EACH (struct record, record, &found->records, of_key)
            values[count++] = view_of(record->value, record->length);
    }
    return count;
}
