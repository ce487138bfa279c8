#include "blockstore/ipld/links.h"
#include "blockstore/ipld/multibase.h"
#include "runtime/base/file.h"
#include "runtime/base/memory.h"
#include "tests/support/fixtures.h"
#include "tests/support/nodes.h"
#include "tests/support/random.h"

#include <glob.h>
#include <jansson.h>

TestSuite(links, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 60);

// Inline blocks that hold "a", "b" and "c".
#define A "bafkqaalb"
#define B "bafkqaalc"
#define C "bafkqaald"
#define CBOR_LINK(letter) "d82a460001550001" letter

// {"z": A, "list": [1.5, {"/": B, "": null}, C], "a": A}, with keys out of order.
static const char json_sample[] = "{\"z\":{\"/\":\"" A "\"},\"list\":[1.5,{\"/\":{\"/\":\"" B
                                  "\"},\"\":null},{\"/\":\"" C "\"}],\"a\":{\"/\":\"" A "\"}}";
static const char cbor_sample[] =
    "a3617a" CBOR_LINK("61") "646c69737483fb3ff8000000000000a2612f" CBOR_LINK(
        "62") "60f6" CBOR_LINK("63") "6161" CBOR_LINK("61");

static struct block *block_of(uint64_t codec, struct view data)
{
    const struct cid cid = cid_of_sha2_256(1, codec, data);
    return block_new(&cid, data, NULL);
}

static struct block *block_of_hex(uint64_t codec, const char *hex)
{
    struct buffer bytes = { 0 };
    cr_assert(multibase_decode(view_of_string(sandbox_printf("f%s", hex)), &bytes));
    struct block *block = block_of(codec, buffer_view(&bytes));
    buffer_fini(&bytes);
    return block;
}

static struct block *sample(uint64_t codec)
{
    return codec == CODEC_DAG_JSON ? block_of(codec, view_of_string(json_sample))
                                   : block_of_hex(codec, cbor_sample);
}

static const uint64_t codecs[] = { CODEC_DAG_JSON, CODEC_DAG_CBOR };

static bool list_link(void *text, const struct cid *link, uint64_t size_hint, struct error *error)
{
    (void)size_hint, (void)error;
    buffer_printf(text, "%s\n", cid_format(link).text);
    return true;
}

// The links, one a line, or "error: " and the reason. Releases the block.
static const char *links_of(struct block *block)
{
    struct buffer text = { 0 };
    struct error error;
    const bool listed = links_each(block, list_link, &text, &error);
    cr_assert(listed || error.status == STATUS_INVALID);
    const char *result = listed ? sandbox_printf("%s", buffer_string(&text))
                                : sandbox_printf("error: %s", error.message);
    buffer_fini(&text);
    block_release(block);
    return result;
}

static const char *follow_in(struct block *block, const char *path)
{
    struct path_step step;
    struct error error;
    const bool followed = links_follow_path(block, view_of_string(path), &step, &error);
    block_release(block);
    if (!followed)
        return sandbox_printf("%d %s", error.status, error.message);
    if (!step.reached_link)
        return "inside";
    return sandbox_printf("%s %.*s", cid_format(&step.link).text, VIEW_PRINTF(step.rest));
}

static bool refuse(void *count, const struct cid *link, uint64_t size_hint, struct error *error)
{
    (void)link, (void)size_hint;
    ++*(int *)count;
    return FAIL(error, STATUS_STORAGE, "enough");
}

Test(links, come_in_the_order_written_until_the_visitor_stops)
{
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        struct block *block = sample(codecs[i]);
        int visits = 0;
        struct error error;
        cr_assert_not(links_each(block, refuse, &visits, &error));
        cr_assert(visits == 1 && error.status == STATUS_STORAGE);
        cr_assert_str_eq(links_of(block), A "\n" B "\n" C "\n" A "\n");
    }
    cr_assert_str_eq(links_of(sample(CODEC_RAW)), "");
    cr_assert_str_eq(links_of(block_of(CODEC_JSON, view_of_string(json_sample))), "");
    assert_contains(links_of(sample(0x78)), "the git-raw codec (0x78)");
}

Test(links, kubo_exports_unsorted_keys_in_the_order_written)
{
    const struct test_node kubo = kubo_init("KUBO", "kubo");
    const char *z = run_ok("printf FIRST | %s block put", kubo.cli);
    const char *a = run_ok("printf SECOND | %s block put", kubo.cli);
    const char *root = run_ok("printf '{\"z\":{\"/\":\"%s\"},\"a\":{\"/\":\"%s\"}}' | "
                              "%s block put --cid-codec dag-json",
                              z, a, kubo.cli);
    cr_assert_str_eq(run_ok("%s dag export %s | grep -aoE 'FIRST|SECOND'", kubo.cli, root),
                     "FIRST\nSECOND");
}

Test(links, a_path_stops_at_the_first_link)
{
    static const char *const cases[][2] = {
        { "a", A " " },
        { "/list//2/more/of/it", C " more/of/it" },
        { "", "inside" },
        { "list/", "inside" },
        { "list/0", "inside" },
        { "list/3", "3 no key or index \"3\"" },
        { "list/x", "3 no key or index \"x\"" },
        { "list/18446744073709551618", "3 no key or index \"18446744073709551618\"" },
        { "list/0/0", "3 no key or index \"0\"" },
        { "lis", "3 no key or index \"lis\"" },
    };
    for (size_t i = 0; i < COUNT_OF(codecs); i++)
        for (size_t j = 0; j < COUNT_OF(cases); j++)
            cr_assert_str_eq(follow_in(sample(codecs[i]), cases[j][0]), cases[j][1]);
    assert_contains(follow_in(sample(CODEC_RAW), "a"), "a path in the raw codec");
}

Test(links, malformed_blocks_are_refused_with_the_reason)
{
    static const char *const cbor[][2] = {
        { "", "cut short" },
        { "9bffffffffffffffff00", "cut short" },
        { "5bffffffffffffffff00", "cut short" },
        { "7bfffffffffffffff800", "cut short" },
        { "0000", "bytes follow" },
        { "9f00ff", "indefinite" },
        { "c100", "tag other than 42" },
        { "d82a40", "not a zero byte and a CID" },
        { "d82a420001", "malformed CID" },
        { "a10000", "not a string" },
        { "a3616100616200616100", "duplicate map key \"a\"" },
        { "fc", "unknown type" },
    };
    for (size_t i = 0; i < COUNT_OF(cbor); i++)
        assert_contains(links_of(block_of_hex(CODEC_DAG_CBOR, cbor[i][0])), cbor[i][1]);
    const char *json[] = { "", "[1] 2", "{\"/\":\"no CID\"}", "{\"a\":1,\"a\":2}" };
    for (size_t i = 0; i < COUNT_OF(json); i++)
        assert_contains(links_of(block_of(CODEC_DAG_JSON, view_of_string(json[i]))), "malformed");
}

Test(links, lists_nest_2048_deep)
{
    enum { DEEPEST = 2048 };
    static uint8_t json[2 * (DEEPEST + 1)], cbor[DEEPEST + 1];
    memset(json, '[', sizeof json / 2);
    memset(json + sizeof json / 2, ']', sizeof json / 2);
    assert_contains(links_of(block_of(CODEC_DAG_JSON, view_of(json, sizeof json))), "depth");
    cr_assert_str_empty(links_of(block_of(CODEC_DAG_JSON, view_of(json + 1, sizeof json - 2))));
    memset(cbor, 0x81, DEEPEST);
    cbor[DEEPEST] = 0x80;
    assert_contains(links_of(block_of(CODEC_DAG_CBOR, view_of(cbor, sizeof cbor))), "deep");
    cr_assert_str_empty(links_of(block_of(CODEC_DAG_CBOR, view_of(cbor + 1, DEEPEST))));
}

Test(links, a_path_in_a_damaged_block_leads_only_to_its_links)
{
    struct random random = { 1 };
    for (int round = 0; round < 4000; round++) {
        struct block *whole = sample(codecs[round % 2]);
        struct blob *bytes = blob_copy(whole->data);
        bytes->data[random_below(&random, bytes->length)] = (uint8_t)random_next(&random);
        struct block *damaged = block_of(whole->cid.codec, blob_view(bytes));
        struct path_step step;
        struct error error;
        const bool reached = links_follow_path(damaged, view_of_string("list/2"), &step, &error) &&
                             step.reached_link;
        const char *links = links_of(damaged);
        if (reached && strncmp(links, "error", 5) != 0)
            assert_contains(links, sandbox_printf("%s", cid_format(&step.link).text));
        blob_release(bytes);
        block_release(whole);
    }
}

static void enter_codec_fixtures(void)
{
    run_ok("ln -s '%s'/* .", fixture_path("codec-fixtures"));
}

// The fixtures hold each value in two or three codecs, which must agree with a plain text search.
Test(links, agree_with_the_codec_fixtures)
{
    enter_codec_fixtures();
    glob_t files;
    cr_assert_eq(glob("fixtures/*/*.dag-*", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *path = files.gl_pathv[i];
        const char *name = strrchr(path, '/') + 1;
        struct cid cid;
        struct error error;
        struct buffer data = { 0 };
        cr_assert(cid_parse(view_of(name, strcspn(name, ".")), &cid, &error));
        cr_assert(file_load(path, 64 * KIB, &data));
        const char *links = links_of(block_of(cid.codec, buffer_view(&data)));
        const char *expected =
            run("grep -oP '\"/\":\"\\K\\w+' '%.*s'*.dag-json | sort", (int)(name - path), path).out;
        cr_assert_str_eq(run_ok("printf %%s '%s' | sort", links), expected, "%s: %s", path, links);
        buffer_fini(&data);
    }
    globfree(&files);
}

Test(links, refuse_the_negative_codec_fixtures)
{
    enter_codec_fixtures();
    static const struct {
        uint64_t codec;
        const char *path;
    } files[] = {
        { CODEC_DAG_CBOR, "negative-fixtures/dag-cbor/decode/duplicate-keys.json" },
        { CODEC_DAG_JSON, "negative-fixtures/dag-json/decode/duplicate-keys.json" },
        { CODEC_DAG_PB, "negative-fixtures/dag-pb/decode/edges.json" },
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        json_t *cases = json_load_file(files[i].path, 0, NULL);
        cr_assert_gt(json_array_size(cases), 0);
        for (size_t j = 0; j < json_array_size(cases); j++) {
            const char *hex = json_string_value(json_object_get(json_array_get(cases, j), "hex"));
            assert_contains(links_of(block_of_hex(files[i].codec, hex)), "error: ");
        }
        json_decref(cases);
    }
}
