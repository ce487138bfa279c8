// An error as {"error": MESSAGE, "status": NUMBER}.
#pragma once

#include "runtime/base/error.h"

#include <jansson.h>
#include <stdint.h>

json_t *error_to_json(const struct error *error);
void error_of_json(const json_t *json, struct error *error);
// STATUS_FAILED for a number that is no failure's.
enum status failure_status(uint64_t number);
