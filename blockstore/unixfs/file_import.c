#include "blockstore/unixfs/file_import.h"

#include "runtime/base/memory.h"

#include <stdlib.h>
#include <sys/param.h>

#define NO_METADATA ((struct unixfs_metadata){ 0 })

// The rightmost node at one height, which is still taking links.
struct level {
    struct level *parent;
    struct buffer links;
    uint64_t content_bytes, child_bytes;
    size_t link_count;
    uint64_t block_sizes[];
};

enum { BATCH_BYTES = 2 << 20, MIN_BATCH_CHUNKS = 2, MAX_BATCH_CHUNKS = 16 };

struct chunk {
    uint8_t *data; // with room for an envelope around it
    size_t length;
    struct view block;
    struct imported leaf;
};

// Chunks that are hashed together, while the batch before is handed on and the one after is read.
struct batch {
    const struct importer *importer;
    uint8_t *room;
    struct chunk chunks[MAX_BATCH_CHUNKS];
    size_t count;
    bool is_last;
};

static struct level *level_new(const struct importer *importer)
{
    return memory_zeroed(1, sizeof(struct level) + importer->profile.max_links * sizeof(uint64_t));
}

static void free_levels(struct level *level)
{
    while (level != NULL) {
        struct level *parent = level->parent;
        buffer_fini(&level->links);
        free(level);
        level = parent;
    }
}

// Imports the level's node and starts an empty one in its place.
static bool close_node(struct importer *importer, struct level *level,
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

static bool pass_up(struct importer *importer, struct level *level, struct error *error);

// A full node is closed only when a further link arrives: until then it may be the root.
static bool add_link(struct importer *importer, struct level *level, const struct imported *child,
                     uint64_t content_bytes, struct error *error)
{
    if (level->link_count == importer->profile.max_links && !pass_up(importer, level, error))
        return false;
    dag_pb_append_link(&level->links, cid_bytes(&child->cid), view_of_string(""), child->dag_bytes);
    level->block_sizes[level->link_count++] = content_bytes;
    level->content_bytes += content_bytes;
    level->child_bytes += child->dag_bytes;
    return true;
}

static bool pass_up(struct importer *importer, struct level *level, struct error *error)
{
    if (level->parent == NULL)
        level->parent = level_new(importer);
    const uint64_t content_bytes = level->content_bytes;
    struct imported node;
    return close_node(importer, level, NO_METADATA, &node, error) &&
           add_link(importer, level->parent, &node, content_bytes, error);
}

static void name_leaf(const struct importer *importer, struct chunk *chunk,
                      struct unixfs_metadata metadata)
{
    const struct view data = view_of(chunk->data, chunk->length);
    const struct unixfs_node node = { .type = UNIXFS_FILE,
                                      .data = data,
                                      .has_file_size = true,
                                      .file_size = chunk->length,
                                      .metadata = metadata };
    const bool is_raw = importer->profile.raw_leaves;
    chunk->block = is_raw ? data : unixfs_wrap_in_place(&node, chunk->data);
    chunk->leaf = import_hash(importer, is_raw ? CODEC_RAW : CODEC_DAG_PB, chunk->block, 0);
}

static void name_leaf_in_batch(void *context, size_t index)
{
    struct batch *batch = context;
    name_leaf(batch->importer, &batch->chunks[index], NO_METADATA);
}

static size_t chunks_per_batch(const struct importer *importer)
{
    return MIN(MAX(BATCH_BYTES / importer->profile.chunk_bytes, MIN_BATCH_CHUNKS),
               MAX_BATCH_CHUNKS);
}

static size_t chunk_stride(const struct importer *importer)
{
    return importer->profile.chunk_bytes + 2 * (size_t)UNIXFS_ENVELOPE_BYTES;
}

// An empty last chunk is set but not counted.
static bool read_batch(struct batch *batch, struct chunk_reader *reader, struct error *error)
{
    const struct importer *importer = batch->importer;
    const size_t capacity = chunks_per_batch(importer);
    batch->is_last = false;
    for (batch->count = 0; !batch->is_last && batch->count < capacity;) {
        struct chunk *chunk = &batch->chunks[batch->count];
        chunk->data = batch->room + batch->count * chunk_stride(importer) + UNIXFS_ENVELOPE_BYTES;
        if (!reader->read(reader, chunk->data, importer->profile.chunk_bytes, &chunk->length,
                          error))
            return false;
        batch->is_last = chunk->length < importer->profile.chunk_bytes;
        batch->count += chunk->length > 0;
    }
    return true;
}

static bool add_batch(struct importer *importer, struct level *bottom, const struct batch *batch,
                      struct error *error)
{
    for (const struct chunk *chunk = batch->chunks; chunk < batch->chunks + batch->count; chunk++) {
        if (!import_emit(importer, &chunk->leaf.cid, chunk->block, error) ||
            !add_link(importer, bottom, &chunk->leaf, chunk->length, error))
            return false;
    }
    return true;
}

// Adds `current`, which has been read, and all that follows it.
static bool add_leaves(struct importer *importer, struct level *bottom, struct chunk_reader *reader,
                       struct batch *current, struct batch *other, struct error *error)
{
    for (other->count = 0;;) {
        parallel_for_start(&importer->crew, name_leaf_in_batch, current, current->count,
                           current->count * importer->profile.chunk_bytes);
        const bool went_on = add_batch(importer, bottom, other, error) &&
                             (current->is_last || read_batch(other, reader, error));
        parallel_for_finish(&importer->crew);
        if (!went_on || current->is_last)
            return went_on && add_batch(importer, bottom, current, error);
        struct batch *hashed = current;
        current = other;
        other = hashed;
    }
}

static bool close_levels(struct importer *importer, struct level *level,
                         struct unixfs_metadata metadata, struct imported *root,
                         struct error *error)
{
    for (; level->parent != NULL; level = level->parent) {
        if (!pass_up(importer, level, error))
            return false;
    }
    return close_node(importer, level, metadata, root, error);
}

bool import_file(struct importer *importer, struct chunk_reader *reader,
                 struct unixfs_metadata metadata, struct imported *result, struct error *error)
{
    const size_t batch_bytes = chunks_per_batch(importer) * chunk_stride(importer);
    uint8_t *room = buffer_reserve(&importer->chunks, 2 * batch_bytes);
    struct batch first = { .importer = importer, .room = room };
    if (!read_batch(&first, reader, error))
        return false;
    // A chunk on its own is the root, and takes the metadata.
    if (first.count <= 1) {
        name_leaf(importer, first.chunks, metadata);
        *result = first.chunks->leaf;
        return import_emit(importer, &result->cid, first.chunks->block, error);
    }

    struct batch second = { .importer = importer, .room = room + batch_bytes };
    struct level *bottom = level_new(importer);
    const bool imported = add_leaves(importer, bottom, reader, &first, &second, error) &&
                          close_levels(importer, bottom, metadata, result, error);
    free_levels(bottom);
    return imported;
}
