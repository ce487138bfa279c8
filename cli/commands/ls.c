#include "blockstore/unixfs/describe.h"
#include "cli/commands/reference.h"
#include "cli/ui/output.h"

#include <inttypes.h>
#include <unistd.h>

struct ls {
    bool is_long, is_recursive;
    bool rounds_sizes; // for a person; scripts get bytes
    size_t root_name_length;
    struct buffer path, line;
};

static struct view path_below_root(struct ls *ls, const struct entry *entry)
{
    if (entry->level <= 1)
        return entry->name;
    ls->path.length = 0;
    entry_path(entry, &ls->path);
    const size_t skipped = ls->root_name_length + 1;
    return view_of(ls->path.data + skipped, ls->path.length - skipped);
}

static void list_entry(struct ls *ls, const struct read_item *item)
{
    const struct entry *entry = item->entry;
    struct buffer *line = &ls->line;
    const struct view path = path_below_root(ls, entry);
    json_t *object = NULL;
    line->length = 0;
    if (output_is_json()) {
        object = json_set_name(describe_entry(item), "name", entry->name);
        if (ls->is_recursive)
            json_set_name(object, "path", path);
    } else if (ls->is_long) {
        buffer_printf(line, "%s %-9s ", cid_format(entry->cid).text, entry_type_name(entry->type));
        if (entry->type == ENTRY_FILE && ls->rounds_sizes)
            buffer_printf(line, "%12s ", text_of_size(entry->size).text);
        else if (entry->type == ENTRY_FILE)
            buffer_printf(line, "%12" PRIu64 " ", entry->size);
        else
            buffer_printf(line, "%12s ", "-");
    }
    // Escaped here, because a format would stop at a NUL.
    text_escape(line, path);
    if (ls->is_long && entry->type == ENTRY_SYMLINK) {
        buffer_printf(line, " -> ");
        text_escape(line, item->data);
    }
    output_result(object, "%s", buffer_string(line));
}

static bool visit(void *context, struct reader *reader, const struct read_item *item,
                  struct error *error)
{
    (void)reader;
    struct ls *ls = context;
    const struct entry *entry = item->entry;
    if (item->event != READ_ENTER)
        return true;
    if (entry->parent == NULL)
        ls->root_name_length = entry->name.length;
    if (entry->parent == NULL && entry->type == ENTRY_OTHER)
        return refuse_other_entry(entry, error);
    if (entry->parent != NULL || entry->type != ENTRY_DIRECTORY)
        list_entry(ls, item);
    return true;
}

static bool run_ls(struct invocation *invocation, struct error *error)
{
    struct resolved_ref content;
    struct ls ls = { .is_long = option_is_on(invocation, "long"),
                     .is_recursive = option_is_on(invocation, "recursive"),
                     .rounds_sizes = isatty(STDOUT_FILENO) };
    const struct read_options options = { .levels = ls.is_recursive ? UINT32_MAX : 1,
                                          .names_only = !ls.is_long,
                                          .ordered = true,
                                          .context = &ls };
    const bool done =
        reference_open_whole(&content, invocation, invocation->arguments.items[0], KEEP_CACHED,
                             error) &&
        resolved_ref_read(&content, options, &(struct read_visitor){ .visit = visit }, error);
    resolved_ref_close(&content);
    buffer_fini(&ls.path);
    buffer_fini(&ls.line);
    return done;
}

const struct command command_ls = {
    .name = "ls",
    .arguments = "REF",
    .summary = "List a directory",
    .details = "Names are printed as they arrive, in the directory's own order, from its blocks\n"
               "alone. With -l or -r the first block of each entry is fetched too.",
    .examples = "blockfetch ls CID/docs\n"
                "blockfetch ls -lr CID",
    .options =
        (const struct command_option[]){
            { "long", 'l', NULL, "Show each entry's CID, type and size" },
            { "recursive", 'r', NULL, "List the whole tree, by path" },
            { 0 },
        },
    .min_arguments = 1,
    .max_arguments = 1,
    .needs = NEEDS_NETWORK,
    .run = run_ls,
};
