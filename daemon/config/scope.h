// A fetch's scope as the settings and the proxy variables give it, and as it travels with a request
// or is kept with a job. The JSON may hold passwords: never show it.
#pragma once

#include "daemon/config/config.h"
#include "exchange/exchange.h"

void scope_of_config(const struct config *config, struct fetch_scope *scope);
json_t *scope_to_json(const struct fetch_scope *scope);
// The scope must be finished whether or not this succeeds.
MUST_CHECK bool scope_of_json(const json_t *json, struct fetch_scope *scope, struct error *error);
