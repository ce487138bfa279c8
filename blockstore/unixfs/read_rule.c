// https://specs.ipfs.tech/unixfs/
#include "blockstore/unixfs/read_rule.h"

#include "blockstore/ipld/fingerprint_set.h"
#include "blockstore/unixfs/hamt.h"
#include "runtime/base/text.h"

#include <inttypes.h>
#include <string.h>

// A dag-pb leaf is at most this much larger than its data; a node with a link always is more.
enum { LEAF_OVERHEAD_BYTES = 32 };

struct expansion {
    const struct read_options *options;
    struct walker *walker;
    struct read_node *node;
    struct dag_pb_node outer;
    struct unixfs_node inner;
};

uint64_t read_rule_end(const struct read_options *options)
{
    const bool bounded = options->length > 0 && options->length < UINT64_MAX - options->offset;
    return bounded ? options->offset + options->length : UINT64_MAX;
}

static bool measure_file(const struct expansion *file, uint64_t *size, struct error *error)
{
    if (file->inner.block_size_count != file->outer.link_count)
        return FAIL(error, STATUS_INVALID, "a file node has %zu links but %zu block sizes",
                    file->outer.link_count, file->inner.block_size_count);
    *size = file->inner.data.length;
    struct block_size_cursor cursor = { 0 };
    for (uint64_t part = 0; unixfs_next_block_size(&file->inner, &cursor, &part); *size += part)
        if (part > INT64_MAX - *size)
            return FAIL(error, STATUS_INVALID, "the file's size is over 2^63 bytes");
    if (file->inner.has_file_size && file->inner.file_size != *size)
        return FAIL(error, STATUS_INVALID,
                    "a file node claims a size of %" PRIu64 " bytes but holds %" PRIu64,
                    file->inner.file_size, *size);
    return true;
}

static enum walk_shape shape_of_part(const struct dag_pb_link *link, uint64_t size)
{
    if (link->cid.codec == CODEC_RAW)
        return SHAPE_LEAF;
    if (size > BLOCK_MAX_BYTES || link->size > size + LEAF_OVERHEAD_BYTES)
        return SHAPE_INNER;
    return link->size == 0 ? SHAPE_UNKNOWN : SHAPE_LEAF;
}

static void add_part(const struct expansion *file, const struct dag_pb_link *link, uint64_t offset,
                     uint64_t size)
{
    const uint64_t start = file->options->offset;
    const uint64_t end = read_rule_end(file->options);
    // A part that claims to be empty is fetched, to check that, only if the whole file is.
    const bool whole = start == 0 && end >= file->node->owner->entry.size;
    if (whole || (size > 0 && offset < end && offset + size > start))
        walker_add(file->walker, &(struct walk_link){ .cid = link->cid,
                                                      .size_hint = size + LEAF_OVERHEAD_BYTES,
                                                      .shape = shape_of_part(link, size),
                                                      .role = ROLE_PART,
                                                      .offset = offset,
                                                      .size = size });
}

static void add_parts(const struct expansion *file)
{
    uint64_t offset = file->node->walk.link.offset + file->inner.data.length;
    struct block_size_cursor cursor = { 0 };
    struct dag_pb_link link;
    uint64_t size = 0;
    for (size_t at = 0; dag_pb_next_link(&file->outer, &at, &link) &&
                        unixfs_next_block_size(&file->inner, &cursor, &size);
         offset += size)
        add_part(file, &link, offset, size);
}

static bool expand_file(const struct expansion *file, struct error *error)
{
    struct read_node *node = file->node;
    uint64_t size = 0;
    if (!measure_file(file, &size, error))
        return false;
    if (node->walk.link.role == ROLE_ENTRY) {
        node->entry.type = ENTRY_FILE;
        node->entry.size = size;
    } else if (size != node->walk.link.size) {
        return FAIL(error, STATUS_INVALID,
                    "it holds %" PRIu64
                    " bytes of the file, but its parent claims a size of %" PRIu64,
                    size, node->walk.link.size);
    }
    if (file->options->contents) {
        node->data = file->inner.data;
        add_parts(file);
    }
    return true;
}

static bool refuse_name(struct view name, const char *why, struct error *error)
{
    struct buffer text = { 0 };
    text_escape(&text, name);
    error_set(error, STATUS_INVALID, "%s \"%s\"", why, buffer_string(&text));
    buffer_fini(&text);
    return false;
}

static bool is_safe_name(struct view name)
{
    return name.length > 0 && !view_equal(name, view_of_string(".")) &&
           !view_equal(name, view_of_string("..")) && memchr(name.data, '/', name.length) == NULL &&
           memchr(name.data, '\0', name.length) == NULL;
}

static bool add_entry(const struct expansion *directory, const struct dag_pb_link *link,
                      struct error *error)
{
    if (directory->options->levels == READ_ALL_LEVELS && !is_safe_name(link->name))
        return refuse_name(link->name, "an entry has the unsafe name", error);
    walker_add(directory->walker,
               &(struct walk_link){ .cid = link->cid,
                                    .name = link->name,
                                    .size_hint = link->size,
                                    .shape = walk_guess_shape(&link->cid, link->size),
                                    .role = ROLE_ENTRY });
    return true;
}

static bool has_ascending_names(const struct dag_pb_node *outer)
{
    struct dag_pb_link link;
    struct view previous = { 0 };
    for (size_t at = 0; dag_pb_next_link(outer, &at, &link); previous = link.name)
        if (view_compare(previous, link.name) >= 0)
            return false;
    return true;
}

// A name that comes again with the same CID is taken once. With another CID it has two meanings,
// which a listing shows and a tree cannot hold.
static bool expand_flat_directory(const struct expansion *directory, struct error *error)
{
    const bool may_repeat = !has_ascending_names(&directory->outer);
    struct fingerprint_set links = { 0 };
    struct fingerprint_set names = { 0 };
    struct buffer key = { 0 };
    struct dag_pb_link link;
    bool valid = true;
    for (size_t at = 0; valid && dag_pb_next_link(&directory->outer, &at, &link);) {
        if (may_repeat) {
            key.length = 0;
            buffer_append(&key, cid_bytes(&link.cid));
            buffer_append(&key, link.name);
            if (!fingerprint_set_add(&links, buffer_view(&key)))
                continue;
        }
        valid = add_entry(directory, &link, error) &&
                (!may_repeat || directory->options->levels != READ_ALL_LEVELS ||
                 fingerprint_set_add(&names, link.name) ||
                 refuse_name(link.name, "two different entries have the duplicate name", error));
    }
    fingerprint_set_fini(&links);
    fingerprint_set_fini(&names);
    buffer_fini(&key);
    return valid;
}

static bool repeats_link(const struct dag_pb_node *outer, size_t first_at, size_t second_at)
{
    struct dag_pb_link first;
    struct dag_pb_link second;
    return dag_pb_next_link(outer, &first_at, &first) &&
           dag_pb_next_link(outer, &second_at, &second) && view_equal(first.name, second.name) &&
           cid_equal(&first.cid, &second.cid);
}

static uint64_t slots_of_name(const struct hamt_shape *shape, struct view name, uint32_t last_level)
{
    const uint64_t hash = hamt_hash(name);
    uint64_t slots = 0;
    for (uint32_t level = 0; level <= last_level; level++)
        slots = slots << shape->slot_bits | hamt_slot(shape, hash, level);
    return slots;
}

// Each slot is taken once, each name lies where its hash says, and no inner shard is empty. So no
// name comes twice, a listing agrees with a lookup, and no shard can be repeated to make a bomb.
static bool expand_shard(const struct expansion *shard, struct error *error)
{
    const struct walk_link *own = &shard->node->walk.link;
    struct hamt_shape shape;
    if (!hamt_shape_of_shard(&shard->inner, &shape, error))
        return false;
    if (own->role == ROLE_ENTRY)
        shard->node->fanout = shape.fanout;
    else if (shape.fanout != shard->node->owner->fanout || shard->outer.link_count == 0)
        return FAIL(error, STATUS_INVALID,
                    "a shard is empty, or differs in fanout from its parent");
    if (own->size >= shape.level_count)
        return FAIL(error, STATUS_INVALID, "shards nest deeper than their hash allows");

    uint32_t used_by[HAMT_MAX_FANOUT] = { 0 }; // one more than the offset of the slot's link
    struct dag_pb_link link;
    for (size_t at = 0, next = 0; dag_pb_next_link(&shard->outer, &next, &link); at = next) {
        uint32_t slot = 0;
        if (!hamt_take_label(&shape, &link.name, &slot) ||
            (used_by[slot] > 0 && !repeats_link(&shard->outer, used_by[slot] - 1, at)))
            return refuse_name(link.name, "a shard has a bad or duplicate slot for", error);
        if (used_by[slot] > 0)
            continue;
        used_by[slot] = (uint32_t)at + 1;
        const uint64_t slots = own->offset << shape.slot_bits | slot;
        if (link.name.length == 0)
            walker_add(shard->walker, &(struct walk_link){ .cid = link.cid,
                                                           .size_hint = link.size,
                                                           .shape = SHAPE_INNER,
                                                           .role = ROLE_SHARD,
                                                           .offset = slots,
                                                           .size = own->size + 1 });
        else if (!add_entry(shard, &link, error))
            return false;
        else if (slots != slots_of_name(&shape, link.name, (uint32_t)own->size))
            return refuse_name(link.name, "a shard has the wrong slot for", error);
    }
    return true;
}

static uint64_t claimed_dag_size(const struct expansion *root)
{
    uint64_t total = root->node->walk.block_size;
    struct dag_pb_link link;
    for (size_t at = 0; dag_pb_next_link(&root->outer, &at, &link);)
        total = link.size < UINT64_MAX - total ? total + link.size : UINT64_MAX;
    return total;
}

static bool is_file(const struct unixfs_node *node)
{
    return node->type == UNIXFS_FILE || node->type == UNIXFS_RAW;
}

// Early go-ipfs could put such a node, with a media type and the size, in front of a file.
static void expand_metadata(const struct expansion *metadata)
{
    struct entry *entry = &metadata->node->entry;
    struct dag_pb_link file;
    entry->type = ENTRY_OTHER;
    if (!metadata->inner.has_file_size || metadata->inner.file_size > INT64_MAX ||
        !dag_pb_next_link(&metadata->outer, &(size_t){ 0 }, &file))
        return;
    entry->type = ENTRY_FILE;
    entry->size = metadata->inner.file_size;
    if (metadata->options->contents)
        add_part(metadata, &file, 0, entry->size);
}

static bool expand_entry(const struct expansion *expansion, struct error *error)
{
    struct entry *entry = &expansion->node->entry;
    entry->metadata = expansion->inner.metadata;
    entry->link_count = expansion->outer.link_count;
    if (entry->parent == NULL)
        entry->dag_size = claimed_dag_size(expansion);
    if (is_file(&expansion->inner))
        return expand_file(expansion, error);
    if (expansion->inner.type == UNIXFS_METADATA) {
        expand_metadata(expansion);
        return true;
    }
    if (expansion->inner.type == UNIXFS_SYMLINK) {
        entry->type = ENTRY_SYMLINK;
        entry->size = expansion->inner.data.length;
        expansion->node->data = expansion->inner.data;
        return true;
    }
    entry->type = ENTRY_DIRECTORY;
    entry->sharded = expansion->inner.type == UNIXFS_SHARD;
    if (entry->level >= expansion->options->levels)
        return true;
    return entry->sharded ? expand_shard(expansion, error)
                          : expand_flat_directory(expansion, error);
}

// A raw block reads as a file node without links, and what is not UnixFS as a Metadata node
// that describes nothing.
static bool decode(struct expansion *expansion, struct error *error)
{
    const struct walk_node *node = &expansion->node->walk;
    if (node->link.cid.codec == CODEC_RAW) {
        expansion->inner = (struct unixfs_node){ .type = UNIXFS_RAW, .data = node->block->data };
        return true;
    }
    expansion->inner.type = UNIXFS_METADATA;
    if (node->link.cid.codec != CODEC_DAG_PB)
        return true;
    return dag_pb_decode(node->block->data, &expansion->outer, error) &&
           (!expansion->outer.has_data ||
            unixfs_decode(expansion->outer.data, &expansion->inner, error));
}

static bool expand_by_role(const struct expansion *expansion, struct error *error)
{
    switch ((enum read_role)expansion->node->walk.link.role) {
    case ROLE_PART:
        return is_file(&expansion->inner)
                   ? expand_file(expansion, error)
                   : FAIL(error, STATUS_INVALID, "a part of a file is not file data");
    case ROLE_SHARD:
        return expansion->inner.type == UNIXFS_SHARD
                   ? expand_shard(expansion, error)
                   : FAIL(error, STATUS_INVALID, "a part of a sharded directory is not a shard");
    case ROLE_ENTRY:
        break;
    }
    return expand_entry(expansion, error);
}

bool read_rule_expand(const struct read_options *options, struct walker *walker,
                      struct read_node *node, struct error *error)
{
    struct expansion expansion = { .options = options, .walker = walker, .node = node };
    return (decode(&expansion, error) && expand_by_role(&expansion, error)) ||
           FAIL_WITHIN(error, "block %s", cid_format(&node->walk.link.cid).text);
}
