// A walk in which each block has at most one child. A link's offset is how much of the path has
// been followed, and its size is the level within a sharded directory.
#include "blockstore/unixfs/resolver.h"

#include "blockstore/ipld/links.h"
#include "blockstore/unixfs/hamt.h"
#include "blockstore/unixfs/reader.h"

#include <stdlib.h>
#include <string.h>

struct resolver {
    struct walker *walker;
    struct buffer path;
    struct resolution result;
};

static const char *path_from(const struct resolver *resolver, const struct walk_node *node)
{
    return (const char *)resolver->path.data + node->link.offset;
}

static enum walk_choice choose_step(void *context, struct walk_node *node, struct error *error)
{
    (void)error;
    struct resolver *resolver = context;
    resolver->result.cid = node->link.cid;
    resolver->result.rest = path_from(resolver, node);
    return resolver->result.rest[0] == '\0' ? CHOOSE_SKIP : CHOOSE_FETCH;
}

// `taken` lies at the start of what is left of the path.
static void step_to(const struct resolver *resolver, struct walker *walker, const struct cid *cid,
                    struct view taken)
{
    const size_t end = (size_t)(taken.data - resolver->path.data) + taken.length;
    walker_add(walker, &(struct walk_link){ .cid = *cid,
                                            .name = taken,
                                            .shape = SHAPE_INNER,
                                            .offset = end + (resolver->path.data[end] == '/') });
}

static bool no_entry(struct view name, struct error *error)
{
    return FAIL(error, STATUS_NOT_FOUND, "no entry named \"%.*s\"", VIEW_PRINTF(name));
}

static bool follow_shard(const struct resolver *resolver, struct walker *walker,
                         const struct walk_node *node, const struct dag_pb_node *outer,
                         const struct hamt_shape *shape, struct view name, struct error *error)
{
    if (node->link.size >= shape->level_count)
        return FAIL(error, STATUS_INVALID, "shards nest deeper than their hash allows");
    const uint32_t wanted = hamt_slot(shape, hamt_hash(name), (uint32_t)node->link.size);
    struct dag_pb_link link;
    for (size_t at = 0; dag_pb_next_link(outer, &at, &link);) {
        uint32_t slot = 0;
        if (!hamt_take_label(shape, &link.name, &slot) || slot != wanted)
            continue;
        if (link.name.length == 0)
            walker_add(walker, &(struct walk_link){ .cid = link.cid,
                                                    .shape = SHAPE_INNER,
                                                    .offset = node->link.offset,
                                                    .size = node->link.size + 1 });
        else if (view_equal(link.name, name))
            step_to(resolver, walker, &link.cid, name);
        else
            break;
        return true;
    }
    return no_entry(name, error);
}

static bool follow_dag_pb(const struct resolver *resolver, struct walker *walker,
                          const struct walk_node *node, struct view name, struct error *error)
{
    struct dag_pb_node outer;
    struct unixfs_node inner;
    if (!dag_pb_decode(node->block->data, &outer, error))
        return false;
    // The links of a node that is not UnixFS are followed by name, like a directory's.
    if (!outer.has_data || !unixfs_decode(outer.data, &inner, error))
        inner.type = UNIXFS_DIRECTORY;
    if (inner.type == UNIXFS_SHARD) {
        struct hamt_shape shape;
        return hamt_shape_of_shard(&inner, &shape, error) &&
               follow_shard(resolver, walker, node, &outer, &shape, name, error);
    }
    if (node->link.size > 0)
        return FAIL(error, STATUS_INVALID, "a part of a sharded directory is not a shard");
    if (inner.type != UNIXFS_DIRECTORY)
        return FAIL(error, STATUS_NOT_FOUND, "is a %s, not a directory",
                    inner.type == UNIXFS_SYMLINK ? "symlink" : "file");
    struct dag_pb_link link;
    for (size_t at = 0; dag_pb_next_link(&outer, &at, &link);) {
        if (view_equal(link.name, name)) {
            step_to(resolver, walker, &link.cid, name);
            return true;
        }
    }
    return no_entry(name, error);
}

static bool follow(void *context, struct walker *walker, struct walk_node *node,
                   struct error *error)
{
    const struct resolver *resolver = context;
    const char *rest = path_from(resolver, node);
    if (node->link.cid.codec == CODEC_DAG_PB)
        return follow_dag_pb(resolver, walker, node, view_of(rest, strcspn(rest, "/")), error);
    if (node->link.cid.codec != CODEC_DAG_CBOR && node->link.cid.codec != CODEC_DAG_JSON &&
        node->link.cid.codec != CODEC_DAG_JOSE)
        return FAIL(error, STATUS_NOT_FOUND, "is a file, not a directory");
    struct path_step step;
    if (!links_follow_path(node->block, view_of_string(rest), &step, error))
        return false;
    if (step.reached_link)
        step_to(resolver, walker, &step.link,
                view_of(rest, strlen(rest) - step.rest.length - (step.rest.length > 0)));
    return true;
}

static const struct walk_rule along_path = { .node_size = sizeof(struct walk_node),
                                             .choose = choose_step,
                                             .expand = follow };

struct resolver *resolver_new(struct block_source *source, const struct cid *root,
                              const struct string_list *path)
{
    struct resolver *resolver = NEW(struct resolver);
    for (size_t i = 0; i < path->count; i++)
        buffer_printf(&resolver->path, "%s%s", i > 0 ? "/" : "", path->items[i]);
    buffer_append_byte(&resolver->path, '\0');
    const struct cid_text name = cid_format(root);
    resolver->walker =
        walker_new(source, &along_path, resolver,
                   &(struct walk_link){
                       .cid = *root, .name = view_of_string(name.text), .shape = SHAPE_INNER },
                   (struct walk_options){ .ordered = true, .max_depth = READ_MAX_BLOCK_DEPTH });
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (resolver == NULL)
        return;
    walker_free(resolver->walker);
    buffer_fini(&resolver->path);
    free(resolver);
}

enum walk_step resolver_next(struct resolver *resolver, struct block **passed, struct error *error)
{
    struct walk_item item;
    enum walk_step step = WALK_BUSY;
    do
        step = walker_next(resolver->walker, &item, error);
    while (step == WALK_ITEM && item.event == WALK_LEAVE);
    if (step == WALK_ITEM)
        *passed = item.node->block;
    return step;
}

const struct resolution *resolver_result(const struct resolver *resolver)
{
    return &resolver->result;
}
