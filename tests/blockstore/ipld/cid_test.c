#include "blockstore/ipld/block.h"
#include "runtime/base/memory.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

TestSuite(cid, .timeout = 60);

#define HELLO "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e"
#define EMPTY_DIRECTORY "QmUNLLsPACCz1vLxQVkXqqLX5R1X345qqfHbsf67hvA3Nn"

static struct error error;

static struct cid parsed(const char *text)
{
    struct cid cid;
    cr_assert(cid_parse(view_of_string(text), &cid, &error), "%s", error.message);
    return cid;
}

static void assert_formats_as(struct cid cid, const char *expected)
{
    const struct cid_text text = cid_format(&cid);
    cr_assert_str_eq(text.text, expected);
}

Test(cid, known_data_has_its_known_name)
{
    assert_formats_as(cid_of_sha2_256(1, CODEC_RAW, LITERAL("hello world")), HELLO);
    const struct cid v0 = cid_of_sha2_256(0, CODEC_DAG_PB, LITERAL("\x0a\x02\x08\x01"));
    assert_formats_as(v0, EMPTY_DIRECTORY);
    const struct cid v1 = cid_with_codec(&v0, CODEC_DAG_PB);
    assert_formats_as(v1, "bafybeiczsscdsbs7ffqz55asqdf3smv6klcw3gofszvwlyarci47bgf354");
    cr_assert(!cid_equal(&v0, &v1) && view_equal(cid_multihash(&v0), cid_multihash(&v1)));
}

Test(cid, every_usual_base_parses)
{
    static const char *const spellings[] = {
        "BAFKREIFZJUT3TE2NHYEKKLSS27NH3K72YSCO7Y32KOAO5EEI66WOF36N5E",
        "k2cwued9o1pvrt3q271rrqbo49x30tbxwpoeaq75z14e5ui2rzygpbe1",
        "zb2rhj7crUKTQYRGCRATFaQ6YFLTde2YzdqbbhAASkL9uRDXn",
        "f01551220b94d27b9934d3e08a52e52d7da7dabfac484efe37a5380ee9088f7ace2efcde9",
        "uAVUSILlNJ7mTTT4IpS5S19p9q_rEhO_jelOA7pCI96zi783p",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_formats_as(parsed(spellings[i]), HELLO);
    assert_formats_as(parsed(EMPTY_DIRECTORY), EMPTY_DIRECTORY);
}

Test(cid, mistyped_text_is_a_usage_error_that_says_what_is_wrong)
{
    static const char *const cases[][2] = {
        { "", "not valid text" },
        { "readme.txt", "not valid text" },
        { "qmunllspaccz1vlxqvkxqqlx5r1x345qqfhbsf67hva3nn", "case-sensitive" },
        { "QmUNLLsPACCz1vLxQVkXqqLX5R1X345qqfHbsf67hvA3N", "46 characters" },
        { "QmUNLLsPACCz1vLxQVkXqqLX5R1X345qqfHbsf67hvA3N0", "not valid text" },
        { "z" EMPTY_DIRECTORY, "mistyped" },
        { HELLO "aa", "too long" },
        { "f0155120a00", "cut short" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cid cid;
        cr_assert_not(cid_parse(view_of_string(cases[i][0]), &cid, &error), "%s", cases[i][0]);
        cr_assert_eq(error.status, STATUS_USAGE);
        assert_contains(error.message, cases[i][1]);
    }
}

Test(cid, malformed_bytes_are_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        { "", "version" },          { "02550000", "version" },        { "00550000", "version" },
        { "015500", "cut short" },  { "1201ff", "digest of 1 " },     { "01d5000000", "padded" },
        { "8100550000", "padded" }, { "0155000000", "bytes follow" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct blob *bytes = blob_of_hex(cases[i][0]);
        struct cid cid;
        cr_assert_not(cid_decode(blob_view(bytes), &cid, &error), "%s", cases[i][0]);
        cr_assert_eq(error.status, STATUS_INVALID);
        assert_contains(error.message, cases[i][1]);
        blob_release(bytes);
    }
}

Test(cid, whatever_decodes_has_one_binary_form_and_survives_text)
{
    static const uint64_t hashes[] = { HASH_IDENTITY, HASH_SHA2_256, HASH_BLAKE2B_256 };
    for (uint64_t seed = 0; seed < 3000; seed++) {
        struct random random = { seed };
        uint8_t bytes[CID_MAX_DIGEST_BYTES];
        random_fill(&random, bytes, sizeof bytes);
        const struct view data = view_of(bytes, random_below(&random, sizeof bytes + 1));
        const uint64_t codec = random_next(&random) >> seed % 64;
        struct cid cid;
        cr_assert(cid_compute((struct cid_prefix){ 1, codec, hashes[seed % 3], 20 + seed % 13 },
                              data, &cid, &error) &&
                  cid_matches(&cid, data));
        struct blob *damaged = blob_mutated(cid_bytes(&cid), &random);
        if (cid_decode(blob_view(damaged), &cid, &error)) {
            const struct cid again = parsed(cid_format(&cid).text);
            cr_assert(view_equal(cid_bytes(&again), blob_view(damaged)), "seed %lu", seed);
        }
        blob_release(damaged);
    }
}

Test(cid, only_identity_and_empty_blocks_are_known_from_their_name)
{
    const struct cid identity = parsed("f015500026869");
    const struct cid empty = cid_of_sha2_256(1, CODEC_RAW, LITERAL(""));
    const struct cid other = parsed(HELLO);
    struct view data;
    cr_assert(cid_known_data(&identity, &data) && view_equal(data, LITERAL("hi")));
    cr_assert(cid_known_data(&empty, &data) && data.length == 0);
    cr_assert_not(cid_known_data(&other, &data));
    cr_assert_not(cid_matches(&identity, LITERAL("hi!")));
}

Test(cid, a_block_needs_a_trusted_hash_that_matches_and_a_bounded_size)
{
    struct cid cid = parsed(HELLO);
    cr_assert(block_verify(&cid, LITERAL("hello world"), &error));
    cr_assert_not(block_verify(&cid, LITERAL("hello worle"), &error));
    assert_contains(error.message, HELLO " does not match");

    cid = parsed("f01551114a9993e364706816aba3e25717850c26c9cd0d89d"); // the true SHA-1 of "abc"
    cr_assert_not(cid_matches(&cid, LITERAL("abc")));
    cr_assert_not(block_verify(&cid, LITERAL("abc"), &error));
    assert_contains(error.message, "sha1 is refused");

    static uint8_t zeroes[BLOCK_MAX_BYTES + 1];
    for (size_t length = BLOCK_MAX_BYTES; length <= sizeof zeroes; length++) {
        cid = cid_of_sha2_256(1, CODEC_RAW, view_of(zeroes, length));
        cr_assert_eq(block_verify(&cid, view_of(zeroes, length), &error), length < sizeof zeroes);
    }
}
