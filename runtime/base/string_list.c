#include "runtime/base/string_list.h"

#include "runtime/base/memory.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

void string_list_add(struct string_list *list, struct view text)
{
    list->items = memory_grow(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = view_copy_string(text);
}

bool string_list_contains(const struct string_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) == 0)
            return true;
    }
    return false;
}

void string_list_fini(struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct string_list){ 0 };
}

void string_list_merge(struct string_list *list, const struct string_list *others)
{
    for (size_t i = 0; i < others->count; i++) {
        if (!string_list_contains(list, others->items[i]))
            string_list_add(list, view_of_string(others->items[i]));
    }
}

json_t *string_list_to_json(const struct string_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, string_to_json(list->items[i]));
    return array;
}

void string_list_add_json(struct string_list *list, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        if (json_is_string(item))
            string_list_add(list, view_of_string(json_string_value(item)));
    }
}
