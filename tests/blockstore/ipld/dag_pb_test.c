#include "blockstore/ipld/dag_pb.h"
#include "blockstore/ipld/multibase.h"
#include "runtime/base/file.h"
#include "runtime/base/memory.h"
#include "tests/support/codecs.h"
#include "tests/support/fixtures.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

#include <glob.h>
#include <jansson.h>
#include <libgen.h>

TestSuite(dag_pb, .timeout = 60);
TestSuite(dag_pb_fixtures, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 60);

#define HASH "0a0401550000" // the field, holding the CID bafkqaaa
#define LINK "1206" HASH

static struct error error;

static bool decodes(const char *hex)
{
    struct blob *block = blob_of_hex(hex);
    struct dag_pb_node node;
    const bool decoded = dag_pb_decode(blob_view(block), &node, &error);
    cr_assert(decoded || error.status == STATUS_INVALID);
    blob_release(block);
    return decoded;
}

Test(dag_pb, data_may_come_before_or_after_the_links)
{
    cr_assert(decodes(""));
    cr_assert(decodes(LINK LINK "0a0178"));
    cr_assert(decodes("0a0178" LINK LINK));
}

Test(dag_pb, malformed_blocks_are_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        { LINK "0a00" LINK, "out of order" },
        { "0a000a00", "repeated" },
        { "1a00", "unknown" },
        { "0a0278", "data is cut short" },
        { "0affffffffffffffffff01", "data is cut short" },
        { "1207" HASH, "link is cut short" },
        { LINK "1200", "link 1: it does not start with a CID" },
        { "12081200" HASH, "does not start with a CID" },
        { "120a" HASH "18011200", "out of order" },
        { "120c" HASH HASH, "repeated" },
        { "1208" HASH "1205", "name is cut short" },
        { "1208" HASH "1880", "size is not a number" },
        { "12070a050155000000", "bytes follow it" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_not(decodes(cases[i][0]), "%s", cases[i][0]);
        assert_contains(error.message, cases[i][1]);
    }
}

enum { MAX_LINKS = 6 };

struct sample_block {
    uint8_t bytes[300];
    struct dag_pb_link links[MAX_LINKS];
    size_t link_count;
    struct view data;
    struct buffer block;
};

static void make_sample(struct sample_block *sample, struct random *random)
{
    *sample = (struct sample_block){ .link_count = random_below(random, MAX_LINKS + 1) };
    random_fill(random, sample->bytes, sizeof sample->bytes);
    for (size_t i = 0; i < sample->link_count; i++) {
        struct dag_pb_link *link = &sample->links[i];
        link->name = view_of(sample->bytes + i, random_below(random, 200));
        link->cid = cid_of_sha2_256(random_chance(random, 50), CODEC_DAG_PB, link->name);
        link->size = random_next(random) >> random_below(random, 64);
        const size_t before = sample->block.length;
        dag_pb_append_link(&sample->block, cid_bytes(&link->cid), link->name, link->size);
        cr_assert_eq(sample->block.length - before,
                     dag_pb_link_length(cid_bytes(&link->cid), link->name, link->size));
    }
    sample->data = view_of(sample->bytes, random_below(random, sizeof sample->bytes));
    dag_pb_append_data(&sample->block, sample->data);
}

Test(dag_pb, what_is_encoded_decodes_the_same)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct sample_block sample;
        make_sample(&sample, &(struct random){ seed });
        struct dag_pb_node node;
        cr_assert(dag_pb_decode(buffer_view(&sample.block), &node, &error), "seed %lu", seed);
        cr_assert(view_equal(node.data, sample.data) && node.link_count == sample.link_count);
        size_t offset = 0;
        struct dag_pb_link link;
        for (size_t i = 0; i < sample.link_count; i++) {
            const struct dag_pb_link *wanted = &sample.links[i];
            cr_assert(dag_pb_next_link(&node, &offset, &link) &&
                          cid_equal(&link.cid, &wanted->cid) &&
                          view_equal(link.name, wanted->name) && link.size == wanted->size,
                      "seed %lu", seed);
        }
        cr_assert_not(dag_pb_next_link(&node, &offset, &link));
        buffer_fini(&sample.block);
    }
}

Test(dag_pb, a_damaged_block_is_refused_or_yields_every_link_it_counted)
{
    for (uint64_t seed = 0; seed < 3000; seed++) {
        struct random random = { seed };
        struct sample_block sample;
        make_sample(&sample, &random);
        struct blob *damaged = blob_mutated(buffer_view(&sample.block), &random);
        struct dag_pb_node node;
        if (dag_pb_decode(blob_view(damaged), &node, &error)) {
            size_t count = 0;
            struct dag_pb_link link;
            for (size_t offset = 0; dag_pb_next_link(&node, &offset, &link);)
                count++;
            cr_assert_eq(count, node.link_count, "seed %lu", seed);
        }
        blob_release(damaged);
        buffer_fini(&sample.block);
    }
}

static json_t *links_as_dag_json(const struct dag_pb_node *node)
{
    json_t *links = json_array();
    struct dag_pb_link link;
    for (size_t offset = 0; dag_pb_next_link(node, &offset, &link);) {
        json_t *name =
            link.has_name ? json_stringn((const char *)link.name.data, link.name.length) : NULL;
        json_t *size = link.has_size ? json_integer((json_int_t)link.size) : NULL;
        json_array_append_new(links,
                              json_pack("{s{ss} so* so*}", "Hash", "/", cid_format(&link.cid).text,
                                        "Name", name, "Tsize", size));
    }
    return links;
}

static void assert_same_as_its_dag_json(char *path)
{
    struct buffer block = { 0 };
    cr_assert(file_load(path, MIB, &block));
    struct dag_pb_node node;
    cr_assert(dag_pb_decode(buffer_view(&block), &node, &error), "%s: %s", path, error.message);
    json_t *expected = json_loads(run_ok("cat '%s'/*.dag-json", dirname(path)), 0, NULL);
    json_t *links = links_as_dag_json(&node);
    cr_assert(json_equal(links, json_object_get(expected, "Links")), "%s", path);

    const char *base64 = NULL;
    cr_assert_eq(json_unpack(expected, "{s{s{ss}}}", "Data", "/", "bytes", &base64) == 0,
                 node.has_data);
    struct buffer data = { 0 };
    cr_assert(multibase_decode(view_of_string(sandbox_printf("m%s", base64 ? base64 : "")), &data));
    cr_assert(view_equal(node.data, buffer_view(&data)), "%s", path);
    buffer_fini(&data);
    buffer_fini(&block);
    json_decref(links);
    json_decref(expected);
}

Test(dag_pb_fixtures, every_valid_block_decodes_as_published)
{
    glob_t found;
    const char *folder = fixture_path("codec-fixtures/fixtures");
    cr_assert_eq(glob(sandbox_printf("%s/*/*.dag-pb", folder), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        assert_same_as_its_dag_json(found.gl_pathv[i]);
    globfree(&found);
}

Test(dag_pb_fixtures, every_invalid_block_is_refused)
{
    json_t *cases = json_load_file(
        fixture_path("codec-fixtures/negative-fixtures/dag-pb/decode/edges.json"), 0, NULL);
    cr_assert_gt(json_array_size(cases), 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const char *hex = json_string_value(json_object_get(json_array_get(cases, i), "hex"));
        cr_assert_not(decodes(hex), "%s", hex);
    }
    json_decref(cases);
}
