#include "blockstore/store/reflink.h"

#include "blockstore/store/state.h"

#include <linux/magic.h>
#include <sys/vfs.h>

enum { MIN_BYTES = 64 << 10 };

bool reflink_is_possible(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 &&
           (system.f_type == XFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

bool reflink_is_worthwhile(uint64_t offset, uint64_t length)
{
    return offset % PAGE_BYTES == 0 && length >= MIN_BYTES;
}

void store_expect_from_file(struct store *store, const struct cid *cid,
                            const struct leaf_in_file *range)
{
    if (!store->can_reflink || !reflink_is_worthwhile(range->offset, range->length))
        return;
    struct expected_leaf *leaf = &store->expected[store->expected_count++ % EXPECTED_LEAVES];
    blob_release(leaf->path);
    *leaf = (struct expected_leaf){ .cid = *cid,
                                    .path = blob_copy(view_of_string(range->path)),
                                    .offset = range->offset,
                                    .head_bytes = (uint8_t)range->head.length };
}

void reflink_prepare(struct store *store, struct change *put)
{
    for (size_t i = 0; store->can_reflink && i < EXPECTED_LEAVES; i++) {
        struct expected_leaf *leaf = &store->expected[i];
        if (leaf->path == NULL || !cid_equal(&leaf->cid, &put->block->cid) ||
            !change_is_in_segment(put))
            continue;
        put->entry.head_bytes = leaf->head_bytes;
        put->origin = leaf->path;
        put->origin_offset = leaf->offset;
        leaf->path = NULL;
        return;
    }
}
