#include "exchange/routing/delegated/router_backoff.h"

#include "exchange/http/url.h"

#include <stdlib.h>

enum { MAX_ROUTERS = 256 }; // beyond it, the oldest is forgotten

struct router_wait {
    struct table_entry entry;
    uint64_t until_ms;
    struct error refusal;
    struct buffer key;
};

static void forget(struct router_backoff *backoff, struct router_wait *wait)
{
    table_remove(&backoff->by_url, &wait->entry);
    buffer_fini(&wait->key);
    free(wait);
}

// A router that refuses one proxy's address may well answer another's.
static struct buffer key_of(const char *url, const struct proxies *proxies)
{
    struct buffer key = { 0 };
    proxies_append_key(proxies, &key);
    buffer_append(&key, http_url_base(url));
    return key;
}

void router_backoff_fini(struct router_backoff *backoff)
{
    TABLE_EACH (struct router_wait, wait, &backoff->by_url, entry)
        forget(backoff, wait);
}

void router_backoff_add(struct router_backoff *backoff, const char *url,
                        const struct proxies *proxies, uint64_t until_ms,
                        const struct error *refusal)
{
    const struct buffer key = key_of(url, proxies);
    struct router_wait *wait =
        TABLE_FIND(&backoff->by_url, buffer_view(&key), struct router_wait, entry);
    if (wait != NULL)
        forget(backoff, wait);
    else if (table_count(&backoff->by_url) == MAX_ROUTERS)
        forget(backoff, TABLE_FIRST(&backoff->by_url, struct router_wait, entry));
    wait = NEW(struct router_wait);
    *wait = (struct router_wait){ .until_ms = until_ms, .refusal = *refusal, .key = key };
    table_add(&backoff->by_url, &wait->entry, buffer_view(&wait->key));
}

const struct error *router_backoff_find(const struct router_backoff *backoff, const char *url,
                                        const struct proxies *proxies, uint64_t now_ms)
{
    struct buffer key = key_of(url, proxies);
    const struct router_wait *wait =
        TABLE_FIND(&backoff->by_url, buffer_view(&key), struct router_wait, entry);
    buffer_fini(&key);
    return wait != NULL && now_ms < wait->until_ms ? &wait->refusal : NULL;
}
