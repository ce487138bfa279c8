#include "exchange/routing/search.h"

#include "exchange/routing/public_network.h"

#include <stdlib.h>

struct inquiry {
    struct link link;
    struct routing_search *search;
    enum dht_message_type type;
    enum router_question for_routers;
    struct buffer key;
    const char *source;
    struct dht_lookup *lookup;
    const char *router_url;
    struct router_query *query;
};

static const char *const dht_names[] = { [DHT_PUBLIC] = "dht", [DHT_LAN] = "lan-dht" };

static struct inquiry *inquiry_new(struct routing_search *search,
                                   const struct search_question *question)
{
    struct inquiry *inquiry = NEW(struct inquiry);
    inquiry->search = search;
    inquiry->type = question->type;
    inquiry->for_routers = question->for_routers;
    buffer_append(&inquiry->key, question->key);
    list_append(&search->inquiries, &inquiry->link);
    return inquiry;
}

static void inquiry_end(struct inquiry *inquiry, const struct error *silence)
{
    if (silence != NULL)
        inquiry->search->silence = *silence;
    task_wake(&inquiry->search->task);
    list_remove(&inquiry->link);
    buffer_fini(&inquiry->key);
    free(inquiry);
}

static bool on_dht_reply(void *context, const struct dht_message *reply, enum reach reach)
{
    struct inquiry *inquiry = context;
    struct routing_search *search = inquiry->search;
    search->peers_answered++;
    if (search->targets.public_network)
        known_peers_save(search->routing->known_peers);
    const bool goes_on = search->kind->dht_reply(search, inquiry->type, buffer_view(&inquiry->key),
                                                 reply, reach, inquiry->source);
    if (!goes_on)
        inquiry_end(inquiry, NULL);
    return goes_on;
}

static void on_lookup_ended(void *context, const struct dht_lookup_result *result)
{
    inquiry_end(context, result->error);
}

static void ask_dht(struct routing_search *search, struct dht *dht,
                    const struct search_question *question)
{
    static const struct dht_lookup_events events = { on_dht_reply, on_lookup_ended };
    if (!dht_has_entry_point(dht))
        return;
    struct inquiry *inquiry = inquiry_new(search, question);
    inquiry->source = dht_names[dht->kind];
    inquiry->lookup = dht_lookup_start(dht, question->type, question->key, &events, inquiry);
}

static void on_router_peer(void *context, const struct router_peer *peer)
{
    const struct inquiry *inquiry = context;
    inquiry->search->kind->router_peer(inquiry->search, inquiry->for_routers, peer);
}

static void on_ipns_record(void *context, struct view record)
{
    const struct inquiry *inquiry = context;
    inquiry->search->kind->ipns_record(inquiry->search, record);
}

static void on_router_ended(void *context, const struct error *error, uint64_t retry_after_ms)
{
    struct inquiry *inquiry = context;
    struct routing *routing = inquiry->search->routing;
    if (error != NULL && retry_after_ms > 0)
        router_backoff_add(&routing->router_backoff, inquiry->router_url,
                           &inquiry->search->targets.proxies,
                           runtime_now_ms(routing->runtime) + retry_after_ms, error);
    inquiry->search->routers_answered += error == NULL;
    if (error != NULL && error->status != STATUS_NOT_FOUND)
        inquiry->search->refusal = *error;
    inquiry_end(inquiry, error);
}

static void ask_router(struct routing_search *search, const struct router *router,
                       const struct search_question *question)
{
    static const struct router_events events = { on_router_peer, on_ipns_record, on_router_ended };
    if (router->service == SERVES_PROVIDERS && question->for_routers != ROUTER_PROVIDERS)
        return;
    const struct routing *routing = search->routing;
    const struct error *refusal =
        router_backoff_find(&routing->router_backoff, router->url, &search->targets.proxies,
                            runtime_now_ms(routing->runtime));
    if (refusal != NULL) {
        search->refusal = *refusal;
        return;
    }
    struct inquiry *inquiry = inquiry_new(search, question);
    inquiry->router_url = router->url;
    inquiry->query = router_ask(&routing->options, &search->targets.proxies, router,
                                question->for_routers, question->subject, &events, inquiry);
}

void search_ask(struct routing_search *search, const struct search_question *question)
{
    struct routing *routing = search->routing;
    const struct search_targets *targets = &search->targets;
    if (targets->public_network)
        routing_join_public_network(routing);
    for (size_t kind = 0; kind < DHT_KINDS; kind++) {
        ask_dht(search, &search->named.dhts[kind], question);
        if (targets->public_network || targets->daemon_dhts)
            ask_dht(search, &routing->own.dhts[kind], question);
    }
    for (size_t i = 0; i < targets->routers.count; i++)
        ask_router(search,
                   &(struct router){ targets->routers.items[i], REACH_ANYWHERE, SERVES_ALL },
                   question);
    for (size_t i = 0; question->for_routers == ROUTER_IPNS && i < targets->gateways.count; i++)
        ask_router(
            search,
            &(struct router){ targets->gateways.items[i], REACH_ANYWHERE, SERVES_NAMES_AS_GATEWAY },
            question);
    for (size_t i = 0; targets->public_network && public_routers[i].url != NULL; i++)
        ask_router(search, &public_routers[i], question);

    if (targets->daemon_dhts) { // we are one of the LAN DHT's servers ourselves
        struct dht_message held = { .type = question->type, .key = question->key };
        dht_server_add_records(routing->server, &held);
        search->kind->dht_reply(search, held.type, held.key, &held, REACH_ANYWHERE,
                                dht_names[DHT_LAN]);
    }
    task_wake(&search->task);
}

void search_stop_asking(struct routing_search *search)
{
    LIST_EACH (struct inquiry, inquiry, &search->inquiries, link) {
        dht_lookup_cancel(inquiry->lookup);
        router_cancel(inquiry->query);
        inquiry_end(inquiry, NULL);
    }
}

bool search_has_no_network(const struct routing_search *search)
{
    return search->peers_answered + search->routers_answered == 0 &&
           search->refusal.status == STATUS_OK && search->silence.status != STATUS_OK;
}

void search_describe_miss(const struct routing_search *search, const char *finding,
                          struct buffer *out)
{
    if (search->peers_answered + search->routers_answered > 0) {
        buffer_printf(out, "%s (answers: %zu from DHT peers, %zu from routers%s)", finding,
                      search->peers_answered, search->routers_answered,
                      search->is_out_of_time ? "; time ran out" : "");
    } else if (search->refusal.status != STATUS_OK) {
        buffer_printf(out, "%s (no DHT peer answered, and a router failed: %s)", finding,
                      search->refusal.message);
    } else if (search->silence.status != STATUS_OK) {
        buffer_printf(out, "no network: no DHT peer or router answered: %s",
                      search->silence.message);
    } else if (search->is_out_of_time) {
        buffer_printf(out, "no network: no DHT peer or router answered in time");
    } else {
        buffer_printf(out,
                      "no network: there is no DHT peer or router to ask; name one with "
                      "--bootstrap or --router%s",
                      search->targets.only_named ? ", or add --discover" : "");
    }
}

static void step(struct task *task)
{
    struct routing_search *search = CONTAINER_OF(task, struct routing_search, task);
    search->kind->step(search);
}

static void on_deadline(struct timer *timer)
{
    struct routing_search *search = CONTAINER_OF(timer, struct routing_search, deadline);
    search->is_out_of_time = true;
    search_stop_asking(search);
    task_wake(&search->task);
}

void search_init(struct routing_search *search, const struct search_kind *kind,
                 struct routing *routing, const struct routing_scope *scope, uint64_t timeout_ms)
{
    search->kind = kind;
    search->routing = routing;
    search->targets = search_targets_of(&routing->options, scope);
    dht_pair_init(&search->named, routing, search->targets.public_network,
                  &search->targets.bootstrap);
    task_init(&search->task, routing->runtime, step);
    timer_init(&search->deadline, routing->runtime, on_deadline);
    timer_start(&search->deadline, timeout_ms);
}

void routing_cancel(struct routing_search *search)
{
    search_stop_asking(search);
    task_cancel(&search->task);
    timer_stop(&search->deadline);
    dht_pair_fini(&search->named);
    search_targets_fini(&search->targets);
    search->kind->free(search);
}
