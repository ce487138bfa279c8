#include "daemon/gateway/bodies.h"

#include <stdlib.h>

struct file_body {
    struct response_body body;
    struct reader *reader;
};

static enum walk_step next_piece(struct response_body *body, struct view *piece,
                                 struct error *error)
{
    struct reader *reader = CONTAINER_OF(body, struct file_body, body)->reader;
    struct read_item item;
    enum walk_step step = WALK_ITEM;
    do
        step = reader_next(reader, &item, error);
    while (step == WALK_ITEM && item.event != READ_DATA);
    if (step == WALK_ITEM)
        *piece = item.data;
    return step;
}

static void free_body(struct response_body *body)
{
    struct file_body *file = CONTAINER_OF(body, struct file_body, body);
    reader_free(file->reader);
    free(file);
}

struct response_body *file_body_new(struct block_source *source, const struct cid *file,
                                    struct byte_range range)
{
    const struct read_options options = {
        .ordered = true, .contents = true, .offset = range.offset, .length = range.length
    };
    struct file_body *self = NEW(struct file_body);
    *self = (struct file_body){ { next_piece, free_body }, reader_new(source, file, &options) };
    return &self->body;
}
