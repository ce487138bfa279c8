#include "blockstore/ipld/dag_walk.h"

#include "blockstore/ipld/fingerprint_set.h"
#include "blockstore/ipld/links.h"
#include "tests/support/dag_builder.h"
#include "tests/support/shell.h"

#include <stdlib.h>

static struct dag_builder builder;

static void set_up(void)
{
    builder = dag_builder_of(1);
}

static void tear_down(void)
{
    dag_builder_fini(&builder);
}

TestSuite(dag_walk, .init = set_up, .fini = tear_down, .timeout = 120);

struct walked {
    enum walk_step end;
    size_t count, missing;
    struct error error;
};

// Appends each CID to `order`, unless that is NULL.
static struct walked walk_all(struct block_source *source, const struct cid *root,
                              struct dag_walk_options options, struct buffer *order)
{
    struct dag_walk *walk = dag_walk_new(source, root, options);
    struct walked walked = { .end = WALK_BUSY };
    while (walked.end != WALK_DONE && walked.end != WALK_FAILED) {
        struct dag_item item;
        walked.end = dag_walk_next(walk, &item, &walked.error);
        if (walked.end == WALK_WAITING && !source->wait(source, &walked.error))
            cr_assert_fail();
        if (walked.end != WALK_ITEM)
            continue;
        walked.count++;
        walked.missing += item.missing != NULL;
        if (order != NULL)
            buffer_append(order, cid_bytes(item.cid));
    }
    dag_walk_free(walk);
    return walked;
}

static struct built numbered_leaf(uint64_t number)
{
    return build_block(&builder, CODEC_RAW, view_of(&number, sizeof number));
}

// Nodes link to any earlier ones, with hints that are anything but true.
static struct built random_dag(struct random *random)
{
    struct built nodes[200];
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        struct built links[8];
        const size_t count = i == 0 ? 0 : 1 + random_below(random, COUNT_OF(links));
        for (size_t k = 0; k < count; k++) {
            links[k] = random_chance(random, 50) ? nodes[random_below(random, i)]
                                                 : numbered_leaf(random_below(random, 300));
            links[k].dag_size = random_next(random) >> (30 + random_below(random, 34));
        }
        nodes[i] = build_directory(&builder, links, count);
    }
    return build_directory(&builder, nodes + 190, 10);
}

struct reference {
    struct fingerprint_set seen;
    struct buffer order;
};

static bool visit_recursively(void *context, const struct cid *cid, uint64_t hint,
                              struct error *error)
{
    (void)hint;
    struct reference *reference = context;
    if (!fingerprint_set_add(&reference->seen, cid_bytes(cid)))
        return true;
    buffer_append(&reference->order, cid_bytes(cid));
    return cid->codec == CODEC_RAW ||
           links_each(memory_blocks_find(builder.blocks, cid), visit_recursively, context, error);
}

Test(dag_walk, agrees_with_plain_recursion_whatever_the_order_of_arrival)
{
    builder.blocks->shuffle = true;
    builder.blocks->stall_percent = 20;
    for (uint64_t seed = 0; seed < 20; seed++) {
        const struct cid root = random_dag(&(struct random){ seed }).cid;
        struct reference expected = { 0 };
        struct error error;
        cr_assert(visit_recursively(&expected, &root, 0, &error));

        struct buffer order = { 0 };
        walk_all(&builder.blocks->source, &root, (struct dag_walk_options){ .ordered = true },
                 &order);
        cr_assert(view_equal(buffer_view(&order), buffer_view(&expected.order)), "seed %lu", seed);

        builder.blocks->want_count = 0;
        const struct walked unordered = walk_all(
            &builder.blocks->source, &root, (struct dag_walk_options){ .links_only = true }, NULL);
        cr_assert_eq(unordered.end, WALK_DONE);
        cr_assert_eq(unordered.count, expected.seen.count, "seed %lu", seed);
        cr_assert_eq(builder.blocks->want_count, expected.seen.count, "seed %lu", seed);
        buffer_fini(&order);
        buffer_fini(&expected.order);
        fingerprint_set_fini(&expected.seen);
    }
}

Test(dag_walk, visits_a_shared_subtree_once_unless_asked_for_duplicates)
{
    struct built node = numbered_leaf(0);
    for (size_t level = 1; level <= 40; level++) {
        node = build_repeats(&builder, node, 2);
        if (level == 10)
            cr_assert_eq(walk_all(&builder.blocks->source, &node.cid,
                                  (struct dag_walk_options){ .duplicates = true }, NULL)
                             .count,
                         2047);
    }
    for (int ordered = 0; ordered <= 1; ordered++)
        cr_assert_eq(walk_all(&builder.blocks->source, &node.cid,
                              (struct dag_walk_options){ .ordered = ordered }, NULL)
                         .count,
                     41);
}

Test(dag_walk, a_missing_block_is_named_with_its_path_after_all_that_precedes_it)
{
    const struct built lost = numbered_leaf(1);
    const struct built inner = build_directory(&builder, BUILT_LIST(named("lost", lost)));
    const struct built root =
        build_directory(&builder, BUILT_LIST(named("a", numbered_leaf(0)), named("b", inner),
                                             named("c", numbered_leaf(2))));
    memory_blocks_omit(builder.blocks, &lost.cid, true);
    struct walked walked = walk_all(&builder.blocks->source, &root.cid,
                                    (struct dag_walk_options){ .ordered = true }, NULL);
    cr_assert_eq(walked.count, 3);
    cr_assert_eq(walked.error.status, STATUS_NOT_FOUND);
    assert_contains(walked.error.message, "b/lost: block baf");

    walked = walk_all(&builder.blocks->source, &root.cid,
                      (struct dag_walk_options){ .keep_going = true }, NULL);
    cr_assert(walked.end == WALK_DONE && walked.count == 5 && walked.missing == 1);
}

Test(dag_walk, a_chain_is_walked_without_recursion_up_to_the_limit)
{
    struct built node = numbered_leaf(0);
    for (size_t depth = 0; depth <= DAG_MAX_DEPTH; depth++)
        node = build_directory(&builder, &node, 1);
    const struct walked walked =
        walk_all(&builder.blocks->source, &node.cid, (struct dag_walk_options){ 0 }, NULL);
    cr_assert_eq(walked.count, DAG_MAX_DEPTH + 1);
    cr_assert_eq(walked.error.status, STATUS_INVALID);
    assert_contains(walked.error.message, "limit of 65536");
}

Test(dag_walk, the_links_that_wait_on_the_way_down_take_40_mib_at_most)
{
    static const uint8_t long_name[MIB];
    struct built waiting = numbered_leaf(0), root = numbered_leaf(1);
    waiting.name = view_of(long_name, sizeof long_name);
    const struct dag_walk_options options = { .ordered = true };
    for (size_t level = 0; level < 39; level++)
        root = build_directory(&builder, BUILT_LIST(root, waiting));
    cr_assert_eq(walk_all(&builder.blocks->source, &root.cid, options, NULL).end, WALK_DONE);
    for (size_t level = 0; level < 2; level++)
        root = build_directory(&builder, BUILT_LIST(root, waiting));
    const struct walked walked = walk_all(&builder.blocks->source, &root.cid, options, NULL);
    cr_assert_eq(walked.error.status, STATUS_INVALID);
    assert_contains(walked.error.message, "limit of 40 MiB");
}

// A source that works in round trips, makes up its leaves, and counts the bytes that are held.
static struct {
    struct block_source source;
    struct want wants[SOURCE_MAX_WANTS], answering[SOURCE_MAX_WANTS];
    size_t count, answerable, answered;
    size_t leaf_bytes;
    bool newest_first;
    size_t round_trips, held_bytes, most_held_bytes;
} remote;

static void want_remote(struct block_source *source, const struct want *want)
{
    (void)source;
    if (remote.count + remote.answerable == SOURCE_MAX_WANTS)
        cr_assert_fail("too many wants");
    remote.wants[remote.count++] = *want;
}

static void forget_leaf(void *data)
{
    (void)data;
    remote.held_bytes -= remote.leaf_bytes;
}

static bool take_remote(struct block_source *source, struct delivery *delivery)
{
    (void)source;
    static uint8_t zeroes[BLOCK_MAX_BYTES];
    if (remote.answerable == 0)
        return false;
    remote.answerable--;
    const struct want want =
        remote.answering[remote.newest_first ? remote.answerable : remote.answered++];
    *delivery = (struct delivery){ .tag = want.tag };
    if (want.cid.codec == CODEC_RAW) {
        struct blob *blob = blob_adopt(zeroes, remote.leaf_bytes, forget_leaf);
        delivery->block = block_new(&want.cid, blob_view(blob), blob);
        blob_release(blob);
        remote.held_bytes += remote.leaf_bytes;
        if (remote.held_bytes > remote.most_held_bytes)
            remote.most_held_bytes = remote.held_bytes;
    } else {
        delivery->block =
            block_new(&want.cid, memory_blocks_find(builder.blocks, &want.cid)->data, NULL);
    }
    delivery->size = (uint32_t)delivery->block->data.length;
    return true;
}

static bool wait_remote(struct block_source *source, struct error *error)
{
    (void)source, (void)error;
    remote.round_trips++;
    memcpy(remote.answering, remote.wants, remote.count * sizeof *remote.wants);
    remote.answerable = remote.count;
    remote.count = remote.answered = 0;
    return remote.answerable > 0;
}

static struct walked walk_remote(const struct cid *root, bool ordered, size_t leaf_bytes)
{
    remote.source = (struct block_source){ want_remote, take_remote, NULL, wait_remote, 0 };
    remote.leaf_bytes = leaf_bytes;
    remote.round_trips = 0;
    return walk_all(&remote.source, root,
                    (struct dag_walk_options){ .ordered = ordered, .duplicates = true }, NULL);
}

static struct built repeated(struct built child, size_t count)
{
    struct built *links = memory_zeroed(count, sizeof *links);
    for (size_t i = 0; i < count; i++)
        links[i] = child;
    const struct built parent = build_directory(&builder, links, count);
    free(links);
    return parent;
}

Test(dag_walk, the_window_stays_full_across_parents)
{
    struct built leaf = numbered_leaf(0);
    leaf.dag_size = 256 * KIB;
    // Each is 1 GiB, which is 43 windows.
    const struct built shapes[] = { repeated(repeated(leaf, 128), 32),
                                    repeated(repeated(repeated(leaf, 4), 32), 32),
                                    repeated(repeated(leaf, 4), 1024) };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        cr_assert_eq(walk_remote(&shapes[i].cid, false, 256 * KIB).end, WALK_DONE);
        cr_assert_leq(remote.round_trips, 60, "shape %zu: %zu", i, remote.round_trips);
        cr_assert_eq(walk_remote(&shapes[i].cid, true, 256 * KIB).end, WALK_DONE);
        cr_assert_leq(remote.round_trips, 110, "shape %zu: %zu", i, remote.round_trips);
    }
}

static struct built before_a_window_of_leaves(struct built subtree)
{
    struct built links[200] = { subtree };
    for (size_t i = 1; i < COUNT_OF(links); i++) {
        links[i] = numbered_leaf(0);
        links[i].dag_size = 256 * KIB;
    }
    return build_directory(&builder, links, COUNT_OF(links));
}

Test(dag_walk, later_leaves_do_not_starve_an_earlier_subtree_at_any_depth)
{
    struct built leaf = numbered_leaf(0);
    leaf.dag_size = 256 * KIB;
    const struct built subtrees[] = { repeated(leaf, 480), repeated(repeated(leaf, 0), 2000) };
    for (size_t i = 0; i < COUNT_OF(subtrees); i++) {
        struct built root = before_a_window_of_leaves(subtrees[i]);
        for (size_t depth = 0; depth < 8; depth++, root = repeated(root, 1)) {
            cr_assert_eq(walk_remote(&root.cid, true, 256 * KIB).end, WALK_DONE);
            cr_assert_leq(remote.round_trips, 40, "subtree %zu at depth %zu: %zu", i, depth,
                          remote.round_trips);
        }
    }
}

Test(dag_walk, later_leaves_at_every_level_leave_room_for_the_deepest)
{
    struct built leaf = numbered_leaf(0);
    leaf.dag_size = 256 * KIB;
    struct built root = repeated(leaf, 2000);
    for (size_t depth = 0; depth < 10; depth++)
        root = before_a_window_of_leaves(root);
    cr_assert_eq(walk_remote(&root.cid, true, 256 * KIB).end, WALK_DONE);
    cr_assert_leq(remote.round_trips, 700, "%zu", remote.round_trips);
}

Test(dag_walk, later_links_do_not_starve_those_at_hand)
{
    struct built wide = repeated(numbered_leaf(0), 25000);
    wide.dag_size = 0;
    const struct built root = repeated(wide, 16);
    for (int ordered = 0; ordered <= 1; ordered++) {
        cr_assert_eq(walk_remote(&root.cid, ordered, 8).count, 1 + 16 * 25001);
        cr_assert_leq(remote.round_trips, 300, "%zu", remote.round_trips);
    }
}

Test(dag_walk, memory_is_bounded_when_hints_lie_and_the_first_block_comes_last)
{
    const struct built root = repeated(numbered_leaf(0), 3000);
    remote.newest_first = true;
    const struct walked walked = walk_remote(&root.cid, true, BLOCK_MAX_BYTES);
    cr_assert(walked.end == WALK_DONE && walked.count == 3001);
    cr_assert_leq(remote.most_held_bytes, SOURCE_WINDOW_BYTES + 2 * BLOCK_MAX_BYTES);
    cr_assert_eq(remote.held_bytes, 0);
}
