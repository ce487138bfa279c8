#include "cli/files/filter.h"

#include "runtime/base/memory.h"

#include <limits.h>
#include <stdlib.h>

bool filter_is_empty(const struct filter *filter)
{
    return filter->include.count == 0 && filter->exclude.count == 0;
}

void filter_init(struct filter *filter, const struct string_list *include,
                 const struct string_list *exclude, const char *root)
{
    *filter = (struct filter){ 0 };
    path_globs_init(&filter->include, include, root);
    path_globs_init(&filter->exclude, exclude, root);
}

void filter_fini(struct filter *filter)
{
    path_globs_fini(&filter->include);
    path_globs_fini(&filter->exclude);
    buffer_fini(&filter->path);
}

const char *filter_path(struct filter *filter, const struct entry *directory, const char *name)
{
    const struct entry *root = directory;
    while (root->parent != NULL)
        root = root->parent;
    filter->path.length = 0;
    entry_path(directory, &filter->path);
    buffer_printf(&filter->path, "/%s", name);
    return buffer_string(&filter->path) + root->name.length + 1;
}

static enum selection select_path(struct filter *filter, const char *path, enum selection inherited,
                                  bool is_directory)
{
    if (path_globs_match(&filter->exclude, path, is_directory))
        return EXCLUDED;
    if (inherited == SELECTED || path_globs_match(&filter->include, path, is_directory))
        return SELECTED;
    return is_directory && path_globs_lead_through(&filter->include, path) ? UNSELECTED : EXCLUDED;
}

enum selection filter_select_name(struct filter *filter, const struct entry *directory,
                                  enum selection inherited, const char *name, bool is_directory)
{
    if (directory == NULL || filter_is_empty(filter))
        return filter->include.count == 0 ? SELECTED : UNSELECTED;
    return select_path(filter, filter_path(filter, directory, name), inherited, is_directory);
}

enum selection filter_select_entry(struct filter *filter, const struct entry *entry,
                                   enum selection inherited, bool is_directory)
{
    return filter_select_name(filter, entry->parent, inherited, (const char *)entry->name.data,
                              is_directory);
}

enum selection filter_guess_entry(struct filter *filter, const struct entry *entry,
                                  enum selection inherited)
{
    const enum selection as_file = filter_select_entry(filter, entry, inherited, false);
    return as_file == SELECTED || entry->cid->codec != CODEC_DAG_PB
               ? as_file
               : filter_select_entry(filter, entry, inherited, true);
}

static enum selection selection_above(struct filter *filter, const char *path)
{
    bool is_selected = filter->include.count == 0;
    for (const char *slash = strchr(path, '/'); slash != NULL && !is_selected;
         slash = strchr(slash + 1, '/')) {
        char *above = view_copy_string(view_of(path, (size_t)(slash - path)));
        is_selected = path_globs_match(&filter->include, above, true);
        free(above);
    }
    return is_selected ? SELECTED : UNSELECTED;
}

bool filter_selects_local(struct filter *filter, struct safe_path *entry, const char *path,
                          bool is_directory)
{
    const enum selection selection =
        select_path(filter, path, selection_above(filter, path), is_directory);
    struct buffer names = { 0 };
    if (selection != UNSELECTED || strlen(path) >= PATH_MAX || !safe_path_list(entry, &names))
        names.length = 0;
    bool selects = selection == SELECTED;
    NAMES_EACH (name, &names) {
        struct stat status;
        if (selects || name[0] == '.' ||
            fstatat(safe_path_fd(entry), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct safe_path *inner = safe_path_new(entry, name, OPEN_DIRECTORY);
        char *inner_path = memory_printf("%s/%s", path, name);
        selects = filter_selects_local(filter, inner, inner_path, S_ISDIR(status.st_mode));
        free(inner_path);
        safe_path_free(inner);
    }
    buffer_fini(&names);
    return selects;
}
