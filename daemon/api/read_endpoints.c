// cat, get, ls and files/stat: reading UnixFS.
#include "daemon/api/endpoints.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <sys/param.h>
#include <time.h>

struct reading {
    struct reader *reader;
    uint64_t offset, length; // of cat: what is still to be passed over, and to be sent
    size_t objects, links;   // of ls: written so far, and for the present object
};

static void fini(struct rpc *rpc)
{
    struct reading *reading = rpc->state;
    reader_free(reading->reader);
    reading->reader = NULL;
}

static enum walk_step read_with(struct rpc *rpc, struct read_options options, rpc_stage *stage)
{
    ((struct reading *)rpc->state)->reader = reader_new(rpc_source(rpc), &rpc->cid, &options);
    return rpc_go_to(rpc, stage);
}

static enum walk_step refuse_other(const struct entry *entry, struct error *error)
{
    return RPC_FAIL(error, STATUS_INVALID, "%s is not a file, directory or symlink",
                    cid_format(entry->cid).text);
}

static rpc_stage cat_next;

// The range is of all the files together.
static enum walk_step cat_enter(struct rpc *rpc, const struct read_item *item, struct error *error)
{
    struct reading *reading = rpc->state;
    const struct entry *entry = item->entry;
    if (entry->type == ENTRY_DIRECTORY)
        return RPC_FAIL(error, STATUS_INVALID, "this dag node is a directory");
    if (entry->type == ENTRY_OTHER)
        return refuse_other(entry, error);
    const uint64_t start = MIN(reading->offset, entry->size);
    const uint64_t length = MIN(reading->length, entry->size - start);
    reading->offset -= start;
    reading->length -= length;
    if (rpc->arguments.values.count == 1)
        rpc->content_bytes = length;
    if (entry->type != ENTRY_SYMLINK || length == 0)
        return WALK_DONE;
    rpc->piece = view_of(item->data.data + start, length);
    return WALK_ITEM;
}

static enum walk_step cat_file(struct rpc *rpc, struct error *error)
{
    struct read_item item;
    const enum walk_step step = reader_next(((struct reading *)rpc->state)->reader, &item, error);
    if (step != WALK_ITEM)
        return step == WALK_DONE ? rpc_go_to(rpc, cat_next) : step;
    if (item.event == READ_ENTER)
        return cat_enter(rpc, &item, error);
    rpc->piece = item.data;
    return item.event == READ_DATA ? WALK_ITEM : WALK_DONE;
}

static enum walk_step cat_open(struct rpc *rpc, struct error *error)
{
    (void)error;
    const struct reading *reading = rpc->state;
    return read_with(rpc,
                     (struct read_options){ .ordered = true,
                                            .contents = true,
                                            .offset = reading->offset,
                                            .length = reading->length },
                     cat_file);
}

static enum walk_step cat_next(struct rpc *rpc, struct error *error)
{
    fini(rpc);
    const char *path = ((struct reading *)rpc->state)->length > 0 ? rpc_take_argument(rpc) : NULL;
    return path != NULL ? rpc_resolve(rpc, path, cat_open, error) : rpc_go_to(rpc, NULL);
}

static enum walk_step cat(struct rpc *rpc, struct error *error)
{
    const int64_t offset = option_number(&rpc->arguments, "offset", 0);
    const int64_t length = option_number(&rpc->arguments, "length", INT64_MAX);
    if (offset < 0 || length < 0)
        return RPC_FAIL(error, STATUS_USAGE, "cannot specify negative %s",
                        offset < 0 ? "offset" : "length");
    *(struct reading *)rpc->state =
        (struct reading){ .offset = (uint64_t)offset, .length = (uint64_t)length };
    return rpc_go_to(rpc, cat_next);
}

const struct rpc_endpoint endpoint_cat = { .name = "cat",
                                           .start = cat,
                                           .min_arguments = 1,
                                           .max_arguments = SIZE_MAX,
                                           .options.numbers = "offset length",
                                           .content_type = "text/plain",
                                           .state_bytes = sizeof(struct reading),
                                           .fini = fini };

static enum walk_step send_tar(struct rpc *rpc, struct error *error)
{
    (void)error;
    const struct string_list *path = &rpc->ref.path;
    const struct tar_options options = { .name =
                                             path->count > 0 ? path->items[path->count - 1] : NULL,
                                         .default_mtime = time(NULL) };
    return rpc_send(rpc, tar_stream_new(rpc_source(rpc), &rpc->cid, options));
}

const struct rpc_endpoint endpoint_get = { .name = "get",
                                           .start = send_tar,
                                           .starts_resolved = true,
                                           .min_arguments = 1,
                                           .max_arguments = 1,
                                           .options.unsupported = "compress=false",
                                           .content_type = "application/x-tar" };

static rpc_stage ls_next;

static bool is_streamed(const struct rpc *rpc)
{
    return option_flag(&rpc->arguments, "stream", false);
}

static void open_object(struct rpc *rpc)
{
    struct reading *reading = rpc->state;
    const char *path = rpc->arguments.values.items[rpc->taken_arguments - 1];
    buffer_printf(&rpc->out, "%s{\"Hash\":",
                  reading->objects++ > 0 && !is_streamed(rpc) ? "," : "{\"Objects\":[");
    buffer_append_json(&rpc->out, string_to_json(path));
    buffer_printf(&rpc->out, ",\"Links\":[");
    reading->links = 0;
}

static json_t *describe_time(const struct unixfs_metadata *metadata)
{
    return rpc_time(metadata->has_mtime ? metadata->mtime_seconds : INT64_MIN,
                    metadata->mtime_nanoseconds);
}

static void add_link(struct rpc *rpc, const struct entry *entry, struct view target)
{
    static const int types[] = { [ENTRY_FILE] = UNIXFS_FILE,
                                 [ENTRY_DIRECTORY] = UNIXFS_DIRECTORY,
                                 [ENTRY_SYMLINK] = UNIXFS_SYMLINK,
                                 [ENTRY_OTHER] = 0 };
    if (is_streamed(rpc))
        open_object(rpc);
    if (((struct reading *)rpc->state)->links++ > 0)
        buffer_append_byte(&rpc->out, ',');
    buffer_append_json(
        &rpc->out,
        json_pack("{so so sI si so sI so}", "Name", text_to_json(entry->name), "Hash",
                  rpc_cid_text(entry->cid), "Size", (json_int_t)MIN(entry->size, INT64_MAX), "Type",
                  types[entry->type], "Target", text_to_json(target), "Mode",
                  (json_int_t)rpc_mode(&entry->metadata, entry->type == ENTRY_DIRECTORY), "ModTime",
                  describe_time(&entry->metadata)));
    if (is_streamed(rpc))
        buffer_printf(&rpc->out, "]}]}\n");
}

// Clients tell a large file by its nameless links.
static void add_parts(struct rpc *rpc, const struct block *file)
{
    struct dag_pb_node outer;
    struct unixfs_node inner;
    struct error impossible; // the reader has decoded it
    if (!dag_pb_decode(file->data, &outer, &impossible) ||
        !unixfs_decode(outer.data, &inner, &impossible))
        return;
    struct block_size_cursor sizes = { 0 };
    struct dag_pb_link link;
    struct entry part = { .cid = &link.cid, .name = view_of_string(""), .type = ENTRY_FILE };
    for (size_t at = 0; dag_pb_next_link(&outer, &at, &link) &&
                        unixfs_next_block_size(&inner, &sizes, &part.size);)
        add_link(rpc, &part, part.name);
}

static enum walk_step ls_entries(struct rpc *rpc, struct error *error)
{
    struct read_item item;
    const enum walk_step step = reader_next(((struct reading *)rpc->state)->reader, &item, error);
    if (step == WALK_DONE && !is_streamed(rpc))
        buffer_printf(&rpc->out, "]}");
    if (step != WALK_ITEM)
        return step == WALK_DONE ? rpc_go_to(rpc, ls_next) : step;
    const struct entry *entry = item.entry;
    if (item.event != READ_ENTER)
        return WALK_DONE;
    if (entry->parent != NULL) {
        add_link(rpc, entry, entry->type == ENTRY_SYMLINK ? item.data : view_of_string(""));
        return WALK_DONE;
    }
    if (entry->type == ENTRY_OTHER)
        return refuse_other(entry, error);
    if (!is_streamed(rpc))
        open_object(rpc);
    if (entry->type == ENTRY_FILE && entry->link_count > 0)
        add_parts(rpc, rpc->block);
    return WALK_DONE;
}

static enum walk_step ls_open(struct rpc *rpc, struct error *error)
{
    (void)error;
    const bool describes = option_flag(&rpc->arguments, "resolve-type", true) ||
                           option_flag(&rpc->arguments, "size", true);
    return read_with(
        rpc, (struct read_options){ .ordered = true, .levels = 1, .names_only = !describes },
        ls_entries);
}

static enum walk_step ls_fetch(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc_fetch_block(rpc, ls_open);
}

static enum walk_step ls_next(struct rpc *rpc, struct error *error)
{
    fini(rpc);
    const char *path = rpc_take_argument(rpc);
    if (path != NULL)
        return rpc_resolve(rpc, path, ls_fetch, error);
    if (!is_streamed(rpc))
        buffer_printf(&rpc->out, "]}\n");
    return rpc_go_to(rpc, NULL);
}

const struct rpc_endpoint endpoint_ls = { .name = "ls",
                                          .start = ls_next,
                                          .min_arguments = 1,
                                          .max_arguments = SIZE_MAX,
                                          .options.flags = "stream resolve-type size",
                                          .state_bytes = sizeof(struct reading),
                                          .fini = fini };

static enum walk_step stat_entry(struct rpc *rpc, struct error *error)
{
    struct read_item item;
    const enum walk_step step = reader_next(((struct reading *)rpc->state)->reader, &item, error);
    if (step != WALK_ITEM)
        return step;
    const struct entry *entry = item.entry;
    if (entry->type == ENTRY_OTHER)
        return refuse_other(entry, error);
    json_t *json = json_pack("{so sI sI sI ss}", "Hash", rpc_cid_text(entry->cid), "Size",
                             (json_int_t)MIN(entry->size, INT64_MAX), "CumulativeSize",
                             (json_int_t)MIN(entry->dag_size, INT64_MAX), "Blocks",
                             (json_int_t)entry->link_count, "Type", entry_type_name(entry->type));
    rpc_set_metadata(json, &entry->metadata, entry->type == ENTRY_DIRECTORY);
    return rpc_finish(rpc, json);
}

static enum walk_step stat_open(struct rpc *rpc, struct error *error)
{
    (void)error;
    return read_with(rpc, (struct read_options){ 0 }, stat_entry);
}

static enum walk_step files_stat(struct rpc *rpc, struct error *error)
{
    const char *path = rpc_take_argument(rpc);
    return text_starts_with(view_of_string(path), "/ipfs/")
               ? rpc_resolve(rpc, path, stat_open, error)
               : RPC_FAIL(error, STATUS_USAGE,
                          "blockfetch has no mutable file system: the path must start with /ipfs/");
}

const struct rpc_endpoint endpoint_files_stat = { .name = "files/stat",
                                                  .start = files_stat,
                                                  .min_arguments = 1,
                                                  .max_arguments = 1,
                                                  .options.unsupported = "with-local=false",
                                                  .state_bytes = sizeof(struct reading),
                                                  .fini = fini };
