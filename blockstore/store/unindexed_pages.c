#include "blockstore/store/unindexed_pages.h"

#include <limits.h>
#include <string.h>

// The totals themselves are at 0.
static struct index_key key_of_unindexed(uint64_t segment)
{
    return key_of_number(1 + segment);
}

static struct unindexed_record *find(const struct buffer *records, uint64_t segment)
{
    struct unindexed_record *all = (void *)records->data;
    for (size_t i = 0; i < records->length / sizeof *all; i++) {
        if (all[i].segment == segment)
            return &all[i];
    }
    return NULL;
}

static void flip_pages(struct buffer *records, const struct block_record *entry)
{
    struct unindexed_record *record = find(records, entry->location / SEGMENT_BYTES);
    const uint64_t offset = entry->location % SEGMENT_BYTES;
    for (uint64_t page = offset / PAGE_BYTES; page * PAGE_BYTES < offset + footprint_of(entry);
         page++)
        record->pages[page / CHAR_BIT] ^= (uint8_t)(1U << page % CHAR_BIT);
}

void unindexed_pages_add(struct buffer *records, const struct block_record *entry)
{
    const uint64_t segment = entry->location / SEGMENT_BYTES;
    if (find(records, segment) == NULL) {
        const struct unindexed_record record = { .segment = segment };
        buffer_append(records, view_of(&record, sizeof record));
    }
    flip_pages(records, entry);
}

void unindexed_pages_remove(struct buffer *records, const struct block_record *entry)
{
    flip_pages(records, entry);
}

void unindexed_pages_copy(struct buffer *records, struct buffer *copy)
{
    static const struct unindexed_record none;
    const struct unindexed_record *all = (const void *)records->data;
    copy->length = 0;
    for (size_t i = 0; i < records->length / sizeof *all; i++) {
        if (memcmp(all[i].pages, none.pages, sizeof none.pages) != 0)
            buffer_append(copy, view_of(&all[i], sizeof *all));
    }
    records->length = 0;
    buffer_append(records, buffer_view(copy));
}

uint64_t unindexed_pages_bytes(struct view records)
{
    const struct unindexed_record *all = (const void *)records.data;
    uint64_t pages = 0;
    for (size_t i = 0; i < records.length / sizeof *all; i++) {
        for (size_t at = 0; at < sizeof all[i].pages; at++)
            pages += (uint64_t)__builtin_popcount(all[i].pages[at]);
    }
    return pages * PAGE_BYTES;
}

void unindexed_pages_store(struct index_update *update, struct view records)
{
    struct view value;
    for (struct index_key key = key_of_number(0);
         txn_next(update->txn, INDEX_TOTALS, &key, &value);) {
        txn_delete(update->txn, INDEX_TOTALS, key);
        apply_review_segment(update, key_number(key_view(&key), NULL) - 1);
    }
    const struct unindexed_record *all = (const void *)records.data;
    for (size_t i = 0; i < records.length / sizeof *all; i++)
        txn_put(update->txn, INDEX_TOTALS, key_of_unindexed(all[i].segment),
                view_of(&all[i], sizeof *all));
}

bool unindexed_pages_are_in(struct txn *txn, uint64_t segment)
{
    return txn_has(txn, INDEX_TOTALS, key_of_unindexed(segment));
}

void unindexed_pages_visit(struct txn *txn, void (*visit)(void *context, uint64_t location),
                           void *context)
{
    struct view value;
    struct unindexed_record record;
    for (struct index_key key = key_of_number(0); txn_next(txn, INDEX_TOTALS, &key, &value);) {
        if (!record_decode(value, &record, sizeof record))
            continue;
        for (uint64_t page = 0; page < SEGMENT_BYTES / PAGE_BYTES; page++) {
            if ((record.pages[page / CHAR_BIT] >> page % CHAR_BIT & 1) != 0)
                visit(context, record.segment * SEGMENT_BYTES + page * PAGE_BYTES);
        }
    }
}
