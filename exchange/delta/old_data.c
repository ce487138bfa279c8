#include "exchange/delta/old_data.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_EXTENTS = 1 << 18, MAX_NAME_BYTES = 16 << 20 };

#define MAX_OLD_BYTES ((uint64_t)1 << 44) // what old_index has bits for

void old_data_init(struct old_data *old, const struct old_data_kind *kind, struct runtime *runtime)
{
    *old = (struct old_data){ .kind = kind, .runtime = runtime, .references = 1 };
}

void old_data_release(struct old_data *old)
{
    if (--old->references > 0)
        return;
    free(old->extents);
    buffer_fini(&old->names);
    old->kind->free(old);
}

void old_data_close(struct old_data *old)
{
    old->user = NULL;
    if (old->kind->close != NULL)
        old->kind->close(old);
    old_data_release(old);
}

bool old_data_add(struct old_data *old, struct view name, uint64_t bytes)
{
    if (old->extent_count == MAX_EXTENTS || old->names.length + name.length >= MAX_NAME_BYTES)
        return false;
    if (bytes == 0 || bytes >= MAX_OLD_BYTES - old->bytes)
        return true;
    old->extents = memory_grow(old->extents, old->extent_count, sizeof *old->extents);
    old->extents[old->extent_count++] =
        (struct old_extent){ old->bytes, (uint32_t)old->names.length, (uint32_t)name.length };
    buffer_append(&old->names, name);
    buffer_append_byte(&old->names, 0);
    old->bytes += bytes;
    return true;
}

void old_data_listed(struct old_data *old)
{
    old->is_listed = true;
    if (old->user != NULL)
        task_wake(old->user);
}

uint64_t old_data_extent_bytes(const struct old_data *old, size_t extent)
{
    return (extent + 1 < old->extent_count ? old->extents[extent + 1].start : old->bytes) -
           old->extents[extent].start;
}

size_t old_data_extent_at(const struct old_data *old, uint64_t position)
{
    size_t low = 0;
    for (size_t high = old->extent_count; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;
        *(old->extents[middle].start <= position ? &low : &high) = middle;
    }
    return low;
}

void old_data_read(struct old_data *old, struct old_read *read, struct list *running)
{
    old->references++;
    read->old = old;
    read->range = read->filled = read->within = 0;
    list_append(running, &read->job.link);
    old->kind->read(read);
}

bool old_read_next(struct old_read *read, struct old_part *part)
{
    const struct old_data *old = read->old;
    for (; read->range < read->range_count; read->range++, read->within = 0) {
        const uint64_t at = read->ranges[read->range].start + read->within;
        const uint64_t left = read->ranges[read->range].end - at;
        if (left == 0)
            continue;
        const size_t index = old_data_extent_at(old, at);
        const struct old_extent *extent = &old->extents[index];
        const uint64_t offset = at - extent->start;
        *part = (struct old_part){ view_of(old->names.data + extent->name_at, extent->name_length),
                                   offset, MIN(left, old_data_extent_bytes(old, index) - offset),
                                   read->out + read->filled };
        read->within += part->length;
        read->filled += part->length;
        return true;
    }
    return false;
}

void old_read_end(struct old_read *read)
{
    struct old_data *old = read->old;
    for (struct old_part part; old_read_next(read, &part);)
        memset(part.out, 0, part.length);
    runtime_offload(old->runtime, POOL_COMPUTE, &read->job.pool);
    old_data_release(old);
}
