#include "blockstore/ipld/dag_convert.h"

#include "blockstore/ipld/dag_pb.h"
#include "blockstore/ipld/data_model.h"
#include "blockstore/ipld/links_codecs.h"

static struct ipld_value *add_member(struct ipld_value *map, const char *key, enum ipld_kind kind,
                                     struct view bytes)
{
    struct ipld_value *member = ipld_value_add(map, view_of_string(key));
    member->kind = kind;
    buffer_append(&member->bytes, bytes);
    return member;
}

static bool decode_dag_pb(struct view data, struct ipld_value *value, struct error *error)
{
    const struct view none = { 0 };
    struct dag_pb_node node;
    if (!dag_pb_decode(data, &node, error))
        return false;
    value->kind = IPLD_MAP;
    if (node.has_data)
        add_member(value, "Data", IPLD_BYTES, node.data);
    struct ipld_value *links = add_member(value, "Links", IPLD_LIST, none);
    struct dag_pb_link link;
    for (size_t at = 0; dag_pb_next_link(&node, &at, &link);) {
        struct ipld_value *map = add_member(links, "", IPLD_MAP, none);
        add_member(map, "Hash", IPLD_LINK, cid_bytes(&link.cid));
        if (link.has_name)
            add_member(map, "Name", IPLD_STRING, link.name);
        if (link.has_size)
            add_member(map, "Tsize", IPLD_UNSIGNED, none)->number = link.size;
    }
    return true;
}

// Kubo would put any other in that order, and so give it another CID.
static bool copy_dag_pb(struct view data, struct buffer *out, struct error *error)
{
    struct dag_pb_node node;
    if (!dag_pb_decode(data, &node, error))
        return false;
    bool is_canonical = node.link_count == 0 || node.links.data == data.data;
    struct dag_pb_link link;
    struct view last_name = { 0 };
    for (size_t at = 0; dag_pb_next_link(&node, &at, &link); last_name = link.name)
        is_canonical &= view_compare(last_name, link.name) <= 0;
    buffer_append(out, data);
    return is_canonical ||
           FAIL(error, STATUS_INVALID, "the dag-pb links are not sorted and before the data");
}

static bool refuse(const char *direction, uint64_t code, struct error *error)
{
    const struct codec *codec = codec_by_code(code);
    return FAIL(error, STATUS_INVALID, "blockfetch cannot convert %s %s", direction,
                codec != NULL ? codec->name : "this codec");
}

static bool decode(uint64_t codec, struct view data, struct ipld_value *value, struct error *error)
{
    if (codec == CODEC_DAG_CBOR)
        return dag_cbor_decode(data, value, error);
    if (codec == CODEC_DAG_JSON)
        return dag_json_decode(data, value, error);
    if (codec == CODEC_DAG_PB)
        return decode_dag_pb(data, value, error);
    value->kind = IPLD_BYTES;
    buffer_append(&value->bytes, data);
    return codec == CODEC_RAW || refuse("from", codec, error);
}

static bool encode(uint64_t codec, struct ipld_value *value, struct buffer *out,
                   struct error *error)
{
    if (codec == CODEC_DAG_CBOR)
        return dag_cbor_encode(value, out, error);
    if (codec == CODEC_DAG_JSON)
        return dag_json_encode(value, out, error);
    buffer_append(out, buffer_view(&value->bytes));
    return (codec == CODEC_RAW && value->kind == IPLD_BYTES) || refuse("this to", codec, error);
}

static bool follow(struct ipld_value **value, struct view path, struct error *error)
{
    for (struct path_step step = { .rest = path }; step.rest.length > 0;) {
        const struct view segment = path_step_take_segment(&step);
        const struct ipld_value *parent = *value;
        uint64_t at = parent->kind == IPLD_LIST ? path_segment_index(segment) : 0;
        while (parent->kind == IPLD_MAP && at < parent->count &&
               !view_equal(buffer_view(&parent->items[at].key), segment))
            at++;
        if (at >= parent->count)
            return path_segment_missing(segment, error);
        *value = &parent->items[at];
    }
    return true;
}

bool dag_convert(uint64_t from, struct view data, struct view path, uint64_t to, struct buffer *out,
                 struct error *error)
{
    if (from == CODEC_DAG_PB && to == CODEC_DAG_PB && path.length == 0)
        return copy_dag_pb(data, out, error);
    struct ipld_value root = { 0 };
    struct ipld_value *value = &root;
    const bool is_converted = decode(from, data, &root, error) && follow(&value, path, error) &&
                              encode(to, value, out, error);
    ipld_value_fini(&root);
    return is_converted;
}
