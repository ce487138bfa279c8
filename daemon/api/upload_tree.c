#include "daemon/api/upload_tree.h"

#include "blockstore/unixfs/reader.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PATH_BYTES = 8192 };

bool upload_path_clean(struct buffer *path, struct error *error)
{
    if (path->length > MAX_PATH_BYTES)
        return FAIL(error, STATUS_USAGE, "an entry's path is over %d bytes", MAX_PATH_BYTES);
    char *steps = memory_copy_string(buffer_string(path));
    path->length = 0;
    size_t depth = 0;
    bool leads_up = false;
    for (char *rest = steps, *step; (step = strsep(&rest, "/")) != NULL;) {
        leads_up |= strcmp(step, "..") == 0;
        if (step[0] != '\0' && strcmp(step, ".") != 0)
            buffer_printf(path, "%s%s", depth++ > 0 ? "/" : "", step);
    }
    free(steps);
    if (leads_up)
        return FAIL(error, STATUS_USAGE, "the path \"%s\" has a step \"..\"", buffer_string(path));
    return depth < READ_MAX_DIRECTORY_DEPTH ||
           FAIL(error, STATUS_USAGE, "directories are nested more than %d deep",
                READ_MAX_DIRECTORY_DEPTH);
}

// NULL for the top.
static struct upload_directory *parent_of(struct upload_tree *tree, struct view path,
                                          struct view *name)
{
    const uint8_t *slash = memrchr(path.data, '/', path.length);
    const size_t length = slash != NULL ? (size_t)(slash - path.data) : 0;
    const size_t name_at = length + (slash != NULL);
    *name = view_after(path, name_at);
    return slash != NULL || (tree->is_wrapped && path.length > 0)
               ? upload_tree_directory(tree, view_of(path.data, length))
               : NULL;
}

struct upload_directory *upload_tree_directory(struct upload_tree *tree, struct view path)
{
    struct upload_directory *directory =
        TABLE_FIND(&tree->by_path, path, struct upload_directory, entry);
    if (directory != NULL)
        return directory;
    directory = memory_zeroed(1, sizeof *directory + path.length + 1);
    memcpy(directory->path, path.data, path.length);
    table_add(&tree->by_path, &directory->entry, view_of(directory->path, path.length));
    tree->bytes += sizeof *directory + path.length;
    struct view name;
    directory->parent = parent_of(tree, path, &name);
    if (directory->parent != NULL)
        list_append(&directory->parent->children, &directory->link);
    else
        tree->top = directory;
    return directory;
}

void upload_tree_attach(struct upload_tree *tree, struct view path, const struct imported *entry)
{
    struct view name;
    struct upload_directory *parent = parent_of(tree, path, &name);
    if (parent != NULL)
        directory_builder_add(&parent->builder, name, entry);
    tree->bytes += name.length + cid_bytes(&entry->cid).length;
}

struct upload_directory *upload_tree_deepest(const struct upload_tree *tree)
{
    struct upload_directory *directory = tree->top;
    while (directory != NULL && directory->children.count > 0)
        directory = LIST_FIRST_OF(&directory->children, struct upload_directory, link);
    return directory;
}

void upload_tree_remove(struct upload_tree *tree, struct upload_directory *directory)
{
    if (directory == tree->top)
        tree->top = NULL;
    list_remove(&directory->link);
    table_remove(&tree->by_path, &directory->entry);
    directory_builder_fini(&directory->builder);
    free(directory);
}

void upload_tree_fini(struct upload_tree *tree)
{
    while (tree->top != NULL)
        upload_tree_remove(tree, upload_tree_deepest(tree));
}
