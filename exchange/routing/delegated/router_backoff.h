// The routers that have asked to be left alone for a while, with Retry-After. All zeroes is none.
#pragma once

#include "runtime/base/error.h"
#include "runtime/base/table.h"
#include "runtime/net/proxy.h"

struct router_backoff {
    struct table by_url;
};

void router_backoff_fini(struct router_backoff *backoff);
void router_backoff_add(struct router_backoff *backoff, const char *url,
                        const struct proxies *proxies, uint64_t until_ms,
                        const struct error *refusal);
// What the router said, or NULL if it may be asked.
const struct error *router_backoff_find(const struct router_backoff *backoff, const char *url,
                                        const struct proxies *proxies, uint64_t now_ms);
