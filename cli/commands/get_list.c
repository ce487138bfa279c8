#include "cli/commands/get_list.h"

#include "blockstore/unixfs/ref.h"
#include "cli/files/local_path.h"
#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

static char *path_below(const char *directory, const char *path)
{
    if (directory == NULL || path[0] == '/')
        return memory_copy_string(path);
    return memory_printf("%s%s%s", directory,
                         text_ends_with(view_of_string(directory), "/") ? "" : "/", path);
}

char *default_output(const char *ref, const char *cid, const char *directory)
{
    struct ref parsed;
    struct error ignored;
    char *text = view_copy_string(text_trim(view_of_string(ref)));
    char *trimmed = local_path_trim(text);
    const char *name = basename(trimmed); // of a pin, or of a path below one
    const bool is_parsed = ref_parse(text, &parsed, &ignored);
    struct cid_text root;
    if (is_parsed && parsed.path.count > 0)
        name = parsed.path.items[parsed.path.count - 1];
    else if (is_parsed && parsed.name == NULL)
        name = (root = cid_format(&parsed.root), root.text);
    else if (is_parsed || strspn(name, ".") == strlen(name))
        name = cid;
    char *path = name != NULL ? path_below(directory, name) : NULL;
    ref_fini(&parsed);
    free(trimmed);
    free(text);
    return path;
}

static bool add_line(struct get_list *list, struct view line, size_t number, const char *directory,
                     struct error *error)
{
    line = text_trim(line);
    if (line.length == 0 || line.data[0] == '#')
        return true;
    if (memchr(line.data, '\0', line.length) != NULL)
        return FAIL(error, STATUS_USAGE, "it holds a NUL; the list must be UTF-8 text");
    if (memchr(line.data, '\r', line.length) != NULL)
        return FAIL(error, STATUS_USAGE, "it holds a carriage return; lines end in LF or CRLF");
    const uint8_t *tab = memchr(line.data, '\t', line.length);
    const size_t ref_length = tab != NULL ? (size_t)(tab - line.data) : line.length;
    const struct view out = text_trim(view_of(line.data + ref_length, line.length - ref_length));
    if (out.length > 0 && memchr(out.data, '\t', out.length) != NULL)
        return FAIL(error, STATUS_USAGE, "it has more than a REF, a tab and an OUT");
    if (view_equal(out, view_of_string("-")))
        return FAIL(error, STATUS_USAGE, "a list cannot be written to stdout");

    list->items = memory_grow(list->items, list->count, sizeof *list->items);
    struct listed_get *item = &list->items[list->count++];
    *item = (struct listed_get){ .ref = view_copy_string(text_trim(view_of(line.data, ref_length))),
                                 .line = number };
    char *given = view_copy_string(out);
    char *expanded = local_path_expand(given);
    item->path = out.length > 0 ? path_below(directory, expanded)
                                : default_output(item->ref, NULL, directory);
    item->resolved_path =
        item->path != NULL ? local_path_resolve(item->path) : memory_printf("?%s/", item->ref);
    struct buffer names = { 0 };
    const bool is_inside =
        directory == NULL || expanded[0] == '/' || local_path_append_names(&names, expanded);
    buffer_fini(&names);
    free(expanded);
    free(given);
    return is_inside || FAIL(error, STATUS_USAGE, "its output climbs out of %s", directory);
}

static int by_line(const void *a, const void *b)
{
    const struct listed_get *first = a;
    const struct listed_get *second = b;
    return (first->line > second->line) - (first->line < second->line);
}

static int by_path(const void *a, const void *b)
{
    const int order = strcmp(((const struct listed_get *)a)->resolved_path,
                             ((const struct listed_get *)b)->resolved_path);
    return order != 0 ? order : by_line(a, b);
}

static void item_fini(struct listed_get *item)
{
    free(item->ref);
    free(item->path);
    free(item->resolved_path);
}

// Sorted, a path comes just before all that start with it.
static bool settle_clashes(struct get_list *list, struct error *error)
{
    qsort(list->items, list->count, sizeof *list->items, by_path);
    bool is_sound = true;
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        const struct listed_get *before = &list->items[kept - 1];
        struct listed_get *item = &list->items[i];
        const size_t length = strlen(before->resolved_path);
        const bool clashes = strncmp(item->resolved_path, before->resolved_path, length) == 0;
        const bool is_same = clashes && item->resolved_path[length] == '\0';
        if (is_same && strcmp(item->ref, before->ref) == 0) {
            item_fini(item);
            continue;
        }
        if (clashes && is_sound && item->path != NULL)
            is_sound =
                FAIL(error, STATUS_USAGE,
                     "line %zu: its output %s is %s that of line %zu; give it another after a tab",
                     item->line, item->path, is_same ? "also" : "inside", before->line);
        list->items[kept++] = *item;
    }
    list->count = kept;
    qsort(list->items, list->count, sizeof *list->items, by_line);
    return is_sound;
}

bool get_list_parse(struct get_list *list, struct view text, const char *directory,
                    struct error *error)
{
    text = text_skip_bom(text);
    for (size_t number = 1; text.length > 0; number++) {
        struct view line = text;
        if (!view_take_line(&text, &line))
            text.length = 0;
        if (!add_line(list, line, number, directory, error))
            return FAIL_WITHIN(error, "line %zu", number);
    }
    return list->count == 0 || settle_clashes(list, error);
}

void get_list_fini(struct get_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        item_fini(&list->items[i]);
    free(list->items);
}
