#include "cli/files/extract/plan.h"

#include <stdlib.h>
#include <string.h>

struct extras {
    struct table_entry by_path;
    struct buffer path, names;
};

static struct view path_of(struct plan *plan, const struct entry *entry)
{
    plan->path.length = 0;
    entry_path(entry, &plan->path);
    return buffer_view(&plan->path);
}

static void add_extra(struct plan *plan, const struct entry *directory, const char *name)
{
    const struct view path = path_of(plan, directory);
    struct extras *extras = TABLE_FIND(&plan->extras, path, struct extras, by_path);
    if (extras == NULL) {
        extras = NEW(struct extras);
        buffer_append(&extras->path, path);
        table_add(&plan->extras, &extras->by_path, buffer_view(&extras->path));
    }
    buffer_append(&extras->names, view_of(name, strlen(name) + 1));
}

static bool check_allowed(const struct plan *plan, const struct difference *difference,
                          struct error *error)
{
    // Whoever took -o for a directory to save into must not be told just to delete it.
    if (difference->kind == DIFFERENCE_TYPE && !plan->may_delete)
        return FAIL(error, STATUS_INVALID,
                    "already exists and %s; give -o a new path for the content itself, or delete "
                    "what is there with --update --delete",
                    difference->why);
    if (difference->kind == DIFFERENCE_CONTENT && !plan->may_update)
        return FAIL(error, STATUS_INVALID,
                    "already exists and differs (it %s); --update replaces it", difference->why);
    if (difference->kind == DIFFERENCE_EXTRA && !plan->may_update && difference->extra[0] != '.')
        return FAIL(error, STATUS_INVALID,
                    "already exists and differs (\"%s\" %s); --update writes into it all the same",
                    difference->extra, difference->why);
    return true;
}

bool plan_add(void *context, const struct difference *difference, struct error *error)
{
    struct plan *plan = context;
    if (!check_allowed(plan, difference, error))
        return false;
    if ((difference->kind == DIFFERENCE_METADATA && !plan->may_update) ||
        (difference->kind == DIFFERENCE_EXTRA && !plan->may_delete))
        return true;
    if (difference->kind == DIFFERENCE_EXTRA)
        add_extra(plan, difference->entry, difference->extra);
    const struct entry *entry = difference->entry;
    while (entry != NULL && fingerprint_set_add(&plan->paths, path_of(plan, entry)))
        entry = entry->parent;
    return true;
}

bool plan_includes(struct plan *plan, const struct entry *entry)
{
    return fingerprint_set_contains(&plan->paths, path_of(plan, entry));
}

struct view plan_extras(struct plan *plan, const struct entry *directory)
{
    if (table_count(&plan->extras) == 0)
        return view_of(NULL, 0);
    const struct extras *extras =
        TABLE_FIND(&plan->extras, path_of(plan, directory), struct extras, by_path);
    return extras != NULL ? buffer_view(&extras->names) : view_of(NULL, 0);
}

void plan_fini(struct plan *plan)
{
    TABLE_EACH (struct extras, extras, &plan->extras, by_path) {
        table_remove(&plan->extras, &extras->by_path);
        buffer_fini(&extras->path);
        buffer_fini(&extras->names);
        free(extras);
    }
    fingerprint_set_fini(&plan->paths);
    buffer_fini(&plan->path);
}
