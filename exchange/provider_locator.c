#include "exchange/provider_locator.h"

#include "runtime/base/table.h"

#include <stdlib.h>

enum {
    // An address that has gone often swallows a dial, so its failure would come too late.
    CONNECT_GRACE_MS = 2000,
    CHECK_INTERVAL_MS = 500,
    LOOKUP_TIMEOUT_MS = 15000,
    LOOKUP_INTERVAL_MS = 60000,
    MAX_RUNNING = 4,
    MAX_PROVIDERS = 512, // later ones are not looked up
};

struct provider_locator {
    struct exchange *exchange;
    const struct fetch_scope *scope;
    const struct provider_locator_events *events;
    void *context;
    struct table providers;
    size_t running;
    struct timer check;
};

struct listed_provider {
    struct table_entry entry;
    struct provider_locator *locator;
    struct peer_id id;
    uint64_t due_ms;
    struct routing_search *search;
    struct dial *dial;
};

static void on_dialled(void *provider, const struct error *error)
{
    (void)error;
    ((struct listed_provider *)provider)->dial = NULL;
}

static void on_found(void *context, const struct provider *found)
{
    struct listed_provider *provider = context;
    const struct provider_locator *locator = provider->locator;
    locator->events->found(locator->context, found);
    // Its source is backing off, or still dialling the old addresses.
    struct dial *earlier = provider->dial;
    provider->dial = host_dial(locator->exchange->host, &found->id, found->addresses,
                               found->address_count, found->reach, on_dialled, provider);
    dial_use_proxies(provider->dial, &locator->scope->routing.proxies);
    if (earlier != NULL)
        dial_cancel(earlier);
}

static void on_ended(void *context, const char *report, bool has_no_network)
{
    (void)report, (void)has_no_network;
    struct listed_provider *provider = context;
    provider->search = NULL;
    provider->locator->running--;
}

static void stop_looking(struct listed_provider *provider)
{
    if (provider->search == NULL)
        return;
    routing_cancel(provider->search);
    on_ended(provider, NULL, false);
}

static void check(struct timer *timer)
{
    static const struct provider_events events = { on_found, on_ended };
    struct provider_locator *locator = CONTAINER_OF(timer, struct provider_locator, check);
    const struct exchange *exchange = locator->exchange;
    const uint64_t now_ms = runtime_now_ms(exchange->runtime);
    const bool is_needed = locator->events->is_needed(locator->context);
    TABLE_EACH (struct listed_provider, provider, &locator->providers, entry) {
        if (host_peer(exchange->host, &provider->id) != NULL) {
            stop_looking(provider);
        } else if (is_needed && now_ms >= provider->due_ms && provider->search == NULL &&
                   locator->running < MAX_RUNNING) {
            locator->running++;
            provider->due_ms = now_ms + LOOKUP_INTERVAL_MS;
            provider->search =
                routing_find_peer(exchange->routing, &locator->scope->routing, &provider->id,
                                  LOOKUP_TIMEOUT_MS, &events, provider);
        }
    }
    timer_start(timer, CHECK_INTERVAL_MS);
}

void provider_locator_add(struct provider_locator *locator, const struct peer_id *id)
{
    if (table_count(&locator->providers) == MAX_PROVIDERS ||
        table_find(&locator->providers, peer_id_bytes(id)) != NULL)
        return;
    struct listed_provider *provider = NEW(struct listed_provider);
    provider->locator = locator;
    provider->id = *id;
    provider->due_ms = runtime_now_ms(locator->exchange->runtime) + CONNECT_GRACE_MS;
    table_add(&locator->providers, &provider->entry, peer_id_bytes(&provider->id));
    if (!timer_is_running(&locator->check))
        timer_start(&locator->check, CONNECT_GRACE_MS);
}

struct provider_locator *provider_locator_new(struct exchange *exchange,
                                              const struct fetch_scope *scope,
                                              const struct provider_locator_events *events,
                                              void *context)
{
    struct provider_locator *locator = NEW(struct provider_locator);
    *locator = (struct provider_locator){ exchange, scope, events, .context = context };
    timer_init(&locator->check, exchange->runtime, check);
    return locator;
}

void provider_locator_free(struct provider_locator *locator)
{
    TABLE_EACH (struct listed_provider, provider, &locator->providers, entry) {
        stop_looking(provider);
        if (provider->dial != NULL)
            dial_cancel(provider->dial);
        table_remove(&locator->providers, &provider->entry);
        free(provider);
    }
    timer_stop(&locator->check);
    free(locator);
}
