#include "blockstore/unixfs/file_builder.h"

#include "runtime/base/memory.h"

#include <stdlib.h>

#define NO_METADATA ((struct unixfs_metadata){ 0 })

// No file is large enough for the greatest depth, as each one holds five times the one before.
enum { TRICKLE_REPEATS = 4, TRICKLE_MAX_DEPTH = 32 };

// The rightmost node at one height, which is still taking links.
struct file_level {
    struct file_level *parent;
    struct buffer links;
    uint64_t content_bytes, child_bytes;
    size_t link_count;
    size_t depth; // of a trickle subtree
    uint64_t block_sizes[];
};

static struct file_level *level_new(const struct importer *importer)
{
    const size_t max_links = importer->profile.max_links + TRICKLE_REPEATS * TRICKLE_MAX_DEPTH;
    struct file_level *level = memory_zeroed(1, sizeof *level + max_links * sizeof(uint64_t));
    level->depth = TRICKLE_MAX_DEPTH;
    return level;
}

static void drop_bottom(struct file_builder *builder)
{
    struct file_level *level = builder->bottom;
    builder->bottom = level->parent;
    buffer_fini(&level->links);
    free(level);
}

void file_builder_fini(struct file_builder *builder)
{
    while (builder->bottom != NULL)
        drop_bottom(builder);
}

// Imports the level's node and starts an empty one in its place.
static bool close_node(struct importer *importer, struct file_level *level,
                       struct unixfs_metadata metadata, struct imported *result,
                       struct error *error)
{
    const struct unixfs_node node = { .type = UNIXFS_FILE,
                                      .has_file_size = true,
                                      .file_size = level->content_bytes,
                                      .block_sizes = level->block_sizes,
                                      .block_size_count = level->link_count,
                                      .metadata = metadata };
    const uint64_t child_bytes = level->child_bytes;
    level->content_bytes = level->child_bytes = level->link_count = 0;
    return import_node(importer, &level->links, &node, child_bytes, result, error);
}

static bool pass_up(struct importer *importer, struct file_level *level, struct error *error);

// A full balanced node is closed only when a further link arrives: until then it may be the root.
static bool add_link(struct importer *importer, struct file_level *level,
                     const struct imported *child, uint64_t content_bytes, struct error *error)
{
    if (!importer->profile.trickle && level->link_count == importer->profile.max_links &&
        !pass_up(importer, level, error))
        return false;
    dag_pb_append_link(&level->links, cid_bytes(&child->cid), view_of_string(""), child->dag_bytes);
    level->block_sizes[level->link_count++] = content_bytes;
    level->content_bytes += content_bytes;
    level->child_bytes += child->dag_bytes;
    return true;
}

static bool pass_up(struct importer *importer, struct file_level *level, struct error *error)
{
    if (level->parent == NULL)
        level->parent = level_new(importer);
    const uint64_t content_bytes = level->content_bytes;
    struct imported node;
    return close_node(importer, level, NO_METADATA, &node, error) &&
           add_link(importer, level->parent, &node, content_bytes, error);
}

// Makes the bottom level one that has room for a leaf.
static bool find_trickle_node(struct file_builder *builder, struct error *error)
{
    struct importer *importer = builder->importer;
    while (builder->bottom->link_count >= importer->profile.max_links) {
        struct file_level *level = builder->bottom;
        const size_t depth =
            1 + (level->link_count - importer->profile.max_links) / TRICKLE_REPEATS;
        if (depth < level->depth) {
            builder->bottom = level_new(importer);
            builder->bottom->parent = level;
            builder->bottom->depth = depth;
        } else if (pass_up(importer, level, error)) {
            drop_bottom(builder);
        } else {
            return false;
        }
    }
    return true;
}

static bool close_levels(struct importer *importer, struct file_level *level,
                         struct unixfs_metadata metadata, struct imported *root,
                         struct error *error)
{
    for (; level->parent != NULL; level = level->parent) {
        if (!pass_up(importer, level, error))
            return false;
    }
    return close_node(importer, level, metadata, root, error);
}

bool file_builder_add(struct file_builder *builder, const struct leaf_batch *batch,
                      struct error *error)
{
    struct importer *importer = builder->importer;
    if (leaf_batch_holds_root(batch)) {
        builder->root = batch->leaves[0].imported;
        return true;
    }
    if (builder->bottom == NULL)
        builder->bottom = level_new(importer);
    for (const struct file_leaf *leaf = batch->leaves; leaf < batch->leaves + batch->count; leaf++)
        if ((importer->profile.trickle && !find_trickle_node(builder, error)) ||
            !add_link(importer, builder->bottom, &leaf->imported, leaf->data.length, error))
            return false;
    return !batch->is_last ||
           close_levels(importer, builder->bottom, batch->metadata, &builder->root, error);
}
