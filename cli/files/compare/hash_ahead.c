#include "cli/files/compare/hash_ahead.h"

#include "blockstore/ipld/block.h"

#include <sys/param.h>

// It looks no further ahead than the run is long, so at most half of the hashing can be in vain.
enum { MIN_RUN_PARTS = 2, MIN_PART_BYTES = 32 << 10 };

void hash_ahead_fini(struct hash_ahead *ahead)
{
    parallel_for_fini(&ahead->threads);
}

void hash_ahead_forget(struct hash_ahead *ahead, const struct safe_path *file)
{
    if (ahead->file == file)
        ahead->file = NULL;
}

static void name_part(void *context, size_t part)
{
    struct hash_ahead *ahead = context;
    struct leaf_matcher matcher = { .last_envelope = ahead->envelope };
    if (!leaf_hash_part(&matcher, ahead->fd, ahead->first_offset + part * ahead->part_bytes,
                        ahead->part_bytes, ahead->prefix, &ahead->cids[part]))
        ahead->cids[part].length = 0;
    leaf_matcher_fini(&matcher);
}

bool hash_ahead_matches(struct hash_ahead *ahead, const struct leaf_matcher *matcher,
                        struct safe_path *file, const struct cid *cid, uint64_t offset,
                        uint64_t size)
{
    if (file != ahead->file || offset != ahead->next_offset || size != ahead->part_bytes)
        ahead->run_parts = ahead->count = 0;
    ahead->file = file;
    ahead->next_offset = offset + size;
    ahead->part_bytes = size;
    if (ahead->run_parts++ < MIN_RUN_PARTS || size < MIN_PART_BYTES || size > BLOCK_MAX_BYTES)
        return false;

    if (ahead->count == 0 || offset == ahead->first_offset + ahead->count * size) {
        ahead->fd = safe_path_fd(file);
        ahead->prefix = cid_prefix_of(cid);
        ahead->envelope = matcher->last_envelope;
        ahead->first_offset = offset;
        ahead->count = MIN(ahead->run_parts, AHEAD_MAX_PARTS);
        parallel_for_start(&ahead->threads, name_part, ahead, ahead->count, ahead->count * size);
        parallel_for_finish(&ahead->threads);
    }
    return cid_equal(&ahead->cids[(offset - ahead->first_offset) / size], cid);
}
