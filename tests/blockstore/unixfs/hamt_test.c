#include "blockstore/unixfs/hamt.h"
#include "runtime/base/memory.h"
#include "tests/support/samples.h"

#include <criterion/criterion.h>

TestSuite(hamt, .timeout = 60);

Test(hamt, slots_take_the_hash_from_its_high_bits)
{
    const uint64_t hash = hamt_hash(LITERAL("470.txt"));
    const struct hamt_shape usual = hamt_shape_of(256);
    cr_assert_eq(hamt_slot(&usual, hash, 0), 0x00);
    cr_assert_eq(hamt_slot(&usual, hash, 1), 0x6e);
    const struct hamt_shape wide = hamt_shape_of(1024);
    cr_assert_eq(hamt_slot(&wide, hash, 0), 0x001);
    cr_assert_eq(wide.level_count, 6);
    cr_assert_eq(hamt_slot(&wide, 0x3ff0, 5), 0x3ff);
}

Test(hamt, every_label_of_every_fanout_reads_back)
{
    for (uint32_t fanout = 2; fanout <= HAMT_MAX_FANOUT; fanout *= 2) {
        const struct hamt_shape shape = hamt_shape_of(fanout);
        for (uint32_t slot = 0; slot < fanout; slot++) {
            struct buffer link = { 0 };
            const int width = fanout <= 16 ? 1 : fanout <= 256 ? 2 : 3;
            buffer_printf(&link, "%0*XAname", width, slot);
            struct view name = buffer_view(&link);
            uint32_t read = 0;
            cr_assert(view_starts_with(name, view_of_string(hamt_label(&shape, slot).text)) &&
                      hamt_take_label(&shape, &name, &read) && read == slot &&
                      view_equal(name, LITERAL("Aname")));
            buffer_fini(&link);
        }
    }
}

Test(hamt, bad_labels_and_shapes_are_refused)
{
    struct hamt_shape shape = hamt_shape_of(32);
    struct view names[] = { LITERAL("1"), LITERAL("1f"), LITERAL("20"), LITERAL("0\0") };
    uint32_t slot = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        cr_assert_not(hamt_take_label(&shape, &names[i], &slot), "name %zu", i);

    struct error error;
    static const uint64_t fanouts[] = { 0, 1, 24, 2048, (1ULL << 32) + 256 };
    struct unixfs_node shard = { .hash_type = HAMT_HASH_MURMUR3 };
    for (size_t i = 0; i < COUNT_OF(fanouts); i++) {
        shard.fanout = fanouts[i];
        cr_assert_not(hamt_shape_of_shard(&shard, &shape, &error));
    }
    shard.fanout = 8;
    cr_assert(hamt_shape_of_shard(&shard, &shape, &error));
    shard.hash_type = HASH_SHA2_256;
    cr_assert_not(hamt_shape_of_shard(&shard, &shape, &error));
}
