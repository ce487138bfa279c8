// Reading the members of a JSON object. One that is absent, or of another type, is empty.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

static inline const char *field_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? text : "";
}

static inline uint64_t field_number(const json_t *object, const char *name)
{
    const json_int_t number = json_integer_value(json_object_get(object, name));
    return number > 0 ? (uint64_t)number : 0;
}

static inline bool field_is_true(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

static inline void field_set_number(json_t *object, const char *name, uint64_t number)
{
    json_object_set_new(object, name, json_integer((json_int_t)number));
}
