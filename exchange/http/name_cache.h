// The addresses of HTTP hosts, kept for a short time, so that a thousand requests make one query.
#pragma once

#include "runtime/base/table.h"
#include "runtime/net/dns.h"

struct name_cache {
    struct runtime *runtime;
    struct dns *dns;
    struct table names;
};

struct name_waiter {
    struct link link;
    // May run inside name_cache_find, and must not call into the cache.
    void (*resolved)(struct name_waiter *waiter, const struct dns_answer *answer);
};

// `host` is a name or an IP.
void name_cache_find(struct name_cache *cache, const char *host, struct name_waiter *waiter);
// The host may have moved: the next request asks DNS again.
void name_cache_forget(struct name_cache *cache, const char *host);
// Does nothing unless it is waiting. The last waiter takes the query with it.
void name_waiter_cancel(struct name_waiter *waiter);
void name_cache_fini(struct name_cache *cache);
