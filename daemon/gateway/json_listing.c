// {"cid": ..., "entries": [...]}, one entry a line, each as `ls -l --json` gives it.
#include "blockstore/unixfs/describe.h"
#include "daemon/gateway/pages.h"
#include "runtime/base/text.h"

#include <stdlib.h>

struct json_listing {
    struct byte_stream stream;
    struct reader *reader;
    struct buffer text;
    bool has_entries;
};

static void add_entry(struct json_listing *listing, const struct read_item *item)
{
    buffer_printf(&listing->text, "%s\n", listing->has_entries ? "," : "");
    buffer_append_json(&listing->text,
                       json_set_name(describe_entry(item), "name", item->entry->name));
    listing->has_entries = true;
}

static enum walk_step next_piece(struct byte_stream *stream, struct view *piece,
                                 struct error *error)
{
    struct json_listing *listing = CONTAINER_OF(stream, struct json_listing, stream);
    struct read_item item;
    const enum walk_step step = reader_next(listing->reader, &item, error);
    if (step != WALK_ITEM)
        return step;
    listing->text.length = 0;
    if (item.entry->level == 0 && item.event == READ_ENTER)
        buffer_printf(&listing->text, "{\"cid\":\"%s\",\"entries\":[",
                      cid_format(item.entry->cid).text);
    else if (item.entry->level == 0)
        buffer_printf(&listing->text, "\n]}\n");
    else if (item.event == READ_ENTER)
        add_entry(listing, &item);
    *piece = buffer_view(&listing->text);
    return step;
}

static void free_listing(struct byte_stream *stream)
{
    struct json_listing *listing = CONTAINER_OF(stream, struct json_listing, stream);
    reader_free(listing->reader);
    buffer_fini(&listing->text);
    free(listing);
}

struct byte_stream *json_listing_new(struct block_source *source, const struct cid *directory)
{
    struct json_listing *listing = NEW(struct json_listing);
    listing->stream = (struct byte_stream){ next_piece, free_listing };
    listing->reader =
        reader_new(source, directory, &(struct read_options){ .ordered = true, .levels = 1 });
    return &listing->stream;
}
