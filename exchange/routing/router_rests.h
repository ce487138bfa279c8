// The routers that have asked to be left alone for a while, with Retry-After. All zeroes is none.
#pragma once

#include "runtime/error.h"
#include "runtime/table.h"

struct router_rests {
    struct table by_url;
};

void router_rests_fini(struct router_rests *rests);
void router_rests_add(struct router_rests *rests, const char *url, uint64_t until_ms,
                      const struct error *refusal);
// What the router said, or NULL if it may be asked.
const struct error *router_rests_find(const struct router_rests *rests, const char *url,
                                      uint64_t now_ms);
