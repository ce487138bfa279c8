// Which requests a GET of /pins asks for.
#pragma once

#include "daemon/api/arguments.h"
#include "daemon/core/pin_requests.h"

enum { PIN_FILTER_MAX_CIDS = 10, PIN_FILTER_MAX_LIMIT = 1000 };

extern const char *const request_status_names[REQUEST_FAILED + 1];

// All zeroes can be finished.
struct pin_filter {
    uint64_t before_ms, after_ms; // neither is included
    size_t limit;
    bool statuses[REQUEST_FAILED + 1];
    struct cid cids[PIN_FILTER_MAX_CIDS];
    size_t cid_count;
    const char *name; // borrowed, or NULL
    bool ignores_case, is_partial;
    json_t *meta;
};

// Fails with STATUS_USAGE.
MUST_CHECK bool pin_filter_parse(struct pin_filter *filter, const struct rpc_arguments *options,
                                 struct error *error);
void pin_filter_fini(struct pin_filter *filter);
// By all but its time and its status.
bool pin_filter_matches(const struct pin_filter *filter, const struct pinning_request *request);
