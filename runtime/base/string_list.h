// An owned list of strings. All zeroes is empty.
#pragma once

#include "runtime/base/bytes.h"

#include <jansson.h>

struct string_list {
    char **items;
    size_t count;
};

void string_list_add(struct string_list *list, struct view text);
// Adds those that it lacks.
void string_list_merge(struct string_list *list, const struct string_list *others);
bool string_list_contains(const struct string_list *list, const char *text);
void string_list_fini(struct string_list *list);

json_t *string_list_to_json(const struct string_list *list);
// Adds the strings of a JSON array.
void string_list_add_json(struct string_list *list, const json_t *array);
