#define uthash_malloc(size) memory_allocate(size)
#include "runtime/base/table.h"

#include <sodium.h>

static uint8_t secret[crypto_shorthash_KEYBYTES];

__attribute__((constructor)) static void choose_secret(void)
{
    randombytes_buf(secret, sizeof secret);
}

static unsigned hash_of(struct view key)
{
    uint8_t digest[crypto_shorthash_BYTES];
    unsigned hash = 0;
    crypto_shorthash(digest, key.data, key.length, secret);
    memcpy(&hash, digest, sizeof hash);
    return hash;
}

void table_add(struct table *table, struct table_entry *entry, struct view key)
{
    const unsigned hash = hash_of(key);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, table->head, key.data, (unsigned)key.length, hash, entry);
}

void table_remove(struct table *table, struct table_entry *entry)
{
    HASH_DELETE(hh, table->head, entry);
}

struct table_entry *table_find(const struct table *table, struct view key)
{
    if (table->head == NULL)
        return NULL;
    const unsigned hash = hash_of(key);
    struct table_entry *found = NULL;
    HASH_FIND_BYHASHVALUE(hh, table->head, key.data, (unsigned)key.length, hash, found);
    return found;
}

size_t table_count(const struct table *table)
{
    return HASH_COUNT(table->head);
}
