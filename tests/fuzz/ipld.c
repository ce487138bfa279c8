// CIDs, dag-pb, the links of any codec, and CAR files.
#include "blockstore/ipld/car.h"
#include "blockstore/ipld/dag_pb.h"
#include "blockstore/ipld/links.h"
#include "blockstore/ipld/multibase.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/codecs.h"

#include <endian.h>

static void check_cid(const struct cid *cid)
{
    struct cid again;
    struct error error;
    REQUIRE(cid_decode(cid_bytes(cid), &again, &error) && cid_equal(cid, &again));
    REQUIRE(cid_parse(view_of_string(cid_format(cid).text), &again, &error));
    REQUIRE(cid_equal(cid, &again));
    REQUIRE(lies_within(cid_digest(cid), cid_multihash(cid)));
    REQUIRE(lies_within(cid_multihash(cid), cid_bytes(cid)));
    again = cid_with_codec(cid, INT64_MAX);
    REQUIRE(view_equal(cid_multihash(cid), cid_multihash(&again)));
    struct view data;
    if (cid_check(cid, &error) && cid_known_data(cid, &data))
        REQUIRE(cid_matches(cid, data));
    if (cid_compute(cid_prefix_of(cid), cid_digest(cid), &again, &error))
        REQUIRE(again.codec == cid->codec && cid_matches(&again, cid_digest(cid)));
}

static bool run_cid(struct view input)
{
    struct cid cid;
    struct error error;
    const bool is_text = cid_parse(input, &cid, &error);
    if (is_text)
        check_cid(&cid);
    else
        REQUIRE(error.status == STATUS_USAGE);
    struct view rest = input;
    if (!cid_take(&rest, &cid, &error))
        return is_text;
    REQUIRE(view_equal(cid_bytes(&cid), view_of(input.data, input.length - rest.length)));
    check_cid(&cid);
    return true;
}

static void seed_cid(struct seeds *seeds)
{
    static const struct cid_prefix prefixes[] = {
        { 0, CODEC_DAG_PB, HASH_SHA2_256, 32 },
        { 1, CODEC_RAW, HASH_IDENTITY, 0 },
        { 1, CODEC_DAG_JSON, HASH_BLAKE2B_256, 32 },
        { 1, CODEC_DAG_CBOR, HASH_SHA2_512, 64 },
    };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct cid cid;
        struct error error;
        REQUIRE(cid_compute(prefixes[i], LITERAL("sample"), &cid, &error));
        seeds->add(seeds, cid_bytes(&cid));
        seeds_add_text(seeds, cid_format(&cid).text);
        cid = cid_with_codec(&cid, cid.codec);
        buffer_append_byte(&seeds->draft, BASE_36);
        base_encode(BASE_36, cid_bytes(&cid), &seeds->draft);
        seeds_add_draft(seeds);
    }
    seeds_add_text(seeds, "f015500026869");
    seeds_add_text(seeds, "uAVUAAmhp");
}

const struct fuzz_target cid_target = { "cid", run_cid, seed_cid };

static bool copy_dag_pb(struct view block, struct buffer *out)
{
    struct dag_pb_node node;
    struct error error;
    if (!dag_pb_decode(block, &node, &error)) {
        REQUIRE(error.status == STATUS_INVALID);
        return false;
    }
    REQUIRE(lies_within(node.data, block) && lies_within(node.links, block));
    size_t count = 0;
    struct dag_pb_link link;
    for (size_t offset = 0; dag_pb_next_link(&node, &offset, &link); count++) {
        REQUIRE(lies_within(link.name, node.links));
        const size_t before = out->length;
        dag_pb_append_link(out, cid_bytes(&link.cid), link.name, link.size);
        REQUIRE(out->length - before ==
                dag_pb_link_length(cid_bytes(&link.cid), link.name, link.size));
    }
    REQUIRE(count == node.link_count);
    // A block wrongly taken for a leaf would leave a pin incomplete.
    REQUIRE(count == 0 || !block_is_dag_pb_leaf(block));
    if (node.has_data)
        dag_pb_append_data(out, node.data);
    return true;
}

static bool run_dag_pb(struct view input)
{
    return is_stable(input, copy_dag_pb);
}

static void append_sample_node(struct buffer *out, uint8_t link_count)
{
    for (uint8_t i = 0; i < link_count; i++) {
        const struct cid cid = example_cid(i % 2, CODEC_DAG_PB);
        dag_pb_append_link(out, cid_bytes(&cid), view_of("name", i), 100U * i);
    }
    dag_pb_append_data(out, LITERAL("\x08\x01"));
}

static void seed_dag_pb(struct seeds *seeds)
{
    for (uint8_t link_count = 0; link_count < 4; link_count++) {
        append_sample_node(&seeds->draft, link_count);
        seeds_add_draft(seeds);
    }
}

const struct fuzz_target dag_pb_target = { "dag-pb", run_dag_pb, seed_dag_pb };

struct link_search {
    const struct cid *wanted;
    bool found;
    size_t count;
};

static bool note_link(void *context, const struct cid *link, uint64_t size, struct error *error)
{
    (void)size, (void)error;
    struct link_search *search = context;
    search->found |= cid_equal(link, search->wanted);
    search->count++;
    return true;
}

// Whatever a path can reach, a pin must keep.
static bool check_links(uint64_t codec, struct view data, struct view path)
{
    const struct block block = { .cid = example_cid(1, codec), .data = data };
    struct path_step step = { 0 };
    struct error error;
    const bool followed = codec != CODEC_DAG_PB && links_follow_path(&block, path, &step, &error);
    struct link_search search = { .wanted = &step.link };
    if (!links_each(&block, note_link, &search, &error)) {
        REQUIRE(error.status == STATUS_INVALID);
        return false;
    }
    REQUIRE(search.count <= data.length);
    if (followed && step.reached_link)
        REQUIRE(search.found && lies_within(step.rest, path));
    return true;
}

// A block, then a path.
static bool run_links(struct view input)
{
    static const uint64_t codecs[] = { CODEC_DAG_PB, CODEC_DAG_CBOR, CODEC_DAG_JSON,
                                       CODEC_DAG_JOSE };
    struct parts parts = parts_of(input);
    bool valid = false;
    for (size_t i = 0; i < COUNT_OF(codecs); i++)
        valid |= check_links(codecs[i], parts_at(&parts, 0), parts_at(&parts, 1));
    parts_fini(&parts);
    return valid;
}

static void seed_links(struct seeds *seeds)
{
    const struct cid cids[] = { example_cid(0, CODEC_DAG_PB), example_cid(1, CODEC_RAW) };
    append_sample_node(&seeds->draft, 2);
    seeds_add_draft(seeds);

    buffer_append(&seeds->draft,
                  LITERAL("\xa1\x67payload\x44\x01\x55\0\0" PART_SEPARATOR "link/a"));
    seeds_add_draft(seeds);

    // A CAR's header is dag-cbor with links.
    struct buffer header = { 0 };
    car_append_header(&header, cids, COUNT_OF(cids));
    buffer_append(&seeds->draft, view_of(header.data + 1, header.length - 1));
    buffer_printf(&seeds->draft, PART_SEPARATOR "roots/1/more");
    seeds_add_draft(seeds);
    buffer_fini(&header);

    buffer_printf(&seeds->draft,
                  "{\"a\":[1.5,null,{\"/\":\"%s\"}],\"b\\u00e9\":{\"/\":{\"bytes\":\"aGk\"}},"
                  "\"c\":{\"/\":\"bafkqaaa\"}}" PART_SEPARATOR "a/2/more",
                  cid_format(&cids[1]).text);
    seeds_add_draft(seeds);
}

const struct fuzz_target links_target = { "links", run_links, seed_links };

// Writes what it read as a version 1 CAR.
static bool copy_car(struct view input, size_t piece_bytes, struct buffer *out)
{
    struct car_reader reader = { 0 };
    struct buffer sections = { 0 };
    struct error error;
    enum parse result = PARSE_NEEDS_MORE;
    while (result == PARSE_NEEDS_MORE && input.length > 0) {
        car_reader_feed(&reader, take_up_to(&input, piece_bytes));
        struct car_section section;
        while ((result = car_reader_next(&reader, &section, &error)) == PARSE_OK) {
            REQUIRE(section.data.length <= BLOCK_MAX_BYTES);
            car_append_section_start(&sections, &section.cid, section.data.length);
            buffer_append(&sections, section.data);
        }
    }
    const bool valid = result == PARSE_NEEDS_MORE && car_reader_finish(&reader, &error);
    REQUIRE(valid || error.status == STATUS_INVALID);
    if (valid)
        car_append_header(out, reader.roots, reader.root_count);
    buffer_append(out, buffer_view(&sections));
    buffer_fini(&sections);
    car_reader_fini(&reader);
    return valid;
}

// The size of the pieces, then the file. How it is cut must make no difference.
static bool run_car(struct view input)
{
    const size_t piece_bytes = 1U + take_byte(&input);
    struct buffer whole = { 0 }, pieces = { 0 }, again = { 0 };
    const bool valid = copy_car(input, SIZE_MAX, &whole);
    REQUIRE(copy_car(input, piece_bytes, &pieces) == valid);
    REQUIRE(view_equal(buffer_view(&whole), buffer_view(&pieces)));
    if (valid)
        REQUIRE(copy_car(buffer_view(&whole), SIZE_MAX, &again) &&
                view_equal(buffer_view(&whole), buffer_view(&again)));
    buffer_fini(&whole);
    buffer_fini(&pieces);
    buffer_fini(&again);
    return valid;
}

static void seed_car(struct seeds *seeds)
{
    const struct cid cids[] = { example_cid(0, CODEC_DAG_PB), example_cid(1, CODEC_RAW) };
    struct buffer car = { 0 };
    car_append_header(&car, cids, COUNT_OF(cids));
    for (size_t i = 0; i < COUNT_OF(cids); i++) {
        car_append_section_start(&car, &cids[i], LITERAL("sample").length);
        buffer_append(&car, LITERAL("sample"));
    }
    buffer_append_byte(&seeds->draft, 0);
    buffer_append(&seeds->draft, buffer_view(&car));
    seeds_add_draft(seeds);

    // Version 2: the pragma, characteristics, the payload's offset and size, and no index.
    const uint64_t header[] = { 0, 0, htole64(51), htole64(car.length), 0 };
    buffer_append(&seeds->draft, LITERAL("\x06\x0a\xa1\x67version\x02"));
    buffer_append(&seeds->draft, view_of(header, sizeof header));
    buffer_append(&seeds->draft, buffer_view(&car));
    seeds_add_draft(seeds);
    buffer_fini(&car);
}

const struct fuzz_target car_target = { "car", run_car, seed_car };
