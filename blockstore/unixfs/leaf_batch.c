#include "blockstore/unixfs/leaf_batch.h"

#include "runtime/base/memory.h"

// A batch takes a second leaf whatever the size, or it could not tell whether its first is a root.
enum { FULL_BYTES = 2 << 20, MIN_LEAVES = 2, GAP_BYTES = 2 * UNIXFS_ENVELOPE_BYTES };

void leaf_batch_fini(struct leaf_batch *batch)
{
    buffer_fini(&batch->memory);
}

void leaf_batch_start(struct leaf_batch *batch, const struct import_profile *profile,
                      struct unixfs_metadata metadata)
{
    const size_t capacity =
        FULL_BYTES + profile->chunk_bytes + (LEAF_BATCH_MAX_LEAVES + 1) * (size_t)GAP_BYTES;
    batch->uncut = (struct span){ buffer_reserve(&batch->memory, capacity) + GAP_BYTES, 0 };
    batch->uncut_offset = batch->count = batch->bytes = 0;
    batch->is_last = false;
    batch->profile = profile;
    batch->metadata = metadata;
}

void leaf_batch_follow(struct leaf_batch *batch, const struct leaf_batch *previous)
{
    const uint64_t offset = previous->uncut_offset;
    leaf_batch_start(batch, previous->profile, previous->metadata);
    batch->uncut_offset = offset;
}

struct span leaf_batch_room(const struct leaf_batch *batch)
{
    if (batch->is_last || batch->count == LEAF_BATCH_MAX_LEAVES ||
        (batch->count >= MIN_LEAVES && batch->bytes >= FULL_BYTES))
        return (struct span){ 0 };
    return (struct span){ batch->uncut.data + batch->uncut.length,
                          batch->profile->chunk_bytes - batch->uncut.length };
}

void leaf_batch_fill(struct leaf_batch *batch, size_t length, bool is_end)
{
    struct span *uncut = &batch->uncut;
    uncut->length += length;
    batch->is_last = is_end;
    if (is_end ? uncut->length == 0 && batch->uncut_offset > 0
               : uncut->length < batch->profile->chunk_bytes)
        return;
    batch->leaves[batch->count++] =
        (struct file_leaf){ .offset = batch->uncut_offset, .data = *uncut };
    batch->bytes += uncut->length;
    batch->uncut_offset += uncut->length;
    *uncut = (struct span){ uncut->data + uncut->length + GAP_BYTES, 0 };
}

bool leaf_batch_holds_root(const struct leaf_batch *batch)
{
    return batch->count == 1 && batch->leaves[0].offset == 0;
}

void leaf_batch_hash(struct leaf_batch *batch, size_t index)
{
    struct file_leaf *leaf = &batch->leaves[index];
    struct unixfs_node node = { .type = UNIXFS_FILE,
                                .data = view_of(leaf->data.data, leaf->data.length),
                                .has_file_size = true,
                                .file_size = leaf->data.length };
    if (leaf_batch_holds_root(batch))
        node.metadata = batch->metadata;
    const bool is_raw = batch->profile->raw_leaves;
    leaf->block = is_raw ? node.data : unixfs_wrap_in_place(&node, leaf->data.data);
    leaf->imported = import_hash(batch->profile, is_raw ? CODEC_RAW : CODEC_DAG_PB, leaf->block, 0);
}
