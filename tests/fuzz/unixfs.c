// UnixFS and HAMT, through everything that walks a DAG. The input is four bytes of options, then
// parts: a path, and blocks with the root last. A block starts with the first two bytes of the
// digest that names it and is never hashed, so it can change without its parents changing.
#include "blockstore/ipld/car.h"
#include "blockstore/ipld/dag_walk.h"
#include "blockstore/unixfs/reader.h"
#include "blockstore/unixfs/resolver.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/dag_builder.h"

#include <string.h>
#include <sys/param.h>

// Such blocks can form a cycle, so all that are wanted after MAX_ANSWERS are missing.
enum { NAME_BYTES = 2, MAX_ANSWERS = 200 };

struct loose_blocks {
    struct block_source source;
    struct parts parts;
    struct cid root;
    struct buffer wants;
    struct random random;
    size_t answers;
    struct error error;
};

static struct loose_blocks *blocks_of(struct block_source *source)
{
    return CONTAINER_OF(source, struct loose_blocks, source);
}

static void want(struct block_source *source, const struct want *wanted)
{
    struct buffer *wants = &blocks_of(source)->wants;
    buffer_append(wants, view_of(wanted, sizeof *wanted));
    REQUIRE(wants->length / sizeof *wanted <= SOURCE_MAX_WANTS);
}

static struct block *find(struct loose_blocks *blocks, const struct cid *cid)
{
    struct view data;
    if (++blocks->answers > MAX_ANSWERS)
        return NULL;
    if (cid_known_data(cid, &data))
        return block_new(cid, data, NULL);
    for (size_t i = blocks->parts.count - 1; i > 0; i--) {
        data = parts_at(&blocks->parts, i);
        const struct view name = take_up_to(&data, NAME_BYTES);
        if (cid_equal(cid, &blocks->root) || view_starts_with(cid_digest(cid), name))
            return block_new(cid, data, NULL);
    }
    return NULL;
}

static bool take(struct block_source *source, struct delivery *delivery)
{
    struct loose_blocks *blocks = blocks_of(source);
    struct want *wants = (struct want *)blocks->wants.data;
    const size_t count = blocks->wants.length / sizeof *wants;
    if (count == 0)
        return false;
    struct want *chosen = &wants[random_below(&blocks->random, count)];
    *delivery = (struct delivery){ .tag = chosen->tag, .block = find(blocks, &chosen->cid) };
    if (delivery->block != NULL)
        delivery->size = (uint32_t)delivery->block->data.length;
    else
        delivery->error = &blocks->error;
    *chosen = wants[count - 1];
    blocks->wants.length -= sizeof *wants;
    return true;
}

static void cancel(struct block_source *source)
{
    blocks_of(source)->wants.length = 0;
}

static bool goes_on(const struct loose_blocks *blocks, enum walk_step step)
{
    REQUIRE(step != WALK_WAITING || blocks->wants.length > 0); // else it would wait for ever
    return step != WALK_DONE && step != WALK_FAILED;
}

struct read_result {
    bool done, root_is_file;
    uint64_t entries, open_entries, bytes, announced_bytes;
    struct buffer data; // of an ordered read
};

static void check_name(struct view name)
{
    REQUIRE(name.length > 0 && strlen((const char *)name.data) == name.length);
    REQUIRE(memchr(name.data, '/', name.length) == NULL);
    REQUIRE(!view_equal(name, LITERAL(".")) && !view_equal(name, LITERAL("..")));
}

static void note_item(struct read_result *reading, const struct read_item *item,
                      const struct read_options *options)
{
    const struct entry *entry = item->entry;
    if (item->event == READ_ENTER) {
        reading->entries++;
        reading->open_entries++;
        reading->root_is_file |= entry->level == 0 && entry->type == ENTRY_FILE;
        reading->announced_bytes += entry->type == ENTRY_FILE ? entry->size : 0;
        if (entry->level > 0 && options->levels == READ_ALL_LEVELS)
            check_name(entry->name);
    } else if (item->event == READ_LEAVE) {
        REQUIRE(reading->open_entries-- > 0);
    } else if (item->event == READ_DATA) {
        REQUIRE(entry->type == ENTRY_FILE && lies_within(item->data, item->block->data));
        REQUIRE(item->offset <= entry->size && item->data.length <= entry->size - item->offset);
        if (options->ordered && !options->keep_going && entry->level == 0)
            REQUIRE(item->offset == options->offset + reading->bytes);
        reading->bytes += item->data.length;
        buffer_append(&reading->data, item->data);
    }
}

static struct read_result read_dag(struct loose_blocks *blocks, struct read_options options)
{
    struct read_result reading = { 0 };
    struct reader *reader = reader_new(&blocks->source, &blocks->root, &options);
    struct read_item item;
    struct error error;
    enum walk_step step = WALK_BUSY;
    for (blocks->answers = 0; goes_on(blocks, step = reader_next(reader, &item, &error));)
        if (step == WALK_ITEM)
            note_item(&reading, &item, &options);
    reader_free(reader);
    REQUIRE(blocks->wants.length == 0);
    REQUIRE(step == WALK_FAILED || reading.open_entries == 0);
    reading.done = step == WALK_DONE;
    return reading;
}

static bool check_reads(struct loose_blocks *blocks, uint8_t flags, uint8_t offset, uint8_t length)
{
    struct read_options options = { .levels = READ_ALL_LEVELS, .contents = true };
    struct read_result unordered = read_dag(blocks, options);
    const bool was_cut_short = blocks->answers > MAX_ANSWERS;
    options.ordered = true;
    struct read_result whole = read_dag(blocks, options);
    if (!was_cut_short && blocks->answers <= MAX_ANSWERS)
        REQUIRE(whole.done == unordered.done);
    if (whole.done)
        REQUIRE(whole.bytes == whole.announced_bytes);
    if (whole.done && unordered.done)
        REQUIRE(whole.entries == unordered.entries && whole.bytes == unordered.bytes);

    options = (struct read_options){ .contents = true, .ordered = true };
    options.offset = offset;
    options.length = length;
    struct read_result range = read_dag(blocks, options);
    if (whole.done && whole.root_is_file && offset <= whole.bytes) {
        struct view rest = buffer_view(&whole.data);
        take_up_to(&rest, offset);
        REQUIRE(range.done && view_equal(buffer_view(&range.data),
                                         take_up_to(&rest, length > 0 ? length : SIZE_MAX)));
    }
    struct read_result other =
        read_dag(blocks, (struct read_options){ .levels = flags & 3U,
                                                .names_only = flags & 4,
                                                .contents = flags & 8,
                                                .ordered = flags & 16,
                                                .keep_going = flags & 32,
                                                .report_blocks = flags & 64 });
    buffer_fini(&unordered.data);
    buffer_fini(&whole.data);
    buffer_fini(&range.data);
    buffer_fini(&other.data);
    return whole.done;
}

static void check_walk(struct loose_blocks *blocks, uint8_t flags)
{
    const struct dag_walk_options options = { flags & 1, flags & 2, flags & 4, flags & 8 };
    struct dag_walk *walk = dag_walk_new(&blocks->source, &blocks->root, options);
    struct dag_item item;
    struct error error;
    enum walk_step step = WALK_BUSY;
    for (blocks->answers = 0; goes_on(blocks, step = dag_walk_next(walk, &item, &error));)
        REQUIRE(step != WALK_ITEM || item.missing == NULL || options.keep_going);
    dag_walk_free(walk);
}

static void check_path(struct loose_blocks *blocks, struct view text)
{
    struct string_list path = { 0 };
    while (text.length > 0) {
        const uint8_t *slash = memchr(text.data, '/', text.length);
        const struct view name = take_up_to(&text, slash ? (size_t)(slash - text.data) : SIZE_MAX);
        if (name.length > 0 && name.data[0] != '\0')
            string_list_add(&path, name);
        take_byte(&text);
    }
    struct resolver *resolver = resolver_new(&blocks->source, &blocks->root, &path);
    struct block *passed = NULL;
    struct error error;
    enum walk_step step = WALK_BUSY;
    for (blocks->answers = 0; goes_on(blocks, step = resolver_next(resolver, &passed, &error));)
        REQUIRE(step != WALK_ITEM || passed != NULL);
    resolver_free(resolver);
    string_list_fini(&path);
}

static bool run_unixfs(struct view input)
{
    uint8_t options[4];
    for (size_t i = 0; i < sizeof options; i++)
        options[i] = take_byte(&input);
    struct loose_blocks blocks = {
        .source = { want, take, cancel, NULL },
        .parts = parts_of(input),
        .root = example_cid(1, CODEC_DAG_PB),
        .random = { options[3] },
        .error = { STATUS_NOT_FOUND, "no such block" },
    };
    const bool valid = check_reads(&blocks, options[0], options[1], options[2]);
    check_walk(&blocks, options[3]);
    check_path(&blocks, parts_at(&blocks.parts, 0));
    buffer_fini(&blocks.wants);
    parts_fini(&blocks.parts);
    return valid;
}

// Adds all that has been built so far.
static void add_dag(struct seeds *seeds, const struct dag_builder *builder, const char *path)
{
    buffer_printf(&seeds->draft, "\x39\x02\x07\x09%s", path);
    struct view sections = buffer_view(&builder->sections);
    for (struct view section; view_take_prefixed(&sections, &section);) {
        struct cid cid;
        struct error error;
        REQUIRE(cid_take(&section, &cid, &error));
        buffer_append(&seeds->draft, LITERAL(PART_SEPARATOR));
        buffer_append(&seeds->draft, view_of(cid_digest(&cid).data, NAME_BYTES));
        buffer_append(&seeds->draft, section);
    }
    seeds_add_draft(seeds);
}

static void seed_unixfs(struct seeds *seeds)
{
    struct dag_builder builder = dag_builder_of(1);
    const struct built raw = build_block(&builder, CODEC_RAW, LITERAL("raw"));
    const struct built text = build_text(&builder, "text");
    add_dag(seeds, &builder, "");
    const struct built inner = build_file(&builder, LITERAL("own"), BUILT_LIST(raw, text));
    const struct built file = build_file(&builder, LITERAL(""), BUILT_LIST(inner, raw, inner));
    add_dag(seeds, &builder, "");
    const struct built link = build_symlink(&builder, LITERAL("../file"));
    const struct unixfs_node stamped = { .type = UNIXFS_DIRECTORY,
                                         .metadata = { true, true, 0755, 1700000000, 5 } };
    const struct built directory =
        build_node(&builder, stamped, BUILT_LIST(named("file", file), named("link", link)));
    add_dag(seeds, &builder, "file");
    for (uint32_t fanout = 256; fanout >= 8; fanout /= 32) {
        build_sharded(&builder, fanout,
                      BUILT_LIST(named("a", directory), named("b", raw), named("c", text),
                                 named("d", raw), named("e", link), named("f", raw)));
        add_dag(seeds, &builder, "a/link");
    }
    dag_builder_fini(&builder);
}

const struct fuzz_target unixfs_target = { "unixfs", run_unixfs, seed_unixfs };
