#include "exchange/http/name_cache.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_NAMES = 128, // beyond it, the oldest answers are dropped
    ANSWER_LIFE_MS = 60 * 1000,
    FAILURE_LIFE_MS = 5 * 1000,
};

struct cached_name {
    struct table_entry entry;
    struct name_cache *cache;
    char *name;
    struct dns_query *query; // NULL once answered
    struct list waiters;
    uint64_t expires_ms;
    struct dns_answer answer;
    struct sockaddr_storage *addresses;
    struct error error;
};

static void forget(struct cached_name *cached)
{
    if (cached->query != NULL)
        dns_cancel(cached->query);
    table_remove(&cached->cache->names, &cached->entry);
    free(cached->addresses);
    free(cached->name);
    free(cached);
}

static void on_answer(void *context, const struct dns_answer *answer)
{
    struct cached_name *cached = context;
    cached->query = NULL;
    cached->expires_ms = runtime_now_ms(cached->cache->runtime) +
                         (answer->error == NULL ? ANSWER_LIFE_MS : FAILURE_LIFE_MS);
    if (answer->error == NULL) {
        const size_t size = answer->address_count * sizeof *answer->addresses;
        cached->addresses = memcpy(memory_allocate(size), answer->addresses, size);
        cached->answer.addresses = cached->addresses;
        cached->answer.address_count = answer->address_count;
    } else {
        cached->error = *answer->error;
        cached->answer.error = &cached->error;
    }
    while (cached->waiters.count > 0) {
        struct name_waiter *waiter = LIST_POP(&cached->waiters, struct name_waiter, link);
        waiter->resolved(waiter, &cached->answer);
    }
}

static struct cached_name *look_up(struct name_cache *cache, const char *name)
{
    TABLE_EACH (struct cached_name, oldest, &cache->names, entry) {
        if (table_count(&cache->names) < MAX_NAMES)
            break;
        if (oldest->query == NULL)
            forget(oldest);
    }
    struct cached_name *cached = NEW(struct cached_name);
    cached->cache = cache;
    cached->name = memory_copy_string(name);
    cached->query = dns_find_addresses(cache->dns, name, AF_UNSPEC, on_answer, cached);
    table_add(&cache->names, &cached->entry, view_of_string(cached->name));
    return cached;
}

void name_cache_find(struct name_cache *cache, const char *host, struct name_waiter *waiter)
{
    // RFC 6761. A Kubo gateway that is asked as localhost redirects to CID.ipfs.localhost.
    const char *last_dot = strrchr(host, '.');
    if (last_dot != NULL && strcasecmp(last_dot, ".localhost") == 0)
        host = last_dot + 1;

    struct cached_name *cached =
        TABLE_FIND(&cache->names, view_of_string(host), struct cached_name, entry);
    if (cached != NULL && cached->query == NULL) {
        if (runtime_now_ms(cache->runtime) < cached->expires_ms) {
            waiter->resolved(waiter, &cached->answer);
            return;
        }
        forget(cached);
        cached = NULL;
    }
    if (cached == NULL)
        cached = look_up(cache, host);
    list_append(&cached->waiters, &waiter->link);
}

void name_cache_forget(struct name_cache *cache, const char *host)
{
    struct cached_name *cached =
        TABLE_FIND(&cache->names, view_of_string(host), struct cached_name, entry);
    if (cached != NULL && cached->query == NULL)
        forget(cached);
}

void name_waiter_cancel(struct name_waiter *waiter)
{
    struct cached_name *cached = OWNER_OF(waiter->link.list, struct cached_name, waiters);
    list_remove(&waiter->link);
    if (cached != NULL && cached->waiters.count == 0)
        forget(cached);
}

void name_cache_fini(struct name_cache *cache)
{
    TABLE_EACH (struct cached_name, cached, &cache->names, entry)
        forget(cached);
}
