// A request's query, read as Kubo reads it: each "arg" is an argument, and the rest are options.
#pragma once

#include "runtime/base/string_list.h"

// All zeroes is none.
struct rpc_arguments {
    struct string_list values;
    struct string_list options; // names and values in turn
};

// Adds what the query has. Every failure here is STATUS_USAGE.
MUST_CHECK bool arguments_parse(struct rpc_arguments *arguments, struct view query,
                                struct error *error);
void arguments_fini(struct rpc_arguments *arguments);
// Decodes one name or value of a query, in place of what `out` held.
MUST_CHECK bool query_value_decode(struct view text, struct buffer *out, struct error *error);

// Clients rely on unknown options being ignored, so only these are checked. Each is a list with
// spaces between, or NULL.
struct option_rules {
    const char *flags, *numbers;
    // NAME=VALUE for an option that may have that value alone, or NAME for one that must be absent.
    const char *unsupported;
};

MUST_CHECK bool arguments_check(const struct rpc_arguments *arguments,
                                const struct option_rules *rules, struct error *error);

// NULL if it is absent.
const char *option_text(const struct rpc_arguments *arguments, const char *name);
// Leaves `duration_ms` as it is if the option is absent.
MUST_CHECK bool option_duration(const struct rpc_arguments *arguments, const char *name,
                                uint64_t *duration_ms, struct error *error);
// For options that have been checked.
bool option_flag(const struct rpc_arguments *arguments, const char *name, bool if_absent);
int64_t option_number(const struct rpc_arguments *arguments, const char *name, int64_t if_absent);
