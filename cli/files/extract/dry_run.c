#include "cli/files/extract/dry_run.h"

#include <stdlib.h>
#include <string.h>

// An entry's context is its selection.
static enum selection inherited_selection(const struct entry *entry)
{
    return entry->parent != NULL ? *(enum selection *)entry->parent->context : SELECTED;
}

static enum walk_choice choose_entry(void *context, struct entry *entry, struct error *error)
{
    (void)error;
    struct plan *plan = context;
    const enum selection guess =
        filter_guess_entry(plan->rules.filter, entry, inherited_selection(entry));
    if (guess == EXCLUDED || !plan_includes(plan, entry))
        return CHOOSE_SKIP;
    entry->context = NEW(enum selection);
    if (entry->cid->codec == CODEC_RAW)
        return CHOOSE_UNFETCHED;
    return guess == UNSELECTED && entry->parent != NULL ? CHOOSE_LINKS_ONLY : CHOOSE_FETCH;
}

static void release_entry(void *context, struct entry *entry)
{
    (void)context;
    free(entry->context);
}

static void list(const struct plan *plan, const char *action, const char *path)
{
    plan->rules.observer->result(json_set_name(json_object(), action, view_of_string(path)),
                                 "%s %s", action, path);
}

static bool visit(void *context, struct reader *reader, const struct read_item *item,
                  struct error *error)
{
    struct plan *plan = context;
    struct entry *entry = item->entry;
    if (item->event != READ_ENTER && item->event != READ_MISSING)
        return true;
    const bool is_directory = entry->type == ENTRY_DIRECTORY;
    enum selection *selection = entry->context;
    *selection =
        filter_select_entry(plan->rules.filter, entry, inherited_selection(entry), is_directory);
    if (*selection == EXCLUDED) {
        reader_prune(reader, entry);
        return true;
    }
    if (entry->type == ENTRY_OTHER)
        return refuse_other_entry(entry, error);
    struct buffer path = { 0 };
    entry_path(entry, &path);
    const bool is_replaced = fingerprint_set_contains(&plan->replaced, buffer_view(&path));
    const bool is_there = is_directory && plan_passes_through(plan, buffer_view(&path));
    buffer_printf(&path, "%s", is_directory ? "/" : "");
    if (item->event == READ_MISSING)
        list(plan, "missing", buffer_string(&path));
    else if (is_replaced || (!is_there && (*selection == SELECTED || !is_directory)))
        list(plan, is_replaced ? "replace" : "write", buffer_string(&path));
    buffer_fini(&path);
    return true;
}

bool dry_run_list(struct resolved_ref *content, struct plan *plan, bool keep_going,
                  struct error *error)
{
    static const struct read_hooks hooks = { .choose_entry = choose_entry,
                                             .release = release_entry };
    NAMES_EACH (path, &plan->deletions)
        list(plan, "delete", path);
    return resolved_ref_read(content,
                             (struct read_options){ .name = plan->rules.label,
                                                    .levels = READ_ALL_LEVELS,
                                                    .keep_going = keep_going,
                                                    .hooks = &hooks,
                                                    .context = plan },
                             &(struct read_visitor){ .visit = visit }, error);
}
