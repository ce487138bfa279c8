#include "cli/files/glob_search.h"

#include <string.h>

struct glob_search {
    struct filter *filter;
    const struct string_list *ref_path;
    bool is_over, is_incomplete;
};

// With a NULL directory, anywhere.
static bool awaits_match(struct filter *filter, const char *directory)
{
    for (size_t i = 0; i < filter->include.count; i++) {
        struct path_glob *glob = &filter->include.items[i];
        if (!glob->has_matched && (directory == NULL || path_glob_may_cover(glob, directory)))
            return true;
    }
    for (size_t i = 0; i < filter->exclude.count; i++) {
        struct path_glob *glob = &filter->exclude.items[i];
        if (!glob->has_matched && glob->unsupported != NULL &&
            (directory == NULL || path_glob_may_cover(glob, directory)))
            return true;
    }
    return false;
}

// False if it is excluded.
static bool try_globs(struct filter *filter, const char *path, bool is_directory)
{
    if (path_globs_match(&filter->exclude, path, is_directory))
        return false;
    path_globs_match(&filter->include, path, is_directory);
    return true;
}

static const char *path_of(struct filter *filter, const struct entry *entry)
{
    return filter_path(filter, entry->parent, (const char *)entry->name.data);
}

static enum walk_choice choose_entry(void *context, struct entry *entry, struct error *error)
{
    (void)error;
    struct filter *filter = ((struct glob_search *)context)->filter;
    if (entry->parent == NULL)
        return entry->cid->codec == CODEC_RAW ? CHOOSE_UNFETCHED : CHOOSE_FETCH;
    const char *path = path_of(filter, entry);
    return try_globs(filter, path, false) && entry->cid->codec == CODEC_DAG_PB &&
                   awaits_match(filter, path)
               ? CHOOSE_FETCH
               : CHOOSE_SKIP;
}

static bool visit(void *context, struct reader *reader, const struct read_item *item,
                  struct error *error)
{
    struct glob_search *search = context;
    struct entry *entry = item->entry;
    search->is_incomplete |= item->event == READ_MISSING;
    const bool is_directory = entry->type == ENTRY_DIRECTORY;
    if (item->event == READ_ENTER && entry->parent == NULL && !is_directory) {
        const struct string_list *names = search->ref_path;
        try_globs(search->filter, basename((const char *)entry->name.data), false);
        if (names->count > 0)
            try_globs(search->filter, names->items[names->count - 1], false);
    } else if (item->event == READ_ENTER && entry->parent != NULL) {
        if (is_directory && !try_globs(search->filter, path_of(search->filter, entry), true))
            reader_prune(reader, entry);
    }
    search->is_over = !awaits_match(search->filter, NULL);
    return !search->is_over || FAIL(error, STATUS_OK, "every glob has matched");
}

bool glob_search(struct resolved_ref *content, struct filter *filter, const char *label,
                 bool keep_going, struct error *error)
{
    static const struct read_hooks hooks = { .choose_entry = choose_entry };
    struct glob_search search = { .filter = filter, .ref_path = &content->ref.path };
    if (!awaits_match(filter, NULL))
        return true;
    if (!resolved_ref_read(content,
                           (struct read_options){ .name = label,
                                                  .levels = READ_ALL_LEVELS,
                                                  .keep_going = keep_going,
                                                  .hooks = &hooks,
                                                  .context = &search },
                           &(struct read_visitor){ .visit = visit }, error))
        return search.is_over;
    if (!path_globs_check(&filter->include, "--include", error))
        return false;
    for (size_t i = 0; i < filter->include.count && !search.is_incomplete; i++)
        if (!filter->include.items[i].has_matched)
            return FAIL(error, STATUS_NOT_FOUND, "--include '%s' matches nothing in %s%s",
                        filter->include.items[i].text, content->name,
                        filter->exclude.count > 0 ? " that is not excluded" : "");
    return true;
}
