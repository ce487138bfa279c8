#include "exchange/routing/search.h"

#include "exchange/http/url.h"
#include "exchange/routing/inquiry.h"

#include <stdlib.h>

enum {
    ENTRY_TIMEOUT_MS = 3000, // with no answer from the public DHT by then, other ways in are sought
    AUTOCONF_RETRY_MS = 10000,
};

static void ask_routers(struct routing_search *search, const struct search_question *question)
{
    const struct search_targets *targets = &search->targets;
    for (size_t i = 0; i < targets->routers.count; i++)
        inquire_of_router(
            search,
            &(struct router){ targets->routers.items[i], REACH_ANYWHERE, SERVES_ALL, false },
            question);
    for (size_t i = 0; i < targets->gateways.count; i++)
        inquire_of_router(search,
                          &(struct router){ targets->gateways.items[i], REACH_ANYWHERE,
                                            SERVES(ROUTER_IPNS), true },
                          question);
    for (const struct router *router = routing_public_routers(search->routing);
         targets->public_network && router->url != NULL; router++)
        inquire_of_router(search, router, question);
}

void search_ask_aside(struct routing_search *search, const struct search_question *question)
{
    struct routing *routing = search->routing;
    const struct search_targets *targets = &search->targets;
    if (targets->public_network)
        routing_join_public_network(routing);
    for (size_t kind = 0; kind < DHT_KINDS; kind++) {
        inquire_of_dht(search, &search->named.dhts[kind], question);
        if (targets->public_network || targets->daemon_dhts)
            inquire_of_dht(search, &routing->own.dhts[kind], question);
    }
    ask_routers(search, question);

    if (targets->daemon_dhts &&
        question->type != DHT_PUT_VALUE) { // we are one of the LAN DHT's servers ourselves
        struct dht_message held = { .type = question->type, .key = question->key };
        dht_server_add_records(routing->server, &held);
        search->kind->dht_reply(search, held.type, held.key, &held, REACH_ANYWHERE,
                                dht_source_name(DHT_LAN));
    }
    task_wake(&search->task);
}

void search_ask(struct routing_search *search, const struct search_question *question)
{
    search->question = search_question_copy(question, &search->key, &search->subject);
    search->has_result = search->has_asked_for_closest = false;
    timer_start(&search->entry_timeout, ENTRY_TIMEOUT_MS);
    search_ask_aside(search, &search->question);
}

void search_stop_asking(struct routing_search *search)
{
    search->question.subject = NULL;
    timer_stop(&search->entry_timeout);
    LIST_EACH (struct inquiry, inquiry, &search->inquiries, link)
        inquiry_free(inquiry);
    LIST_EACH (struct inquiry, inquiry, &search->repeats, link)
        inquiry_free(inquiry);
}

bool search_is_walking_a_dht(const struct routing_search *search)
{
    LIST_EACH (struct inquiry, inquiry, &search->inquiries, link) {
        if (inquiry->dht != NULL)
            return true;
    }
    return false;
}

// Whether a router failed: any at all, one that was reached, and a standard one.
struct router_failures {
    bool any, reached, standard;
};

static struct router_failures router_failures(const struct routing_search *search)
{
    struct router_failures failures = { 0 };
    LIST_EACH (struct inquiry, inquiry, &search->repeats, link) {
        if (inquiry->failure.status == STATUS_OK)
            continue;
        failures.any = true;
        failures.reached |= inquiry->failure.status != STATUS_NOT_FOUND;
        failures.standard |= inquiry->router.reach == REACH_PUBLIC_ONLY;
    }
    return failures;
}

bool search_has_no_network(const struct routing_search *search)
{
    const struct router_failures failures = router_failures(search);
    return search->peers_answered + search->routers_answered == 0 && !failures.reached &&
           (failures.any || search->silence.status != STATUS_OK);
}

void search_describe_miss(const struct routing_search *search, const char *finding,
                          struct buffer *out)
{
    const struct router_failures failures = router_failures(search);
    if (search->peers_answered + search->routers_answered > 0 || failures.reached) {
        buffer_printf(out, "%s (answers: %zu from DHT peers, %zu from routers%s)", finding,
                      search->peers_answered, search->routers_answered,
                      search->is_out_of_time ? "; time ran out" : "");
        if (search->targets.only_named)
            buffer_printf(out, "; only those named were asked: name others, or add --discover");
    } else if (search->silence.status != STATUS_OK) {
        buffer_printf(out, "no network: no DHT peer or router answered: %s",
                      search->silence.message);
    } else if (failures.any || search->is_out_of_time) {
        buffer_printf(out, "no network: no DHT peer or router answered%s",
                      failures.any ? "" : " in time");
    } else {
        buffer_printf(out,
                      "no network: there is no DHT peer or router to ask; name one with "
                      "--bootstrap or --router%s",
                      search->targets.only_named ? ", or add --discover" : "");
    }
}

static void describe_failure(const struct inquiry *inquiry, const char *why, struct buffer *out)
{
    char *shown = http_url_without_user(http_url_base(inquiry->url));
    buffer_printf(out, "; a %s failed: %s: %s", inquiry->router.is_gateway ? "gateway" : "router",
                  shown, why);
    free(shown);
}

void search_describe_failures(const struct routing_search *search, struct buffer *out)
{
    LIST_EACH (struct inquiry, inquiry, &search->repeats, link) {
        if (inquiry->failure.status != STATUS_OK)
            describe_failure(inquiry, inquiry->failure.message, out);
    }
    LIST_EACH (struct inquiry, inquiry, &search->inquiries, link) {
        if (inquiry->is_main && inquiry->dht == NULL)
            describe_failure(inquiry, "did not answer in time", out);
    }
}

// Entry points come and go between our releases. Routers know peers of the DHT, and autoconf knows
// today's bootstrap peers and routers.
static void replace_failed_entry_points(struct routing_search *search)
{
    struct routing *routing = search->routing;
    const uint64_t now_ms = runtime_now_ms(routing->runtime);
    const bool dht_has_failed =
        routing->own.dhts[DHT_PUBLIC].table.proven_count == 0 &&
        (!timer_is_running(&search->entry_timeout) || !search_is_walking_a_dht(search));
    if (dht_has_failed && !search->has_asked_for_closest) {
        search->has_asked_for_closest = true;
        ask_routers(search, &(struct search_question){ .for_routers = ROUTER_CLOSEST_PEERS,
                                                       .subject = search->question.subject });
    }
    if (now_ms >= routing->autoconf_due_ms && !search->has_asked_for_autoconf &&
        (dht_has_failed || router_failures(search).standard)) {
        search->has_asked_for_autoconf = true;
        routing->autoconf_due_ms = now_ms + AUTOCONF_RETRY_MS;
        inquire_of_router(
            search, &autoconf_server,
            &(struct search_question){ .for_routers = ROUTER_AUTOCONF, .subject = AUTOCONF_FILE });
    }
}

static void step(struct task *task)
{
    struct routing_search *search = CONTAINER_OF(task, struct routing_search, task);
    if (search->targets.public_network && search->question.subject != NULL)
        replace_failed_entry_points(search);
    search->kind->step(search);
}

static void on_deadline(struct timer *timer)
{
    struct routing_search *search = CONTAINER_OF(timer, struct routing_search, deadline);
    search->is_out_of_time = true;
    task_wake(&search->task);
}

static void on_entry_timeout(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct routing_search, entry_timeout)->task);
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
    timer_init(&search->entry_timeout, routing->runtime, on_entry_timeout);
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
    buffer_fini(&search->key);
    buffer_fini(&search->subject);
    search->kind->free(search);
}
