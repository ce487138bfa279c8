#include "runtime/base/error_json.h"

#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

json_t *error_to_json(const struct error *error)
{
    return json_pack("{so si}", "error", string_to_json(error->message), "status", error->status);
}

enum status failure_status(uint64_t number)
{
    return number > STATUS_OK && number <= STATUS_STORAGE ? (enum status)number : STATUS_FAILED;
}

void error_of_json(const json_t *json, struct error *error)
{
    error_set(error, failure_status(field_number(json, "status")), "%s", field_text(json, "error"));
}
