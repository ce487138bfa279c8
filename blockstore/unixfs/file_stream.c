#include "blockstore/unixfs/streams.h"

#include <stdlib.h>

struct file_stream {
    struct byte_stream stream;
    struct reader *reader;
};

static enum walk_step next_piece(struct byte_stream *stream, struct view *piece,
                                 struct error *error)
{
    struct reader *reader = CONTAINER_OF(stream, struct file_stream, stream)->reader;
    struct read_item item;
    enum walk_step step = WALK_ITEM;
    do
        step = reader_next(reader, &item, error);
    while (step == WALK_ITEM && item.event != READ_DATA);
    if (step == WALK_ITEM)
        *piece = item.data;
    return step;
}

static void free_stream(struct byte_stream *stream)
{
    struct file_stream *file = CONTAINER_OF(stream, struct file_stream, stream);
    reader_free(file->reader);
    free(file);
}

struct byte_stream *file_stream_new(struct block_source *source, const struct cid *file,
                                    struct byte_range range)
{
    const struct read_options options = {
        .ordered = true, .contents = true, .offset = range.offset, .length = range.length
    };
    struct file_stream *self = NEW(struct file_stream);
    *self = (struct file_stream){ { next_piece, free_stream }, reader_new(source, file, &options) };
    return &self->stream;
}
