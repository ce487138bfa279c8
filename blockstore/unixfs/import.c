#include "blockstore/unixfs/import.h"

#include "runtime/base/memory.h"

#include <string.h>

static const struct import_profile profiles[] = {
    { .name = "unixfs-v0-2015",
      .cid_version = 0,
      .raw_leaves = false,
      .chunk_bytes = 256 * KIB,
      .max_links = 174,
      .measure = MEASURE_NAMES_AND_CIDS },
    { .name = "unixfs-v1-2025",
      .cid_version = 1,
      .raw_leaves = true,
      .chunk_bytes = MIB,
      .max_links = 1024,
      .measure = MEASURE_BLOCK },
};

bool import_profile_by_name(const char *name, struct import_profile *profile, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        if (name == NULL || strcmp(name, profiles[i].name) == 0) {
            *profile = profiles[i];
            return true;
        }
    }
    return FAIL(error, STATUS_USAGE, "\"%s\" is not a profile: use %s or %s", name,
                profiles[0].name, profiles[1].name);
}

void importer_fini(struct importer *importer)
{
    parallel_for_fini(&importer->crew);
    buffer_fini(&importer->chunks);
}

struct imported import_hash(const struct importer *importer, uint64_t codec, struct view block,
                            uint64_t child_bytes)
{
    const uint8_t version = codec == CODEC_DAG_PB ? importer->profile.cid_version : 1;
    return (struct imported){ cid_of_sha2_256(version, codec, block), block.length + child_bytes };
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
    *result = import_hash(importer, CODEC_DAG_PB, bytes, child_bytes);
    return import_emit(importer, &result->cid, bytes, error);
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
