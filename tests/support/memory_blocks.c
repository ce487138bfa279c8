#include "tests/support/memory_blocks.h"

#include "blockstore/ipld/car.h"
#include "runtime/base/file.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

struct stored {
    struct table_entry entry;
    struct block *block;
    bool omitted;
    uint64_t want_count;
};

static struct stored *find(const struct memory_blocks *blocks, const struct cid *cid)
{
    return TABLE_FIND(&blocks->blocks, cid_multihash(cid), struct stored, entry);
}

static bool put(struct block_sink *sink, const struct cid *cid, struct view data,
                struct error *error)
{
    struct memory_blocks *blocks = CONTAINER_OF(sink, struct memory_blocks, sink);
    if (!block_verify(cid, data, error))
        return false;
    blocks->put_count++;
    if (find(blocks, cid) == NULL) {
        struct stored *stored = NEW(struct stored);
        stored->block = block_new(cid, data, NULL);
        table_add(&blocks->blocks, &stored->entry, cid_multihash(&stored->block->cid));
    }
    return true;
}

static struct memory_blocks *of_source(struct block_source *source)
{
    return CONTAINER_OF(source, struct memory_blocks, source);
}

static void want(struct block_source *source, const struct want *wanted)
{
    struct memory_blocks *blocks = of_source(source);
    if (blocks->pending_count == SOURCE_MAX_WANTS)
        cr_assert_fail("more than SOURCE_MAX_WANTS wants are pending");
    blocks->pending[blocks->pending_count++] = *wanted;
    if (blocks->pending_count > blocks->most_pending)
        blocks->most_pending = blocks->pending_count;
    blocks->want_count++;
    struct stored *stored = find(blocks, &wanted->cid);
    if (stored != NULL)
        stored->want_count++;
}

static bool look_up(struct memory_blocks *blocks, const struct cid *cid, struct view *data)
{
    if (!cid_check(cid, &blocks->error))
        return false;
    const struct stored *stored = find(blocks, cid);
    if (stored != NULL && !stored->omitted) {
        *data = stored->block->data;
        return true;
    }
    return cid_known_data(cid, data) ||
           FAIL(&blocks->error, STATUS_NOT_FOUND, "block %s was not found", cid_format(cid).text);
}

static struct want pop_want(struct memory_blocks *blocks)
{
    const size_t at = blocks->shuffle ? random_below(&blocks->random, blocks->pending_count) : 0;
    const struct want wanted = blocks->pending[at];
    blocks->pending_count--;
    if (blocks->shuffle)
        blocks->pending[at] = blocks->pending[blocks->pending_count];
    else
        memmove(blocks->pending, blocks->pending + 1, blocks->pending_count * sizeof wanted);
    return wanted;
}

static bool take(struct block_source *source, struct delivery *delivery)
{
    struct memory_blocks *blocks = of_source(source);
    if (blocks->pending_count == 0 || random_chance(&blocks->random, blocks->stall_percent))
        return false;
    const struct want wanted = pop_want(blocks);
    *delivery = (struct delivery){ .tag = wanted.tag };
    struct view data;
    if (!look_up(blocks, &wanted.cid, &data)) {
        delivery->error = &blocks->error;
        return true;
    }
    delivery->size = (uint32_t)data.length;
    const bool is_leaf = wanted.cid.codec == CODEC_RAW ||
                         (wanted.cid.codec == CODEC_DAG_PB && block_is_dag_pb_leaf(data));
    if (!wanted.links_only || !is_leaf)
        delivery->block = block_new(&wanted.cid, data, NULL);
    return true;
}

static void cancel(struct block_source *source)
{
    of_source(source)->pending_count = 0;
}

static bool wait_for_delivery(struct block_source *source, struct error *error)
{
    (void)error;
    if (of_source(source)->pending_count == 0)
        cr_assert_fail("the reader waits with nothing wanted");
    return true;
}

struct memory_blocks *memory_blocks_new(uint64_t seed)
{
    struct memory_blocks *blocks = NEW(struct memory_blocks);
    blocks->sink.put = put;
    blocks->source = (struct block_source){ want, take, cancel, wait_for_delivery, 0 };
    blocks->random.state = seed;
    blocks->pending = memory_zeroed(SOURCE_MAX_WANTS, sizeof *blocks->pending);
    return blocks;
}

void memory_blocks_free(struct memory_blocks *blocks)
{
    TABLE_EACH (struct stored, stored, &blocks->blocks, entry) {
        table_remove(&blocks->blocks, &stored->entry);
        block_release(stored->block);
        free(stored);
    }
    free(blocks->pending);
    free(blocks);
}

struct cid memory_blocks_add(struct memory_blocks *blocks, uint64_t codec, struct view data)
{
    const struct cid cid = cid_of_sha2_256(1, codec, data);
    if (!put(&blocks->sink, &cid, data, &blocks->error))
        cr_assert_fail("%s", blocks->error.message);
    return cid;
}

struct cid memory_blocks_load_car(struct memory_blocks *blocks, const char *path)
{
    struct car_reader reader = { 0 };
    cr_assert(file_load(path, GIB, &reader.input), "cannot read %s", path);
    struct error *error = &blocks->error;
    struct car_section section;
    enum parse result = PARSE_OK;
    while ((result = car_reader_next(&reader, &section, error)) == PARSE_OK)
        cr_assert(put(&blocks->sink, &section.cid, section.data, error), "%s", error->message);
    cr_assert(result == PARSE_NEEDS_MORE && car_reader_finish(&reader, error), "%s: %s", path,
              error->message);
    const struct cid root = reader.root_count > 0 ? reader.roots[0] : (struct cid){ 0 };
    car_reader_fini(&reader);
    return root;
}

const struct block *memory_blocks_find(const struct memory_blocks *blocks, const struct cid *cid)
{
    const struct stored *stored = find(blocks, cid);
    return stored != NULL ? stored->block : NULL;
}

size_t memory_blocks_count(const struct memory_blocks *blocks)
{
    return table_count(&blocks->blocks);
}

static struct stored *require(const struct memory_blocks *blocks, const struct cid *cid)
{
    struct stored *stored = find(blocks, cid);
    cr_assert_not_null(stored, "%s is not stored", cid_format(cid).text);
    return stored;
}

void memory_blocks_omit(struct memory_blocks *blocks, const struct cid *cid, bool omitted)
{
    require(blocks, cid)->omitted = omitted;
}

uint64_t memory_blocks_wants_of(const struct memory_blocks *blocks, const struct cid *cid)
{
    return require(blocks, cid)->want_count;
}
