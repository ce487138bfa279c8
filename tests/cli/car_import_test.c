#include "blockstore/ipld/car.h"
#include "blockstore/ipld/dag_pb.h"
#include "runtime/base/file.h"
#include "runtime/base/memory.h"
#include "tests/support/shell.h"

// Two DAGs, each a parent with one leaf.
enum { PARENT_A, LEAF_A, PARENT_B, LEAF_B, BLOCK_COUNT };

static struct cid cids[BLOCK_COUNT];
static struct buffer blocks[BLOCK_COUNT];
static const char *names[BLOCK_COUNT];

static void set_up(void)
{
    sandbox_enter();
    for (int i = BLOCK_COUNT - 1; i >= 0; i--) {
        const bool is_leaf = i == LEAF_A || i == LEAF_B;
        if (is_leaf)
            buffer_printf(&blocks[i], "leaf %d", i);
        else
            dag_pb_append_link(&blocks[i], cid_bytes(&cids[i + 1]), view_of_string("leaf"), 6);
        cids[i] = cid_of_sha2_256(1, is_leaf ? CODEC_RAW : CODEC_DAG_PB, buffer_view(&blocks[i]));
        names[i] = sandbox_printf("%s", cid_format(&cids[i]).text);
    }
}

static void tear_down(void)
{
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        buffer_fini(&blocks[i]);
    sandbox_leave();
}

TestSuite(car_import, .init = set_up, .fini = tear_down, .timeout = 120);

// Each letter is a block: A and B are the parents, a and b their leaves.
static size_t block_of(char letter)
{
    static const char letters[] = "AaBb";
    return (size_t)(strchr(letters, letter) - letters);
}

static void write_car(const char *roots, const char *sections)
{
    struct cid root_cids[BLOCK_COUNT];
    for (size_t i = 0; roots[i] != '\0'; i++)
        root_cids[i] = cids[block_of(roots[i])];
    struct buffer car = { 0 };
    car_append_header(&car, root_cids, strlen(roots));
    for (; *sections != '\0'; sections++) {
        const size_t i = block_of(*sections);
        car_append_section_start(&car, &cids[i], blocks[i].length);
        buffer_append(&car, buffer_view(&blocks[i]));
    }
    cr_assert(file_replace("x.car", buffer_view(&car)));
    buffer_fini(&car);
}

static bool is_stored(size_t block)
{
    return run("blockfetch --offline block stat %s", names[block]).status == 0;
}

Test(car_import, several_roots_and_repeated_blocks_in_any_order_from_a_pipe)
{
    write_car("AB", "baBAa");
    const char *printed = run_ok("cat x.car | blockfetch car import -");
    cr_assert_str_eq(printed, sandbox_printf("%s\n%s", names[PARENT_A], names[PARENT_B]));
    run_ok("blockfetch gc");
    cr_assert(is_stored(LEAF_A) && is_stored(LEAF_B));
    run_failing(2, "one root", "blockfetch car import --name both x.car");
}

Test(car_import, an_incomplete_root_is_named_and_the_others_are_pinned)
{
    write_car("AB", "ABb");
    const struct outcome outcome = run_failing(3, names[LEAF_A], "blockfetch car import x.car");
    assert_contains(outcome.err, names[PARENT_A]);
    cr_assert_str_eq(outcome.out, names[PARENT_B]);
    cr_assert_null(strstr(run_ok("blockfetch pin ls"), names[PARENT_A]));

    write_car("A", "a");
    assert_contains(run_ok("blockfetch --json car import --name later x.car"), "\"pinned\":true");
}

Test(car_import, blocks_under_no_pin_go_to_the_cache)
{
    write_car("A", "Aab");
    run_ok("blockfetch car import x.car");
    write_car("", "B");
    cr_assert_str_empty(run_failing(0, "no root", "blockfetch car import x.car").out);
    write_car("B", "");
    run_ok("blockfetch car import --no-pin x.car");
    cr_assert(is_stored(PARENT_B) && is_stored(LEAF_B));
    run_ok("blockfetch gc");
    cr_assert(is_stored(LEAF_A) && !is_stored(PARENT_B) && !is_stored(LEAF_B));
}

Test(car_import, a_damaged_car_pins_nothing_and_its_bad_block_is_not_stored)
{
    write_car("A", "Aab");
    run_failing(4, "cut short", "head -c -1 x.car | blockfetch car import -");
    run_failing(4, sandbox_printf("%s does not match", names[LEAF_B]),
                "{ head -c -1 x.car; printf X; } | blockfetch car import -");
    run_failing(4, "standard input: not a CAR file", "seq 100 | blockfetch car import -");
    run_failing(1, "absent.car", "blockfetch car import absent.car");
    cr_assert_not(is_stored(LEAF_B));
    cr_assert_str_empty(run_ok("blockfetch pin ls"));
}

// The root needs none of the large blocks, so a lost error would let it be pinned.
Test(car_import, a_wrong_block_in_any_of_many_batches_fails_it_and_pins_nothing)
{
    enum { FULL_BATCHES = 4 };
    static uint8_t filler[BLOCK_MAX_BYTES]; // each ends a batch
    const struct cid cid = cid_of_sha2_256(1, CODEC_RAW, view_of(filler, sizeof filler));
    static const size_t wrong_batches[] = { 0, 1, FULL_BATCHES - 1 };
    for (size_t i = 0; i < COUNT_OF(wrong_batches); i++) {
        struct buffer car = { 0 };
        car_append_header(&car, &cids[LEAF_A], 1);
        car_append_section_start(&car, &cids[LEAF_A], blocks[LEAF_A].length);
        buffer_append(&car, buffer_view(&blocks[LEAF_A]));
        for (size_t batch = 0; batch < FULL_BATCHES; batch++) {
            filler[0] = batch == wrong_batches[i];
            car_append_section_start(&car, &cid, sizeof filler);
            buffer_append(&car, view_of(filler, sizeof filler));
        }
        cr_assert(file_replace("x.car", buffer_view(&car)));
        buffer_fini(&car);
        run_failing(4, sandbox_printf("%s does not match", cid_format(&cid).text),
                    "blockfetch car import x.car");
        cr_assert_str_empty(run_ok("blockfetch pin ls"));
    }
}

Test(car_import, a_compressed_file_is_told_how_to_come_in)
{
    static const char *const starts[][2] = { { "gzip", "\\x1f\\x8b\\x08\\x00" },
                                             { "zstd", "\\x28\\xb5\\x2f\\xfd\\x04" },
                                             { "xz", "\\xfd7zXZ\\x00" },
                                             { "bzip2", "BZh91AY&SY" } };
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        run_failing(4, sandbox_printf("`%s -dc FILE | blockfetch car import -`", starts[i][0]),
                    "printf '%s' | blockfetch car import -", starts[i][1]);
    write_car("A", "Aa");
    run_failing(4, "x.car.gz: not a CAR file: it looks compressed",
                "gzip x.car && blockfetch car import x.car.gz");
    run_ok("gzip -dc x.car.gz | blockfetch car import -");
}

Test(car_import, twenty_missing_blocks_are_named_and_all_are_counted)
{
    for (size_t i = 0; i < 24; i++) {
        const struct cid absent = cid_of_sha2_256(1, CODEC_RAW, view_of(&i, sizeof i));
        dag_pb_append_link(&blocks[PARENT_A], cid_bytes(&absent), view_of_string("more"), 8);
    }
    cids[PARENT_A] = cid_of_sha2_256(1, CODEC_DAG_PB, buffer_view(&blocks[PARENT_A]));
    write_car("A", "A");
    run_failing(3, "25 blocks are missing", "blockfetch car import x.car 2>&1 | tee log >&2");
    cr_assert_str_eq(run_ok("grep -c 'missing: baf' log"), "20");
}
