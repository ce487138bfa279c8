#include "blockstore/unixfs/reader.h"

#include "blockstore/unixfs/hamt.h"
#include "blockstore/unixfs/resolver.h"
#include "tests/support/dag_builder.h"
#include "tests/support/samples.h"
#include "tests/support/shell.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

static struct dag_builder builder;
static struct buffer content, log_text;
static struct error failure;

static void set_up(void)
{
    builder = dag_builder_of(1);
    builder.blocks->shuffle = true;
    builder.blocks->stall_percent = 10;
}

static void tear_down(void)
{
    dag_builder_fini(&builder);
    buffer_fini(&content);
    buffer_fini(&log_text);
}

TestSuite(reader, .init = set_up, .fini = tear_down, .timeout = 120);

static void record(const struct read_item *item, const struct read_options *options)
{
    if (item->event == READ_DATA) {
        const size_t at = item->offset - options->offset;
        if (options->ordered && options->levels == 0 && at != content.length)
            cr_assert_fail("data at %zu came out of order", at);
        buffer_reserve(&content, at + item->data.length);
        memcpy(content.data + at, item->data.data, item->data.length);
        content.length = MAX(content.length, at + item->data.length);
    } else if (item->event == READ_MISSING) {
        buffer_printf(&log_text, "?%lu+%lu ", item->offset, item->length);
    } else if (item->event == READ_ENTER) {
        buffer_printf(&log_text, "(%.*s ", VIEW_PRINTF(item->entry->name));
    } else {
        buffer_printf(&log_text, item->event == READ_LEAVE ? ")" : "#");
    }
}

static bool read_all(struct built root, struct read_options options)
{
    content.length = log_text.length = builder.blocks->want_count = 0;
    struct reader *reader = reader_new(&builder.blocks->source, &root.cid, &options);
    enum walk_step step = WALK_BUSY;
    while (step != WALK_DONE && step != WALK_FAILED) {
        struct read_item item;
        step = reader_next(reader, &item, &failure);
        if (step == WALK_ITEM)
            record(&item, &options);
        if (step == WALK_WAITING && !builder.blocks->source.wait(&builder.blocks->source, &failure))
            cr_assert_fail();
    }
    reader_free(reader);
    return step == WALK_DONE;
}

static const struct read_options whole_tree = { .levels = READ_ALL_LEVELS, .contents = true };

static void assert_refused(struct built root, const char *why)
{
    cr_assert_not(read_all(root, whole_tree), "not refused: %s", why);
    cr_assert_eq(failure.status, STATUS_INVALID);
    assert_contains(failure.message, why);
}

// Leaves of both kinds at any depth, some empty, and data in inner nodes too.
static struct built random_file(struct random *random, unsigned depth, struct buffer *bytes)
{
    uint8_t noise[40];
    const struct view data = view_of(noise, random_below(random, sizeof noise));
    random_fill(random, noise, data.length);
    buffer_append(bytes, data);
    if (depth > 0 && random_chance(random, 30))
        return build_block(&builder, CODEC_RAW, data);
    struct built parts[6];
    const size_t count = depth == 4 ? 0 : random_below(random, COUNT_OF(parts) + 1);
    for (size_t i = 0; i < count; i++)
        parts[i] = random_file(random, depth + 1, bytes);
    return build_file(&builder, data, parts, count);
}

Test(reader, any_range_of_any_layout_gives_its_bytes)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct random random = { seed };
        struct buffer bytes = { 0 };
        const struct built file = random_file(&random, 0, &bytes);
        const uint64_t offset = seed % 4 == 0 ? 0 : random_below(&random, bytes.length + 5);
        const uint64_t length = seed % 3 == 0 ? 0 : random_below(&random, bytes.length + 5);
        cr_assert(read_all(file, (struct read_options){ .contents = true,
                                                        .ordered = seed % 5 > 0,
                                                        .offset = offset,
                                                        .length = length }));
        buffer_drop_front(&bytes, MIN(offset, bytes.length));
        bytes.length = length > 0 ? MIN(length, bytes.length) : bytes.length;
        cr_assert(view_equal(buffer_view(&content), buffer_view(&bytes)), "seed %lu", seed);
        buffer_fini(&bytes);
    }
}

static struct built four_pairs(void)
{
    const struct view none = { 0 };
    const struct built left = build_file(
        &builder, none, BUILT_LIST(build_text(&builder, "ab"), build_text(&builder, "cd")));
    const struct built right = build_file(
        &builder, none, BUILT_LIST(build_text(&builder, "ef"), build_text(&builder, "gh")));
    return build_file(&builder, none, BUILT_LIST(left, right));
}

Test(reader, a_range_uses_only_the_blocks_that_it_needs)
{
    cr_assert(read_all(
        four_pairs(),
        (struct read_options){
            .contents = true, .ordered = true, .report_blocks = true, .offset = 4, .length = 2 }));
    cr_assert_str_eq(buffer_string(&content), "ef");
    cr_assert_str_eq(buffer_string(&log_text), "#( ##)");
    cr_assert_eq(builder.blocks->want_count, 3);
}

Test(reader, keep_going_gives_the_missing_range_and_all_the_rest)
{
    const struct built file = four_pairs();
    const struct cid lost = build_text(&builder, "cd").cid;
    memory_blocks_omit(builder.blocks, &lost, true);
    cr_assert(read_all(file, (struct read_options){ .contents = true, .keep_going = true }));
    cr_assert_str_eq(buffer_string(&log_text), "( ?2+2 )");
    cr_assert_str_eq(buffer_string(&content) + 4, "efgh");
}

Test(reader, looking_past_late_blocks_lets_a_thousand_be_wanted_together)
{
    static struct built parts[1000];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = build_block(&builder, CODEC_RAW, view_of(&i, sizeof i));
        parts[i].size = 256 * KIB;
    }
    const struct built file = build_file(&builder, LITERAL(""), parts, COUNT_OF(parts));
    struct reader *reader = reader_new(&builder.blocks->source, &file.cid, &whole_tree);
    struct read_item item;
    while (reader_next(reader, &item, &failure) != WALK_ITEM)
        continue;
    builder.blocks->stall_percent = 100;
    size_t stalls = 0;
    for (; builder.blocks->pending_count < COUNT_OF(parts) && stalls < 20; stalls++) {
        while (reader_next(reader, &item, &failure) != WALK_WAITING)
            continue;
        walker_look_past_late_blocks(reader_walker(reader));
    }
    reader_free(reader);
    cr_assert_eq(stalls, 2);
    cr_assert_eq(builder.blocks->pending_count, 0);
}

Test(reader, an_ordered_tree_nests_its_entries)
{
    const struct built inner = build_repeats(&builder, four_pairs(), 2);
    const struct built root = build_directory(
        &builder, BUILT_LIST(named("d", inner), named("l", build_symlink(&builder, LITERAL("d")))));
    struct read_options options = whole_tree;
    options.ordered = true;
    cr_assert(read_all(root, options));
    cr_assert_str_eq(buffer_string(&log_text), "( (d (a )(b ))(l ))");
}

Test(reader, sizes_that_lie_are_refused)
{
    const struct view none = { 0 };
    for (uint64_t claim = 0; claim <= 6; claim += 2) {
        struct built part = build_block(&builder, CODEC_RAW, LITERAL("abc"));
        part.size = claim;
        assert_refused(build_file(&builder, none, &part, 1), "its parent claims");
    }
    struct built part = build_text(&builder, "abc");
    struct unixfs_node node = { .type = UNIXFS_FILE, .has_file_size = true, .file_size = 9 };
    assert_refused(build_node(&builder, node, NULL, 0), "claims a size of 9");
    assert_refused(build_node(&builder, node, &part, 1), "1 links but 0 block sizes");
    part.size = UINT64_MAX / 2;
    assert_refused(build_file(&builder, none, BUILT_LIST(part, part, part)), "over 2^63");
    assert_refused(build_file(&builder, none, BUILT_LIST(build_directory(&builder, NULL, 0))),
                   "not file data");
}

Test(reader, unsafe_and_duplicate_names_are_refused_in_a_tree_but_listed)
{
    struct built entry = build_text(&builder, "x");
    const struct view names[] = { LITERAL(""),    LITERAL("."),    LITERAL(".."),
                                  LITERAL("a/b"), LITERAL("/etc"), LITERAL("a\0b") };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        entry.name = names[i];
        const struct built directory = build_directory(&builder, &entry, 1);
        assert_refused(build_directory(&builder, BUILT_LIST(named("in", directory))), "in: block");
        assert_contains(failure.message, "unsafe name");
        cr_assert(read_all(directory, (struct read_options){ .levels = 1 }));
    }
    const struct built a = named("a", entry);
    const struct built b = named("b", entry);
    const struct built other = named("a", build_text(&builder, "y"));
    assert_refused(build_directory(&builder, BUILT_LIST(a, b, other)), "duplicate name \"a\"");
    cr_assert(read_all(build_directory(&builder, BUILT_LIST(a, b, a, other, other)),
                       (struct read_options){ .levels = 1, .ordered = true }));
    cr_assert_str_eq(buffer_string(&log_text), "( (a )(b )(a ))");
    cr_assert(read_all(build_directory(&builder, BUILT_LIST(b, a)), whole_tree));
}

Test(reader, a_metadata_node_is_the_file_that_it_describes)
{
    const struct built text = build_text(&builder, "hello");
    struct unixfs_node node = {
        .type = UNIXFS_METADATA, .data = LITERAL("\n\1x"), .has_file_size = true, .file_size = 5
    };
    cr_assert(read_all(build_node(&builder, node, &text, 1),
                       (struct read_options){ .contents = true, .offset = 1, .length = 3 }));
    cr_assert_str_eq(buffer_string(&content), "ell");
    node.file_size = 6;
    assert_refused(build_node(&builder, node, &text, 1), "claims a size of 6");
}

static struct resolution resolve(struct built root, const char *first, const char *second,
                                 size_t *passed_count)
{
    struct string_list path = { 0 };
    string_list_add(&path, view_of_string(first));
    if (second != NULL)
        string_list_add(&path, view_of_string(second));
    struct resolver *resolver = resolver_new(&builder.blocks->source, &root.cid, &path);
    string_list_fini(&path);
    struct block *passed = NULL;
    failure.status = STATUS_OK;
    *passed_count = builder.blocks->want_count = 0;
    for (enum walk_step step = WALK_BUSY; step != WALK_DONE && step != WALK_FAILED;) {
        step = resolver_next(resolver, &passed, &failure);
        *passed_count += step == WALK_ITEM;
    }
    struct resolution result = *resolver_result(resolver);
    log_text.length = 0;
    buffer_printf(&log_text, "%s", result.rest);
    result.rest = buffer_string(&log_text);
    resolver_free(resolver);
    return result;
}

Test(reader, sharded_directories_of_any_fanout_are_listed_and_searched)
{
    static char names[300][8];
    static struct built entries[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        snprintf(names[i], sizeof names[i], "n%03zu", i);
        entries[i] = named(names[i], build_text(&builder, names[i]));
    }
    for (uint32_t fanout = 8; fanout <= HAMT_MAX_FANOUT; fanout *= 2) {
        const struct built root = build_sharded(&builder, fanout, entries, COUNT_OF(entries));
        cr_assert(read_all(
            root, (struct read_options){ .levels = 1, .names_only = true, .ordered = true }));
        cr_assert_eq(log_text.length, strlen("( )") + COUNT_OF(names) * strlen("(n000 )"));
        size_t passed = 0;
        for (size_t i = 0; i < COUNT_OF(names); i += 7) {
            const struct resolution found = resolve(root, names[i], NULL, &passed);
            cr_assert(cid_equal(&found.cid, &entries[i].cid));
            cr_assert(passed == builder.blocks->want_count && passed <= 8);
        }
        resolve(root, "absent", NULL, &passed);
        assert_contains(failure.message, "no entry named");
    }
    cr_assert_eq(memory_blocks_wants_of(builder.blocks, &entries[0].cid), 0);
}

Test(reader, shards_that_hide_or_repeat_entries_are_refused)
{
    const struct unixfs_node shard = { .type = UNIXFS_SHARD,
                                       .hash_type = HAMT_HASH_MURMUR3,
                                       .fanout = 256 };
    const struct built file = build_text(&builder, "x");
    const struct built good = named("00470.txt", file);
    cr_assert(read_all(build_node(&builder, shard, &good, 1), whole_tree));
    cr_assert(read_all(build_node(&builder, shard, BUILT_LIST(good, good)), whole_tree));
    cr_assert_str_eq(buffer_string(&log_text), "( (470.txt ))");
    const struct built other = named("00470.txt", build_text(&builder, "y"));
    assert_refused(build_node(&builder, shard, BUILT_LIST(good, other)), "duplicate slot");
    assert_refused(build_node(&builder, shard, BUILT_LIST(named("01470.txt", file))), "wrong slot");
    assert_refused(build_node(&builder, shard, BUILT_LIST(named("00", file))), "not a shard");
    struct built chain = named("00", build_node(&builder, shard, NULL, 0));
    assert_refused(build_node(&builder, shard, &chain, 1), "empty");
    for (int level = 0; level < 9; level++)
        chain = named("00", build_node(&builder, shard, &chain, 1));
    assert_refused(chain, "deeper than their hash allows");
}

Test(reader, paths_cross_codecs_and_tell_no_such_path_from_a_missing_block)
{
    const struct built file = build_text(&builder, "x");
    const struct built directory = build_directory(&builder, BUILT_LIST(named("f", file)));
    char *json = memory_printf("{\"d\":{\"/\":\"%s\"},\"n\":[1]}", cid_format(&directory.cid).text);
    const struct built root = build_block(&builder, CODEC_DAG_JSON, view_of_string(json));
    free(json);

    size_t passed = 0;
    const struct resolution found = resolve(root, "d", "f", &passed);
    cr_assert(cid_equal(&found.cid, &file.cid) && passed == 2);
    cr_assert_str_eq(resolve(root, "n", "0", &passed).rest, "n/0");
    resolve(root, "d", "g", &passed);
    cr_assert_eq(failure.status, STATUS_NOT_FOUND);
    assert_contains(failure.message, "/d: no entry named \"g\"");
    resolve(directory, "f", "g", &passed);
    cr_assert_eq(failure.status, STATUS_NOT_FOUND);
    memory_blocks_omit(builder.blocks, &directory.cid, true);
    resolve(root, "d", "f", &passed);
    assert_contains(failure.message, cid_format(&directory.cid).text);
    cr_assert_eq(failure.status, STATUS_NOT_FOUND);
}

Test(reader, endless_empty_parts_are_refused)
{
    struct built file = build_file(&builder, LITERAL(""), NULL, 0);
    for (size_t doublings = 0; doublings < 100; doublings++)
        file = build_file(&builder, LITERAL(""), BUILT_LIST(file, file));
    assert_refused(file, "parts that hold no data");
}

static struct built file_of_repeats(struct built part, size_t count)
{
    struct built *parts = memory_zeroed(count, sizeof *parts);
    for (size_t i = 0; i < count; i++)
        parts[i] = part;
    const struct built file = build_file(&builder, LITERAL(""), parts, count);
    free(parts);
    return file;
}

Test(reader, files_may_have_10000_empty_blocks_and_one_for_each_entry)
{
    const struct built empty = build_block(&builder, CODEC_RAW, LITERAL(""));
    const struct built file = file_of_repeats(empty, 10002);
    assert_refused(file, "limit of 10000 parts that hold no data");
    cr_assert(read_all(build_repeats(&builder, file, 1), whole_tree), "%s", failure.message);
}

static enum walk_choice count_and_skip(void *count, struct entry *file, const struct cid *cid,
                                       uint64_t offset, uint64_t size, struct error *error)
{
    (void)file, (void)cid, (void)offset, (void)size, (void)error;
    ++*(size_t *)count;
    return CHOOSE_SKIP;
}

Test(reader, files_may_have_a_million_blocks_and_one_for_every_16_bytes)
{
    enum { WIDTH = 2000 };
    const struct built byte = build_block(&builder, CODEC_RAW, LITERAL("x"));
    size_t leaves = 0;
    builder.blocks->stall_percent = 0;
    cr_assert_not(read_all(
        file_of_repeats(file_of_repeats(byte, WIDTH), 540),
        (struct read_options){ .contents = true,
                               .hooks = &(struct read_hooks){ .choose_leaf = count_and_skip },
                               .context = &leaves }));
    cr_assert_eq(failure.status, STATUS_INVALID);
    assert_contains(failure.message, "limit of 1000000 blocks");
    // The nodes above the leaves count too.
    const size_t allowed = 1000000 + leaves / 16;
    cr_assert(leaves + leaves / WIDTH <= allowed && leaves + 540 >= allowed, "%zu", leaves);
}

Test(reader, directories_nest_1024_deep_and_blocks_4096)
{
    struct built directory = build_text(&builder, "x");
    struct built file = directory;
    for (size_t depth = 0; depth < 1024; depth++)
        directory = build_repeats(&builder, directory, 1);
    cr_assert(read_all(directory, whole_tree));
    assert_refused(build_repeats(&builder, directory, 1), "limit of 1024");

    for (size_t depth = 0; depth < 4096; depth++)
        file = file_of_repeats(file, 1);
    cr_assert(read_all(file, whole_tree));
    assert_refused(file_of_repeats(file, 1), "limit of 4096");
}

Test(reader, a_path_passes_4096_blocks)
{
    struct built root = build_text(&builder, "x");
    for (size_t depth = 0; depth <= 4096; depth++) {
        root = build_repeats(&builder, root, 1);
        buffer_printf(&content, depth == 0 ? "a" : "/a");
    }
    size_t passed = 0;
    resolve(root, buffer_string(&content) + strlen("a/"), NULL, &passed);
    cr_assert(failure.status == STATUS_OK && passed == 4096);
    resolve(root, buffer_string(&content), NULL, &passed);
    cr_assert_eq(failure.status, STATUS_INVALID);
    assert_contains(failure.message, "limit of 4096");
}

Test(reader, damaged_nodes_end_in_a_result_or_an_error)
{
    const struct built entry = named("470.txt", four_pairs());
    const struct built originals[] = { entry, build_directory(&builder, &entry, 1),
                                       build_sharded(&builder, 16, &entry, 1) };
    struct random random = { 1 };
    for (size_t i = 0; i < 3000; i++) {
        struct blob *damaged = blob_mutated(
            memory_blocks_find(builder.blocks, &originals[i % COUNT_OF(originals)].cid)->data,
            &random);
        if (!read_all(build_block(&builder, CODEC_DAG_PB, blob_view(damaged)), whole_tree) &&
            failure.status != STATUS_INVALID && failure.status != STATUS_NOT_FOUND)
            cr_assert_fail("%s", failure.message);
        blob_release(damaged);
    }
}
