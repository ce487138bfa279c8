#include "tests/support/dag_builder.h"

#include "blockstore/ipld/car.h"
#include "blockstore/unixfs/hamt.h"
#include "runtime/base/file.h"

#include <criterion/criterion.h>
#include <stdlib.h>

struct dag_builder dag_builder_of(uint64_t seed)
{
    return (struct dag_builder){ .blocks = memory_blocks_new(seed) };
}

void dag_builder_fini(struct dag_builder *builder)
{
    memory_blocks_free(builder->blocks);
    buffer_fini(&builder->sections);
}

void dag_builder_write_car(const struct dag_builder *builder, const char *path)
{
    struct buffer car = { 0 };
    car_append_header(&car, NULL, 0);
    buffer_append(&car, buffer_view(&builder->sections));
    cr_assert(file_replace(path, buffer_view(&car)));
    buffer_fini(&car);
}

struct built build_block(struct dag_builder *builder, uint64_t codec, struct view data)
{
    const struct cid cid = memory_blocks_add(builder->blocks, codec, data);
    car_append_section_start(&builder->sections, &cid, data.length);
    buffer_append(&builder->sections, data);
    return (struct built){ .cid = cid, .size = data.length, .dag_size = data.length };
}

struct built build_node(struct dag_builder *builder, struct unixfs_node node,
                        const struct built *links, size_t count)
{
    struct buffer block = { 0 };
    uint64_t below = 0;
    for (size_t i = 0; i < count; i++) {
        dag_pb_append_link(&block, cid_bytes(&links[i].cid), links[i].name, links[i].dag_size);
        below += links[i].dag_size;
    }
    unixfs_append(&block, &node);
    struct built built = build_block(builder, CODEC_DAG_PB, buffer_view(&block));
    built.size = node.file_size;
    built.dag_size += below;
    buffer_fini(&block);
    return built;
}

struct built build_file(struct dag_builder *builder, struct view data, const struct built *parts,
                        size_t count)
{
    uint64_t *sizes = memory_zeroed(count + 1, sizeof *sizes);
    struct unixfs_node node = { .type = UNIXFS_FILE,
                                .data = data,
                                .has_file_size = true,
                                .file_size = data.length,
                                .block_sizes = sizes,
                                .block_size_count = count };
    for (size_t i = 0; i < count; i++)
        node.file_size += sizes[i] = parts[i].size;
    const struct built file = build_node(builder, node, parts, count);
    free(sizes);
    return file;
}

struct built build_text(struct dag_builder *builder, const char *text)
{
    return build_file(builder, view_of_string(text), NULL, 0);
}

struct built build_symlink(struct dag_builder *builder, struct view target)
{
    return build_node(builder, (struct unixfs_node){ .type = UNIXFS_SYMLINK, .data = target }, NULL,
                      0);
}

struct built build_directory(struct dag_builder *builder, const struct built *entries, size_t count)
{
    return build_node(builder, (struct unixfs_node){ .type = UNIXFS_DIRECTORY }, entries, count);
}

struct built build_repeats(struct dag_builder *builder, struct built child, size_t count)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    struct built entries[sizeof letters];
    for (size_t i = 0; i < count; i++) {
        entries[i] = child;
        entries[i].name = view_of(&letters[i], 1);
    }
    return build_directory(builder, entries, count);
}

static struct built build_shard(struct dag_builder *builder, const struct hamt_shape *shape,
                                uint32_t level, const struct built *entries, size_t count)
{
    struct built *links = memory_zeroed(shape->fanout, sizeof *links);
    struct built *sharing = memory_zeroed(count + 1, sizeof *sharing);
    size_t link_count = 0;
    for (uint32_t slot = 0; slot < shape->fanout; slot++) {
        size_t found = 0;
        for (size_t i = 0; i < count; i++)
            if (hamt_slot(shape, hamt_hash(entries[i].name), level) == slot)
                sharing[found++] = entries[i];
        if (found == 0)
            continue;
        const struct built link =
            found == 1 ? sharing[0]
                       : named("", build_shard(builder, shape, level + 1, sharing, found));
        links[link_count++] = named(
            memory_printf("%s%.*s", hamt_label(shape, slot).text, VIEW_PRINTF(link.name)), link);
    }
    const struct unixfs_node node = { .type = UNIXFS_SHARD,
                                      .hash_type = HAMT_HASH_MURMUR3,
                                      .fanout = shape->fanout };
    const struct built shard = build_node(builder, node, links, link_count);
    for (size_t i = 0; i < link_count; i++)
        free((void *)links[i].name.data);
    free(sharing);
    free(links);
    return shard;
}

struct built build_sharded(struct dag_builder *builder, uint32_t fanout,
                           const struct built *entries, size_t count)
{
    const struct hamt_shape shape = hamt_shape_of(fanout);
    return build_shard(builder, &shape, 0, entries, count);
}

struct built named(const char *name, struct built child)
{
    child.name = view_of_string(name);
    return child;
}
