#include "exchange/routing/delegated/router_backoff.h"

#include "exchange/http/url.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_ROUTERS = 256 }; // beyond it, the oldest is forgotten

struct router_wait {
    struct table_entry entry;
    uint64_t until_ms;
    struct error refusal;
    char base_url[];
};

static void forget(struct router_backoff *backoff, struct router_wait *wait)
{
    table_remove(&backoff->by_url, &wait->entry);
    free(wait);
}

void router_backoff_fini(struct router_backoff *backoff)
{
    TABLE_EACH (struct router_wait, wait, &backoff->by_url, entry)
        forget(backoff, wait);
}

void router_backoff_add(struct router_backoff *backoff, const char *url, uint64_t until_ms,
                        const struct error *refusal)
{
    const struct view base = http_url_base(url);
    struct router_wait *wait = TABLE_FIND(&backoff->by_url, base, struct router_wait, entry);
    if (wait != NULL)
        forget(backoff, wait);
    else if (table_count(&backoff->by_url) == MAX_ROUTERS)
        forget(backoff, TABLE_FIRST(&backoff->by_url, struct router_wait, entry));
    wait = memory_zeroed(1, sizeof *wait + base.length);
    wait->until_ms = until_ms;
    wait->refusal = *refusal;
    memcpy(wait->base_url, base.data, base.length);
    table_add(&backoff->by_url, &wait->entry, view_of(wait->base_url, base.length));
}

const struct error *router_backoff_find(const struct router_backoff *backoff, const char *url,
                                        uint64_t now_ms)
{
    const struct router_wait *wait =
        TABLE_FIND(&backoff->by_url, http_url_base(url), struct router_wait, entry);
    return wait != NULL && now_ms < wait->until_ms ? &wait->refusal : NULL;
}
