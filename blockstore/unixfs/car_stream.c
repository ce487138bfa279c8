// https://specs.ipfs.tech/http-gateways/trustless-gateway/: the blocks that prove the path, and
// then those in the scope, depth first.
#include "blockstore/ipld/car.h"
#include "blockstore/ipld/dag_walk.h"
#include "blockstore/ipld/fingerprint_set.h"
#include "blockstore/unixfs/streams.h"

#include <stdlib.h>

struct car_stream {
    struct byte_stream stream;
    struct block_source *source;
    struct cid root;
    struct car_plan plan;

    struct buffer singles; // CIDs of blocks that are sent without what they link to
    struct view singles_left;
    bool wants_single;
    struct block *single;
    struct dag_walk *walk;
    struct reader *reader;
    struct fingerprint_set sent; // by the reader

    struct buffer framing;
    struct view data; // of the section whose start was the last piece
};

static enum walk_step next_single(struct car_stream *car, struct block **block, struct error *error)
{
    if (!car->wants_single) {
        struct want want = { .urgent = true };
        if (!cid_take(&car->singles_left, &want.cid, error))
            return WALK_FAILED;
        car->source->want(car->source, &want);
    }
    struct delivery delivery;
    const enum walk_step step = walk_take_single(car->source, &delivery, error);
    car->wants_single = step == WALK_WAITING;
    if (step == WALK_ITEM)
        *block = car->single = delivery.block;
    return step;
}

static enum walk_step next_of_dag(struct car_stream *car, struct block **block, struct error *error)
{
    const struct dag_walk_options options = { .ordered = true, .duplicates = car->plan.duplicates };
    if (car->walk == NULL)
        car->walk = dag_walk_new(car->source, &car->root, options);
    struct dag_item item;
    const enum walk_step step = dag_walk_next(car->walk, &item, error);
    if (step == WALK_ITEM)
        *block = item.block;
    return step;
}

static enum walk_step next_of_entity(struct car_stream *car, struct block **block,
                                     struct error *error)
{
    const struct read_options options = { .ordered = true,
                                          .report_blocks = true,
                                          .levels = 1,
                                          .names_only = true,
                                          .contents = true,
                                          .offset = car->plan.range.offset,
                                          .length = car->plan.range.length };
    if (car->reader == NULL)
        car->reader = reader_new(car->source, &car->root, &options);
    struct read_item item;
    const enum walk_step step = reader_next(car->reader, &item, error);
    if (step == WALK_ITEM && item.event == READ_BLOCK &&
        (car->plan.duplicates || fingerprint_set_add(&car->sent, cid_bytes(&item.block->cid))))
        *block = item.block;
    return step;
}

// An item may come without a block.
static enum walk_step next_block(struct car_stream *car, struct block **block, struct error *error)
{
    block_release(car->single);
    car->single = NULL;
    if (car->wants_single || car->singles_left.length > 0)
        return next_single(car, block, error);
    if (car->plan.scope == DAG_SCOPE_BLOCK)
        return WALK_DONE;
    return car->plan.scope == DAG_SCOPE_ALL ? next_of_dag(car, block, error)
                                            : next_of_entity(car, block, error);
}

static enum walk_step next_piece(struct byte_stream *stream, struct view *piece,
                                 struct error *error)
{
    struct car_stream *car = CONTAINER_OF(stream, struct car_stream, stream);
    *piece = car->data;
    car->data.length = 0;
    if (piece->length > 0)
        return WALK_ITEM;
    struct block *block = NULL;
    const enum walk_step step = next_block(car, &block, error);
    if (block == NULL)
        return step;
    car->framing.length = 0;
    if (car->framing.capacity == 0)
        car_append_header(&car->framing, &car->root, 1);
    if (block->cid.hash != HASH_IDENTITY || car->plan.identity_blocks) {
        car_append_section_start(&car->framing, &block->cid, block->data.length);
        car->data = block->data;
    }
    *piece = buffer_view(&car->framing);
    return step;
}

static void free_stream(struct byte_stream *stream)
{
    struct car_stream *car = CONTAINER_OF(stream, struct car_stream, stream);
    if (car->wants_single)
        car->source->cancel(car->source);
    dag_walk_free(car->walk);
    reader_free(car->reader);
    block_release(car->single);
    fingerprint_set_fini(&car->sent);
    buffer_fini(&car->singles);
    buffer_fini(&car->framing);
    free(car);
}

struct byte_stream *car_stream_new(struct block_source *source, const struct car_plan *plan)
{
    struct car_stream *car = NEW(struct car_stream);
    *car = (struct car_stream){
        .stream = { next_piece, free_stream }, .source = source, .root = *plan->root, .plan = *plan
    };
    buffer_append(&car->singles, plan->proof);
    if (plan->scope == DAG_SCOPE_BLOCK)
        buffer_append(&car->singles, cid_bytes(plan->root));
    car->singles_left = buffer_view(&car->singles);
    return &car->stream;
}
