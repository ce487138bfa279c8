#include "blockstore/ipld/car.h"
#include "runtime/base/file.h"
#include "runtime/base/memory.h"
#include "tests/support/codecs.h"
#include "tests/support/fixtures.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

#include <endian.h>
#include <jansson.h>
#include <sys/param.h>

TestSuite(car, .timeout = 60);
TestSuite(car_fixtures, .init = sandbox_enter, .fini = sandbox_leave, .timeout = 60);

#define ROOTS "65726f6f7473"
#define VERSION "6776657273696f6e"
#define NO_ROOTS "11a2" ROOTS "80" VERSION "01"
#define PRAGMA "0aa1" VERSION "02"
#define CHARACTERISTICS "00000000000000000000000000000000"
#define U64(low_byte) low_byte "00000000000000"

static struct error error;

// Reads the CAR in pieces, and writes what it found to `copy` as a version 1 CAR.
static bool transcribe(struct view car, size_t piece_bytes, struct buffer *copy)
{
    struct car_reader reader = { 0 };
    struct buffer sections = { 0 };
    enum parse result = PARSE_NEEDS_MORE;
    struct view piece;
    while (result == PARSE_NEEDS_MORE && car.length > 0 &&
           view_take(&car, MIN(piece_bytes, car.length), &piece)) {
        car_reader_feed(&reader, piece);
        struct car_section section;
        while ((result = car_reader_next(&reader, &section, &error)) == PARSE_OK) {
            car_append_section_start(&sections, &section.cid, section.data.length);
            buffer_append(&sections, section.data);
        }
    }
    const bool read = result == PARSE_NEEDS_MORE && car_reader_finish(&reader, &error);
    copy->length = 0;
    car_append_header(copy, reader.roots, reader.root_count);
    buffer_append(copy, buffer_view(&sections));
    buffer_fini(&sections);
    car_reader_fini(&reader);
    return read;
}

static struct buffer random_v1(struct random *random)
{
    uint8_t bytes[200];
    random_fill(random, bytes, sizeof bytes);
    struct cid roots[3];
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        roots[i] = cid_of_sha2_256(i % 2, CODEC_DAG_PB, view_of(bytes, i));
    struct buffer car = { 0 };
    car_append_header(&car, roots, random_below(random, COUNT_OF(roots) + 1));
    for (uint64_t left = random_below(random, 5); left > 0; left--) {
        const struct view data = view_of(bytes, random_below(random, sizeof bytes));
        const struct cid cid = cid_of_sha2_256(left % 2, CODEC_DAG_PB, data);
        car_append_section_start(&car, &cid, data.length);
        buffer_append(&car, data);
    }
    return car;
}

static struct buffer as_v2(struct view v1, size_t padding, struct view index)
{
    struct blob *start = blob_of_hex(PRAGMA CHARACTERISTICS);
    const uint64_t places[3] = { htole64(start->length + sizeof places + padding),
                                 htole64(v1.length) };
    struct buffer car = { 0 };
    buffer_append(&car, blob_view(start));
    buffer_append(&car, view_of(places, sizeof places));
    while (padding-- > 0)
        buffer_append_byte(&car, 0);
    buffer_append(&car, v1);
    buffer_append(&car, index);
    blob_release(start);
    return car;
}

Test(car, both_versions_read_the_same_in_pieces_of_any_size)
{
    struct buffer copy = { 0 };
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct buffer v1 = random_v1(&(struct random){ seed });
        struct buffer v2 = as_v2(buffer_view(&v1), seed % 3 * 50, view_of("an index", seed % 9));
        for (size_t piece = 1; piece < 2000; piece += 1 + piece / 2) {
            cr_assert(transcribe(buffer_view(&v1), piece, &copy), "%s", error.message);
            cr_assert(view_equal(buffer_view(&copy), buffer_view(&v1)), "seed %lu", seed);
            cr_assert(transcribe(buffer_view(&v2), piece, &copy), "%s", error.message);
            cr_assert(view_equal(buffer_view(&copy), buffer_view(&v1)), "seed %lu", seed);
        }
        buffer_fini(&v1);
        buffer_fini(&v2);
    }
    buffer_fini(&copy);
}

Test(car, a_cut_is_noticed_unless_it_leaves_a_whole_version_1_car)
{
    struct buffer copy = { 0 };
    for (uint64_t seed = 0; seed < 5; seed++) {
        struct buffer v1 = random_v1(&(struct random){ seed });
        struct buffer v2 = as_v2(buffer_view(&v1), 3, LITERAL(""));
        for (size_t length = 0; length < v2.length; length++) {
            cr_assert_not(transcribe(view_of(v2.data, length), MIB, &copy));
            const struct view cut = view_of(v1.data, MIN(length, v1.length));
            const bool read = transcribe(cut, MIB, &copy);
            cr_assert_eq(read, view_equal(buffer_view(&copy), cut));
        }
        buffer_fini(&v1);
        buffer_fini(&v2);
    }
    buffer_fini(&copy);
}

Test(car, malformed_input_is_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        { "", "not a CAR file" },
        { "00", "not a CAR file: the header is not" },
        { "808040", "ends before its header does" },
        { "818040", "header is over 1 MiB" },
        { "11a2" ROOTS "80" VERSION "03", "not that of version 1 or 2" },
        { "19a2" ROOTS "9bffffffffffffffff" VERSION "01", "cut short" },
        { "1ca2" ROOTS "81d82a5bffffffffffffffff" VERSION "01", "cut short" },
        { "15a2" ROOTS "81d82a4100" VERSION "01", "malformed CID" },
        { "12a2" VERSION "01" ROOTS "8000", "bytes follow" },
        { NO_ROOTS "00000401550000", "at byte 18: data follows an empty section" },
        { NO_ROOTS "ffffff01", "over the limit of 2 MiB" },
        { NO_ROOTS "ffffffffffffffffffff", "over the limit of 2 MiB" },
        { NO_ROOTS "020255", "malformed CID" },
        { NO_ROOTS "0501", "cut short after 20 bytes" },
        { PRAGMA CHARACTERISTICS U64("10") U64("12") U64("00"), "impossible" },
        { PRAGMA CHARACTERISTICS U64("33") U64("00") U64("00"), "impossible" },
        { PRAGMA CHARACTERISTICS U64("33") "ffffffffffffffff" U64("00"), "impossible" },
        { PRAGMA CHARACTERISTICS U64("33") U64("0b") U64("00") PRAGMA, "must be of version 1" },
        { PRAGMA CHARACTERISTICS U64("33") U64("14") U64("00") NO_ROOTS "0401550000",
          "past the end" },
    };
    struct buffer copy = { 0 };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct blob *car = blob_of_hex(cases[i][0]);
        cr_assert_not(transcribe(blob_view(car), MIB, &copy), "%s", cases[i][0]);
        cr_assert_eq(error.status, STATUS_INVALID);
        assert_contains(error.message, cases[i][1]);
        blob_release(car);
    }
    buffer_fini(&copy);
}

Test(car, zeroes_after_the_last_section_are_padding)
{
    struct buffer copy = { 0 };
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct buffer v1 = random_v1(&(struct random){ seed });
        const size_t length = v1.length;
        for (size_t i = 0; i <= seed * seed; i++)
            buffer_append_byte(&v1, 0);
        struct buffer v2 = as_v2(buffer_view(&v1), 0, LITERAL("index"));
        for (size_t piece = 1; piece <= MIB; piece *= 32) {
            cr_assert(transcribe(buffer_view(seed % 2 ? &v1 : &v2), piece, &copy));
            cr_assert(view_equal(buffer_view(&copy), view_of(v1.data, length)));
        }
        buffer_append_byte(&v1, 1);
        cr_assert_not(transcribe(buffer_view(&v1), seed % 2 ? 1 : MIB, &copy));
        buffer_fini(&v1);
        buffer_fini(&v2);
    }
    buffer_fini(&copy);
}

Test(car, damage_gives_the_same_verdict_whole_or_byte_by_byte)
{
    struct buffer copy = { 0 };
    for (uint64_t seed = 0; seed < 1500; seed++) {
        struct random random = { seed };
        struct buffer v1 = random_v1(&random);
        struct buffer v2 = as_v2(buffer_view(&v1), 0, LITERAL("index"));
        struct blob *damaged = blob_mutated(buffer_view(seed % 2 ? &v1 : &v2), &random);
        cr_assert_eq(transcribe(blob_view(damaged), MIB, &copy),
                     transcribe(blob_view(damaged), 1, &copy), "seed %lu", seed);
        blob_release(damaged);
        buffer_fini(&v1);
        buffer_fini(&v2);
    }
    buffer_fini(&copy);
}

static void assert_names(json_t *link, const struct cid *cid)
{
    const struct cid_text text = cid_format(cid);
    cr_assert_str_eq(text.text, json_string_value(json_object_get(link, "/")));
}

static void assert_as_described(const char *name)
{
    const char *car_path = fixture_path(sandbox_printf("ipld-specs/%s.car", name));
    json_t *described =
        json_load_file(fixture_path(sandbox_printf("ipld-specs/%s.json", name)), 0, NULL);
    struct car_reader reader = { 0 };
    cr_assert(file_load(car_path, MIB, &reader.input));
    json_t *blocks = json_object_get(described, "blocks");
    struct car_section section;
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        json_t *block = json_array_get(blocks, i);
        cr_assert_eq(car_reader_next(&reader, &section, &error), PARSE_OK);
        assert_names(json_object_get(block, "cid"), &section.cid);
        cr_assert(cid_matches(&section.cid, section.data));
    }
    cr_assert_eq(car_reader_next(&reader, &section, &error), PARSE_NEEDS_MORE);
    cr_assert(car_reader_finish(&reader, &error));
    json_t *roots = json_object_get(json_object_get(described, "header"), "roots");
    cr_assert_eq(reader.root_count, json_array_size(roots));
    for (size_t i = 0; i < reader.root_count; i++)
        assert_names(json_array_get(roots, i), &reader.roots[i]);
    car_reader_fini(&reader);
    json_decref(described);
}

Test(car_fixtures, the_specifications_examples_read_as_described)
{
    assert_as_described("carv1-basic");
    assert_as_described("carv2-basic");
}
