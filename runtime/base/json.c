#include "runtime/base/json.h"

static size_t count_parts(struct view text)
{
    size_t count = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.length; i++) {
        const uint8_t byte = text.data[i];
        if (byte == '\\')
            i++;
        else if (byte == '"')
            in_string = !in_string;
        else if (!in_string && (byte == '[' || byte == '{' || byte == ','))
            count++;
    }
    return count;
}

json_t *json_parse_bounded(struct view text, size_t flags, struct error *error)
{
    if (count_parts(text) > JSON_MAX_PARTS) {
        error_set(error, STATUS_INVALID, "its arrays, objects and commas are over the limit of %d",
                  JSON_MAX_PARTS);
        return NULL;
    }
    json_error_t fault;
    json_t *root =
        json_loadb(text.length > 0 ? (const char *)text.data : "", text.length, flags, &fault);
    if (root == NULL)
        error_set(error, STATUS_INVALID, "%s", fault.text);
    return root;
}
