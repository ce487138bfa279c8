#include "blockstore/ipld/cbor_item.h"

#include <cbor.h>

#define DEFINE_ON_UNSIGNED(bits)                                                                   \
    static void on_uint##bits(void *item, uint##bits##_t value)                                    \
    {                                                                                              \
        *(struct cbor_item_head *)item =                                                           \
            (struct cbor_item_head){ .kind = ITEM_UNSIGNED, .value = value };                      \
    }
DEFINE_ON_UNSIGNED(8)
DEFINE_ON_UNSIGNED(16)
DEFINE_ON_UNSIGNED(32)
DEFINE_ON_UNSIGNED(64)

static void on_text(void *item, cbor_data data, size_t length)
{
    *(struct cbor_item_head *)item =
        (struct cbor_item_head){ .kind = ITEM_TEXT, .bytes = view_of(data, length) };
}

static void on_bytes(void *item, cbor_data data, size_t length)
{
    *(struct cbor_item_head *)item =
        (struct cbor_item_head){ .kind = ITEM_BYTES, .bytes = view_of(data, length) };
}

static void on_list(void *item, size_t count)
{
    *(struct cbor_item_head *)item = (struct cbor_item_head){ .kind = ITEM_LIST, .number = count };
}

static void on_map(void *item, size_t count)
{
    *(struct cbor_item_head *)item = (struct cbor_item_head){ .kind = ITEM_MAP, .number = count };
}

static void on_tag(void *item, uint64_t tag)
{
    *(struct cbor_item_head *)item = (struct cbor_item_head){ .kind = ITEM_TAG, .number = tag };
}

static void on_open_length(void *item)
{
    ((struct cbor_item_head *)item)->kind = ITEM_OPEN;
}

const char *cbor_take_item(struct view *input, struct cbor_item_head *item)
{
    struct cbor_callbacks on = cbor_empty_callbacks;
    on.uint8 = on_uint8;
    on.uint16 = on_uint16;
    on.uint32 = on_uint32;
    on.uint64 = on_uint64;
    on.string = on_text;
    on.byte_string = on_bytes;
    on.array_start = on_list;
    on.map_start = on_map;
    on.tag = on_tag;
    on.string_start = on.byte_string_start = on_open_length;
    on.indef_array_start = on.indef_map_start = on.indef_break = on_open_length;

    *item = (struct cbor_item_head){ .kind = ITEM_SCALAR };
    if (input->length == 0)
        return "it is cut short";
    const struct cbor_decoder_result result =
        cbor_stream_decode(input->data, input->length, &on, item);
    if (result.status == CBOR_DECODER_ERROR)
        return "an item of an unknown type";
    struct view encoded;
    if (result.status != CBOR_DECODER_FINISHED || item->bytes.length > result.read ||
        !view_take(input, result.read, &encoded))
        return "it is cut short";
    return item->kind == ITEM_OPEN ? "an item of indefinite length" : NULL;
}
