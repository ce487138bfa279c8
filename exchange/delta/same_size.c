#include "exchange/delta/same_size.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

// Files that are cut by content have first leaves of any length, each of which needs its own hash.
enum { MAX_REHASHES = 16, MAX_FILES_OF_A_SIZE = 1 << 15 };

static int by_size(const void *a, const void *b)
{
    const struct sized_file *first = a;
    const struct sized_file *second = b;
    if (first->bytes != second->bytes)
        return first->bytes < second->bytes ? -1 : 1;
    return (first->extent > second->extent) - (first->extent < second->extent);
}

void same_size_init(struct same_size *sizes, const struct old_data *old)
{
    sizes->count = old->are_files ? old->extent_count : 0;
    sizes->files = memory_zeroed(sizes->count + 1, sizeof *sizes->files);
    for (uint32_t i = 0; i < sizes->count; i++)
        sizes->files[i] =
            (struct sized_file){ .bytes = old_data_extent_bytes(old, i), .extent = i };
    qsort(sizes->files, sizes->count, sizeof *sizes->files, by_size);
}

void same_size_fini(struct same_size *sizes)
{
    free(sizes->files);
}

static uint64_t digest_of(const struct cid *cid)
{
    uint64_t digest = 0;
    memcpy(&digest, cid_digest(cid).data, MIN(sizeof digest, cid_digest(cid).length));
    return digest;
}

static size_t first_of_size(const struct same_size *sizes, uint64_t bytes)
{
    size_t low = 0;
    for (size_t high = sizes->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (sizes->files[middle].bytes < bytes)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct sized_file *same_size_next(struct same_size *sizes, struct same_size_search *search,
                                  const struct cid *cid, uint64_t file_bytes, size_t leaf_bytes)
{
    const uint64_t digest = digest_of(cid);
    const size_t first = first_of_size(sizes, file_bytes);
    const struct sized_file *end = sizes->files + MIN(sizes->count, first + MAX_FILES_OF_A_SIZE);
    struct sized_file *next = NULL;
    bool must_wait = false;
    for (struct sized_file *file = sizes->files + first; file < end && file->bytes == file_bytes;
         file++) {
        if (file->hashed_bytes == leaf_bytes && file->digest == digest) {
            search->is_over = true;
            return file;
        }
        must_wait |= file->is_being_hashed;
        if (next == NULL && !file->is_being_hashed && file->hashed_bytes != leaf_bytes &&
            (file->hashed_bytes == 0 || search->rehashes < MAX_REHASHES))
            next = file;
    }
    search->is_over = next == NULL && !must_wait;
    if (next != NULL) {
        search->rehashes += next->hashed_bytes != 0;
        next->is_being_hashed = true;
    }
    return next;
}

void same_size_note(struct sized_file *file, size_t leaf_bytes, const struct cid *cid)
{
    file->digest = digest_of(cid);
    file->hashed_bytes = (uint32_t)leaf_bytes;
    file->is_being_hashed = false;
}
