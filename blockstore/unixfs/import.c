#include "blockstore/unixfs/import.h"

struct cid_prefix import_prefix(const struct import_profile *profile, uint64_t codec)
{
    struct cid_prefix prefix = profile->prefix;
    prefix.codec = codec;
    prefix.version |= codec != CODEC_DAG_PB;
    return prefix;
}

bool import_emit(struct importer *importer, const struct cid *cid, struct view block,
                 struct error *error)
{
    importer->block_count++;
    return importer->sink == NULL || importer->sink->put(importer->sink, cid, block, error);
}

bool import_node(struct importer *importer, struct buffer *block, const struct unixfs_node *node,
                 uint64_t child_bytes, struct imported *result, struct error *error)
{
    unixfs_append(block, node);
    const struct view bytes = buffer_view(block);
    block->length = 0;
    result->dag_bytes = bytes.length + child_bytes;
    return cid_compute(import_prefix(&importer->profile, CODEC_DAG_PB), bytes, &result->cid,
                       error) &&
           import_emit(importer, &result->cid, bytes, error);
}

bool import_symlink(struct importer *importer, struct view target, struct unixfs_metadata metadata,
                    struct imported *result, struct error *error)
{
    const struct unixfs_node node = { .type = UNIXFS_SYMLINK,
                                      .data = target,
                                      .metadata = metadata };
    struct buffer block = { 0 };
    const bool imported = import_node(importer, &block, &node, 0, result, error);
    buffer_fini(&block);
    return imported;
}
