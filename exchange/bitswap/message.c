#include "exchange/bitswap/message.h"

#include "exchange/bitswap/bitswap.pb.h"
#include "runtime/base/protobuf.h"

#include <pb_decode.h>

// At all depths. A message is decoded in one go, and 4 MiB could be two million empty fields. The
// longest wantlist that Kubo sends, of 2 MiB, has under 240,000.
enum { MAX_FIELDS = 256 << 10 };

struct decoding {
    const struct message_visitor *visitor;
    void *context;
    size_t fields_left;
};

static bool visit_entry(struct decoding *decoding, struct view bytes)
{
    struct wantlist_entry entry = { 0 };
    BitswapEntry fields = { .cid = protobuf_into(&entry.cid),
                            .query = protobuf_into(&entry.query) };
    if (!protobuf_decode_counted(bytes, BitswapEntry_fields, &fields, &decoding->fields_left))
        return false;
    entry.priority = fields.priority;
    entry.is_cancel = fields.cancel;
    entry.wants_have = fields.want_have;
    entry.wants_dont_have = fields.send_dont_have;
    struct cid cid;
    struct error error;
    if (cid_decode(entry.cid, &cid, &error))
        decoding->visitor->entry(decoding->context, &entry);
    return true;
}

static bool visit_payload(struct decoding *decoding, struct view bytes)
{
    struct view prefix = { 0 };
    struct view data = view_of(bytes.data, 0);
    BitswapPayload fields = { .prefix = protobuf_into(&prefix), .data = protobuf_into(&data) };
    uint64_t version = 0;
    uint64_t codec = 0;
    uint64_t hash = 0;
    uint64_t length = 0;
    if (!protobuf_decode_counted(bytes, BitswapPayload_fields, &fields, &decoding->fields_left) ||
        !view_take_varint(&prefix, &version) || !view_take_varint(&prefix, &codec) ||
        !view_take_varint(&prefix, &hash) || !view_take_varint(&prefix, &length) || version > 1)
        return false;
    decoding->visitor->block(decoding->context,
                             (struct cid_prefix){ (uint8_t)version, codec, hash, length }, data);
    return true;
}

static bool visit_bare_block(struct decoding *decoding, struct view data)
{
    const struct cid_prefix prefix = { 0, CODEC_DAG_PB, HASH_SHA2_256, SHA2_256_BYTES };
    decoding->visitor->block(decoding->context, prefix, data);
    return true;
}

static bool visit_presence(struct decoding *decoding, struct view bytes)
{
    struct view cid_field = { 0 };
    BitswapPresence fields = { .cid = protobuf_into(&cid_field) };
    if (!protobuf_decode_counted(bytes, BitswapPresence_fields, &fields, &decoding->fields_left))
        return false;
    struct cid cid;
    struct error error;
    if (cid_decode(cid_field, &cid, &error))
        decoding->visitor->presence(decoding->context, &cid, !fields.dont_have);
    return true;
}

static bool visit_compress(struct decoding *decoding, struct view bytes)
{
    decoding->visitor->extension(decoding->context, EXTENSION_COMPRESS, bytes);
    return true;
}

static bool visit_packed(struct decoding *decoding, struct view bytes)
{
    decoding->visitor->extension(decoding->context, EXTENSION_PACKED, bytes);
    return true;
}

static bool visit_answer(struct decoding *decoding, struct view bytes)
{
    decoding->visitor->extension(decoding->context, EXTENSION_ANSWER, bytes);
    return true;
}

struct repeated {
    struct decoding *decoding;
    bool (*visit)(struct decoding *decoding, struct view bytes);
};

static bool visit_next(pb_istream_t *stream, const pb_field_t *field, void **argument)
{
    (void)field;
    const struct repeated *repeated = *argument;
    return repeated->visit(repeated->decoding, view_of(stream->state, stream->bytes_left)) &&
           pb_read(stream, NULL, stream->bytes_left);
}

static pb_callback_t each(struct repeated *repeated)
{
    return (pb_callback_t){ .funcs.decode = visit_next, .arg = repeated };
}

// Read twice, because `full` follows the entries that it is about.
static bool visit_wantlist(struct decoding *decoding, struct view bytes)
{
    BitswapWantlist fields = { 0 };
    if (!protobuf_decode_counted(bytes, BitswapWantlist_fields, &fields, &decoding->fields_left))
        return false;
    if (fields.full)
        decoding->visitor->full_wantlist(decoding->context);
    struct repeated entries = { decoding, visit_entry };
    fields.entries = each(&entries);
    return protobuf_decode(bytes, BitswapWantlist_fields, &fields);
}

bool message_visit(struct view bytes, const struct message_visitor *visitor, void *context)
{
    struct decoding decoding = { visitor, context, MAX_FIELDS };
    struct repeated wantlist = { &decoding, visit_wantlist };
    struct repeated blocks = { &decoding, visit_bare_block };
    struct repeated payload = { &decoding, visit_payload };
    struct repeated presences = { &decoding, visit_presence };
    struct repeated compress = { &decoding, visit_compress };
    struct repeated packed = { &decoding, visit_packed };
    struct repeated answers = { &decoding, visit_answer };
    BitswapMessage fields = { .blocks = each(&blocks), .payload = each(&payload) };
    if (visitor->entry != NULL)
        fields.wantlist = each(&wantlist);
    if (visitor->presence != NULL)
        fields.presences = each(&presences);
    if (visitor->extension != NULL) {
        fields.compress = each(&compress);
        fields.packed = each(&packed);
        fields.answers = each(&answers);
    }
    return protobuf_decode_counted(bytes, BitswapMessage_fields, &fields, &decoding.fields_left);
}

static void add_tag(struct buffer *out, unsigned field)
{
    buffer_append_varint(out, field << 3 | PB_WT_STRING);
}

void wantlist_add_entry(struct buffer *wantlist, const struct wantlist_entry *entry)
{
    const BitswapEntry fields = {
        .cid = protobuf_from(&entry->cid),
        .has_priority = entry->priority != 0,
        .priority = entry->priority,
        .has_cancel = entry->is_cancel,
        .cancel = true,
        .has_want_have = entry->wants_have,
        .want_have = true,
        .has_send_dont_have = entry->wants_dont_have,
        .send_dont_have = true,
        .query = protobuf_from(&entry->query),
    };
    add_tag(wantlist, BitswapWantlist_entries_tag);
    protobuf_encode(BitswapEntry_fields, &fields, PB_ENCODE_DELIMITED, wantlist);
}

void message_add_wantlist(struct buffer *message, struct view wantlist)
{
    add_tag(message, BitswapMessage_wantlist_tag);
    buffer_append_prefixed(message, wantlist);
}

void message_add_presence(struct buffer *message, struct view cid, bool has)
{
    const BitswapPresence fields = { .cid = protobuf_from(&cid),
                                     .has_dont_have = !has,
                                     .dont_have = true };
    add_tag(message, BitswapMessage_presences_tag);
    protobuf_encode(BitswapPresence_fields, &fields, PB_ENCODE_DELIMITED, message);
}

void message_add_extension(struct buffer *message, enum message_extension kind, struct view value)
{
    add_tag(message, BitswapMessage_compress_tag + kind);
    buffer_append_prefixed(message, value);
}

void message_add_block_header(struct buffer *message, const struct block *block,
                              enum bitswap_version version)
{
    const size_t size = block->data.length;
    if (version == BITSWAP_1_0) {
        add_tag(message, BitswapMessage_blocks_tag);
        buffer_append_varint(message, size);
        return;
    }
    const struct cid_prefix parts = cid_prefix_of(&block->cid);
    uint8_t prefix[4 * VARINT_MAX_BYTES];
    size_t length = varint_encode(parts.version, prefix);
    length += varint_encode(parts.codec, prefix + length);
    length += varint_encode(parts.hash, prefix + length);
    length += varint_encode(parts.digest_length, prefix + length);

    add_tag(message, BitswapMessage_payload_tag);
    buffer_append_varint(message, 2 + varint_length(length) + length + varint_length(size) + size);
    add_tag(message, BitswapPayload_prefix_tag);
    buffer_append_prefixed(message, view_of(prefix, length));
    add_tag(message, BitswapPayload_data_tag);
    buffer_append_varint(message, size);
}
