#include "blockstore/unixfs/node.h"
#include "runtime/base/memory.h"
#include "tests/support/codecs.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

TestSuite(unixfs_node, .timeout = 60);

static struct error error;

static size_t read_block_sizes(const struct unixfs_node *node, uint64_t *sizes, size_t capacity)
{
    struct block_size_cursor cursor = { 0 };
    size_t count = 0;
    while (count < capacity && unixfs_next_block_size(node, &cursor, &sizes[count]))
        count++;
    return count;
}

Test(unixfs_node, block_sizes_may_be_packed_or_not_or_both)
{
    static const char *const spellings[] = {
        "0802200120ac022003",
        "0802220401ac0203",
        "080222002201011807220320ac02", // a packed run may hold what looks like a key
        "2001080222002202ac021201782003",
    };
    static const uint64_t expected[][3] = {
        { 1, 300, 3 }, { 1, 300, 3 }, { 1, 32, 300 }, { 1, 300, 3 }
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct blob *message = blob_of_hex(spellings[i]);
        struct unixfs_node node;
        uint64_t sizes[4];
        cr_assert(unixfs_decode(blob_view(message), &node, &error), "%s", error.message);
        cr_assert_eq(node.block_size_count, 3, "%s", spellings[i]);
        cr_assert_eq(read_block_sizes(&node, sizes, COUNT_OF(sizes)), 3, "%s", spellings[i]);
        cr_assert_arr_eq(sizes, expected[i], sizeof expected[i]);
        blob_release(message);
    }
}

Test(unixfs_node, malformed_messages_are_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        { "1800", "missing required field" },
        { "0806", "unknown UnixFS type 6" },
        { "08021005", "mistyped" },
        { "08022501020304", "mistyped" },
        { "0802120578", "cut short" },
        { "08022201ff", "malformed UnixFS" },
        { "0802420708011500ca9a3b", "1000000000 nanoseconds" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct blob *message = blob_of_hex(cases[i][0]);
        struct unixfs_node node;
        cr_assert_not(unixfs_decode(blob_view(message), &node, &error), "%s", cases[i][0]);
        cr_assert_eq(error.status, STATUS_INVALID);
        assert_contains(error.message, cases[i][1]);
        blob_release(message);
    }
}

enum { MAX_DATA_BYTES = 20000, MAX_SIZES = 8 };

static uint8_t room[UNIXFS_ENVELOPE_BYTES + MAX_DATA_BYTES + UNIXFS_ENVELOPE_BYTES];
static uint64_t block_sizes[MAX_SIZES];

static uint64_t any_width(struct random *random)
{
    return random_next(random) >> random_below(random, 64);
}

static struct unixfs_node random_node(struct random *random, size_t max_data_bytes)
{
    struct unixfs_node node = { .block_sizes = block_sizes };
    node.type = (enum unixfs_type)random_below(random, UNIXFS_SHARD + 1);
    node.data = view_of(room + UNIXFS_ENVELOPE_BYTES, any_width(random) % max_data_bytes);
    random_fill(random, room + UNIXFS_ENVELOPE_BYTES, node.data.length);
    node.has_file_size = random_chance(random, 50);
    node.file_size = node.has_file_size ? any_width(random) : 0;
    node.block_size_count = random_below(random, MAX_SIZES);
    for (size_t i = 0; i < node.block_size_count; i++)
        block_sizes[i] = any_width(random);
    node.fanout = random_below(random, 3) * 256;
    if (random_chance(random, 50)) {
        node.metadata.has_mode = node.metadata.has_mtime = true;
        node.metadata.mode = (uint32_t)any_width(random);
        node.metadata.mtime_seconds = (int64_t)any_width(random);
        node.metadata.mtime_nanoseconds = (uint32_t)random_below(random, 2) * 999999999;
    }
    return node;
}

Test(unixfs_node, a_decoded_node_encodes_to_the_same_block_also_in_place)
{
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct unixfs_node node = random_node(&(struct random){ seed }, MAX_DATA_BYTES);
        struct buffer block = { 0 };
        struct buffer again = { 0 };
        unixfs_append(&block, &node);
        struct dag_pb_node outer;
        struct unixfs_node decoded;
        uint64_t sizes[MAX_SIZES];
        cr_assert(unixfs_decode_block(buffer_view(&block), &outer, &decoded, &error));
        cr_assert_eq(read_block_sizes(&decoded, sizes, MAX_SIZES), node.block_size_count);
        decoded.block_sizes = sizes;
        unixfs_append(&again, &decoded);
        cr_assert(view_equal(buffer_view(&again), buffer_view(&block)), "seed %lu", seed);

        node.block_size_count = block.length = 0;
        unixfs_append(&block, &node);
        const struct view wrapped = unixfs_wrap_in_place(&node, room + UNIXFS_ENVELOPE_BYTES);
        cr_assert(view_equal(wrapped, buffer_view(&block)), "seed %lu", seed);
        buffer_fini(&block);
        buffer_fini(&again);
    }
}

Test(unixfs_node, a_damaged_node_is_refused_or_yields_every_size_it_counted)
{
    for (uint64_t seed = 0; seed < 20000; seed++) {
        struct random random = { seed };
        const struct unixfs_node original = random_node(&random, 8);
        struct buffer block = { 0 };
        unixfs_append(&block, &original);
        struct blob *damaged = blob_mutated(buffer_view(&block), &random);
        struct dag_pb_node outer;
        struct unixfs_node node;
        uint64_t sizes[256];
        if (unixfs_decode_block(blob_view(damaged), &outer, &node, &error) &&
            read_block_sizes(&node, sizes, COUNT_OF(sizes)) != node.block_size_count)
            cr_assert_fail("seed %lu", seed);
        blob_release(damaged);
        buffer_fini(&block);
    }
}
