#include "cli/files/compare/hash_ahead.h"

#include "blockstore/ipld/block.h"
#include "blockstore/ipld/cid_group.h"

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

static void name_group(void *context, size_t group)
{
    struct hash_ahead *ahead = context;
    const size_t first = group * ahead->group_size;
    const size_t count = ahead->group_size;
    struct cid_request requests[CID_GROUP_MAX];
    struct leaf_matcher matchers[CID_GROUP_MAX] = { 0 };
    size_t read = 0;
    for (; read < count; read++) {
        matchers[read].last_envelope = ahead->envelope;
        if (!leaf_read_part(&matchers[read], ahead->fd,
                            ahead->first_offset + (first + read) * ahead->part_bytes,
                            ahead->part_bytes, ahead->prefix.codec))
            break;
        requests[read] =
            (struct cid_request){ .prefix = ahead->prefix, .data = matchers[read].block };
    }
    cid_compute_group(requests, read);
    for (size_t i = 0; i < count; i++) {
        ahead->cids[first + i] = i < read ? requests[i].cid : (struct cid){ 0 };
        leaf_matcher_fini(&matchers[i]);
    }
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
        ahead->group_size = ahead->count == AHEAD_MAX_PARTS ? cid_group_size(cid->hash, size) : 1;
        parallel_for_start(&ahead->threads, name_group, ahead, ahead->count / ahead->group_size,
                           ahead->count * size);
        parallel_for_finish(&ahead->threads);
    }
    return cid_equal(&ahead->cids[(offset - ahead->first_offset) / size], cid);
}
