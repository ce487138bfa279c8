#include "exchange/routing/delegated/router_backoff.h"

#include "exchange/http/url.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_RESTS = 256 }; // beyond it, the oldest is forgotten

struct rest {
    struct table_entry entry;
    uint64_t until_ms;
    struct error refusal;
    char base_url[];
};

static void forget(struct router_backoff *rests, struct rest *rest)
{
    table_remove(&rests->by_url, &rest->entry);
    free(rest);
}

void router_backoff_fini(struct router_backoff *rests)
{
    TABLE_EACH (struct rest, rest, &rests->by_url, entry)
        forget(rests, rest);
}

void router_backoff_add(struct router_backoff *rests, const char *url, uint64_t until_ms,
                        const struct error *refusal)
{
    const struct view base = http_url_base(url);
    struct rest *rest = TABLE_FIND(&rests->by_url, base, struct rest, entry);
    if (rest != NULL)
        forget(rests, rest);
    else if (table_count(&rests->by_url) == MAX_RESTS)
        forget(rests, TABLE_FIRST(&rests->by_url, struct rest, entry));
    rest = memory_zeroed(1, sizeof *rest + base.length);
    rest->until_ms = until_ms;
    rest->refusal = *refusal;
    memcpy(rest->base_url, base.data, base.length);
    table_add(&rests->by_url, &rest->entry, view_of(rest->base_url, base.length));
}

const struct error *router_backoff_find(const struct router_backoff *rests, const char *url,
                                        uint64_t now_ms)
{
    const struct rest *rest = TABLE_FIND(&rests->by_url, http_url_base(url), struct rest, entry);
    return rest != NULL && now_ms < rest->until_ms ? &rest->refusal : NULL;
}
