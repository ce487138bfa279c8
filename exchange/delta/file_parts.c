#include "exchange/delta/file_parts.h"

#include "blockstore/ipld/fingerprint.h"
#include "blockstore/unixfs/node.h"

#include <stdlib.h>

enum { MAX_PARTS = 1 << 16, MAX_LINKS = 1 << 13, MIN_ENVELOPE_BYTES = 8 };

struct known_part {
    struct table_entry entry;
    uint64_t key;
    struct file_part part;
};

static void forget(struct file_parts *parts, struct known_part *known)
{
    table_remove(&parts->by_cid, &known->entry);
    free(known);
}

void file_parts_fini(struct file_parts *parts)
{
    TABLE_EACH (struct known_part, known, &parts->by_cid, entry)
        forget(parts, known);
}

static uint64_t key_of(const struct cid *cid)
{
    return fingerprint_of(cid_bytes(cid)).low;
}

static struct known_part *find(const struct file_parts *parts, uint64_t key)
{
    return TABLE_FIND(&parts->by_cid, view_of(&key, sizeof key), struct known_part, entry);
}

static void remember(struct file_parts *parts, const struct cid *cid, struct file_part part)
{
    const uint64_t key = key_of(cid);
    if (find(parts, key) != NULL)
        return;
    if (table_count(&parts->by_cid) == MAX_PARTS)
        forget(parts, TABLE_FIRST(&parts->by_cid, struct known_part, entry));
    struct known_part *known = NEW(struct known_part);
    *known = (struct known_part){ .key = key, .part = part };
    table_add(&parts->by_cid, &known->entry, view_of(&known->key, sizeof known->key));
}

void file_parts_learn(struct file_parts *parts, const struct block *block)
{
    struct dag_pb_node outer;
    struct unixfs_node inner;
    struct error error;
    if (block->cid.codec != CODEC_DAG_PB || block_is_dag_pb_leaf(block->data) ||
        !dag_pb_decode(block->data, &outer, &error) || !outer.has_data ||
        outer.link_count > MAX_LINKS || !unixfs_decode(outer.data, &inner, &error) ||
        inner.type != UNIXFS_FILE)
        return;
    const struct known_part *own = find(parts, key_of(&block->cid));
    struct file_part part =
        own != NULL ? own->part : (struct file_part){ ++parts->file_count, inner.file_size, 0, 0 };
    part.offset += inner.data.length;
    struct block_size_cursor cursor = { 0 };
    struct dag_pb_link link;
    for (size_t at = 0; dag_pb_next_link(&outer, &at, &link) &&
                        unixfs_next_block_size(&inner, &cursor, &part.bytes);
         part.offset += part.bytes)
        remember(parts, &link.cid, part);
}

size_t leaf_body_bytes(uint64_t codec, size_t block_bytes)
{
    if (codec != CODEC_DAG_PB)
        return codec == CODEC_RAW ? block_bytes : 0;
    for (size_t envelope = MIN_ENVELOPE_BYTES;
         envelope < block_bytes && envelope < 2 * MIN_ENVELOPE_BYTES; envelope++) {
        const size_t body = block_bytes - envelope;
        const size_t message = 4 + 2 * varint_length(body) + body;
        if (1 + varint_length(message) + message == block_bytes)
            return body;
    }
    return 0;
}

struct file_part file_parts_take(struct file_parts *parts, const struct cid *cid, size_t size_hint)
{
    struct known_part *known = find(parts, key_of(cid));
    if (known == NULL) {
        const size_t bytes = leaf_body_bytes(cid->codec, size_hint);
        return (struct file_part){ ++parts->file_count, bytes, 0, bytes };
    }
    const struct file_part part = known->part;
    forget(parts, known);
    return part;
}
