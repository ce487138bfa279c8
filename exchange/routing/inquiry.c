#include "exchange/routing/inquiry.h"

#include "runtime/base/backoff.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_BACKOFF_MS = 1000,
    LONGEST_BACKOFF_MS = 8000,
    AUTOCONF_LIFETIME_MS = 3600 * 1000,
};

const char *dht_source_name(enum dht_kind kind)
{
    return kind == DHT_PUBLIC ? "dht" : "lan-dht";
}

struct search_question search_question_copy(const struct search_question *question,
                                            struct buffer *key, struct buffer *subject)
{
    key->length = subject->length = 0;
    buffer_append(key, question->key);
    buffer_append(subject, view_of_string(question->subject));
    struct search_question copy = *question;
    copy.key = buffer_view(key);
    copy.subject = buffer_string(subject);
    return copy;
}

void inquiry_free(struct inquiry *inquiry)
{
    dht_lookup_cancel(inquiry->lookup);
    dht_put_cancel(inquiry->put);
    router_cancel(inquiry->query);
    timer_stop(&inquiry->backoff);
    list_remove(&inquiry->link);
    buffer_fini(&inquiry->key);
    buffer_fini(&inquiry->subject);
    free(inquiry->url);
    free(inquiry);
}

static void end_try(struct inquiry *inquiry, bool was_answered)
{
    inquiry->lookup = NULL;
    inquiry->put = NULL;
    inquiry->query = NULL;
    inquiry->was_answered |= was_answered;
    task_wake(&inquiry->search->task);
    if (!inquiry->is_main) {
        inquiry_free(inquiry);
        return;
    }
    list_append(&inquiry->search->repeats, &inquiry->link);
    timer_start(&inquiry->backoff,
                backoff_delay(FIRST_BACKOFF_MS, inquiry->tries++, LONGEST_BACKOFF_MS));
}

static bool on_dht_reply(void *context, const struct dht_message *reply, enum reach reach)
{
    struct inquiry *inquiry = context;
    struct routing_search *search = inquiry->search;
    search->peers_answered += !inquiry->was_answered;
    if (search->targets.public_network)
        known_peers_save(search->routing->known_peers);
    const bool goes_on =
        search->kind->dht_reply(search, inquiry->question.type, inquiry->question.key, reply, reach,
                                dht_source_name(inquiry->dht->kind));
    if (!goes_on)
        end_try(inquiry, true);
    return goes_on;
}

static void on_stored(void *inquiry)
{
    ((struct inquiry *)inquiry)->search->peers_answered++;
}

static void on_dht_ended(void *context, size_t answers, const struct error *error)
{
    struct inquiry *inquiry = context;
    if (error != NULL)
        inquiry->search->silence = *error;
    end_try(inquiry, answers > 0);
}

static void on_lookup_ended(void *inquiry, const struct dht_lookup_result *result)
{
    on_dht_ended(inquiry, result->count, result->error);
}

static void on_router_peer(void *context, const struct router_peer *peer)
{
    const struct inquiry *inquiry = context;
    struct routing_search *search = inquiry->search;
    if (inquiry->question.for_routers != ROUTER_CLOSEST_PEERS) {
        search->kind->router_peer(search, inquiry->question.for_routers, peer);
        return;
    }
    const struct contact contact = contact_of_record(&peer->record, REACH_PUBLIC_ONLY);
    if (contact.length > 0)
        peer_table_add(&search->routing->own.dhts[DHT_PUBLIC].table, &contact, false);
}

static bool is_being_asked(const struct list *inquiries, const char *url)
{
    LIST_EACH (struct inquiry, inquiry, inquiries, link) {
        if (inquiry->is_main && inquiry->url != NULL && strcmp(inquiry->url, url) == 0)
            return true;
    }
    return false;
}

static void on_document(void *context, struct view bytes)
{
    const struct inquiry *inquiry = context;
    struct routing_search *search = inquiry->search;
    struct routing *routing = search->routing;
    if (inquiry->question.for_routers == ROUTER_IPNS) {
        search->kind->ipns_record(search, bytes);
        return;
    }
    routing_adopt_autoconf(routing, bytes);
    routing->autoconf_due_ms = runtime_now_ms(routing->runtime) + AUTOCONF_LIFETIME_MS;
    for (const struct router *router = routing->autoconf.routers; router->url != NULL; router++) {
        if (is_being_asked(&search->inquiries, router->url) ||
            is_being_asked(&search->repeats, router->url))
            continue;
        inquire_of_router(search, router, &search->question);
        search->has_asked_for_closest = false;
    }
    if (routing->own.dhts[DHT_PUBLIC].table.proven_count == 0)
        inquire_of_dht(search, &routing->own.dhts[DHT_PUBLIC], &search->question);
}

static void on_router_ended(void *context, const struct error *error, uint64_t retry_after_ms)
{
    struct inquiry *inquiry = context;
    struct routing_search *search = inquiry->search;
    struct routing *routing = search->routing;
    if (error != NULL && retry_after_ms > 0)
        router_backoff_add(&routing->router_backoff, inquiry->url, &search->targets.proxies,
                           runtime_now_ms(routing->runtime) + retry_after_ms, error);
    inquiry->failure = error != NULL ? *error : (struct error){ 0 };
    search->routers_answered += inquiry->is_main && error == NULL && !inquiry->was_answered;
    if (inquiry->question.for_routers == ROUTER_CLOSEST_PEERS && error == NULL)
        inquire_of_dht(search, &routing->own.dhts[DHT_PUBLIC], &search->question);
    end_try(inquiry, error == NULL);
}

static void start_try(struct inquiry *inquiry)
{
    static const struct dht_lookup_events of_dht = { on_dht_reply, on_lookup_ended };
    static const struct dht_put_events of_put = { on_stored, on_dht_ended };
    static const struct router_events of_router = { on_router_peer, on_document, on_router_ended };
    const struct routing *routing = inquiry->search->routing;
    const struct search_question *question = &inquiry->question;
    const struct proxies *proxies = &inquiry->search->targets.proxies;
    if (inquiry->dht != NULL && question->type == DHT_PUT_VALUE) {
        inquiry->put =
            dht_put_start(inquiry->dht, question->key, question->value, &of_put, inquiry);
        return;
    }
    if (inquiry->dht != NULL) {
        inquiry->lookup =
            dht_lookup_start(inquiry->dht, question->type, question->key, &of_dht, inquiry);
        return;
    }
    const struct error *refusal = router_backoff_find(&routing->router_backoff, inquiry->url,
                                                      proxies, runtime_now_ms(routing->runtime));
    if (refusal != NULL)
        on_router_ended(inquiry, refusal, 0);
    else
        inquiry->query =
            router_ask(&routing->options, proxies, &inquiry->router, question->for_routers,
                       question->subject, question->value, &of_router, inquiry);
}

static void on_backoff_over(struct timer *timer)
{
    struct inquiry *inquiry = CONTAINER_OF(timer, struct inquiry, backoff);
    if (inquiry->failure.status != STATUS_OK || !inquiry->search->has_result)
        start_try(inquiry);
}

static struct inquiry *inquiry_new(struct routing_search *search,
                                   const struct search_question *question)
{
    struct inquiry *inquiry = NEW(struct inquiry);
    inquiry->search = search;
    inquiry->is_main = question == &search->question;
    inquiry->question = search_question_copy(question, &inquiry->key, &inquiry->subject);
    timer_init(&inquiry->backoff, search->routing->runtime, on_backoff_over);
    list_append(&search->inquiries, &inquiry->link);
    return inquiry;
}

void inquire_of_dht(struct routing_search *search, struct dht *dht,
                    const struct search_question *question)
{
    if (!dht_has_entry_point(dht))
        return;
    struct inquiry *inquiry = inquiry_new(search, question);
    inquiry->dht = dht;
    start_try(inquiry);
}

void inquire_of_router(struct routing_search *search, const struct router *router,
                       const struct search_question *question)
{
    if ((router->questions & SERVES(question->for_routers)) == 0)
        return;
    struct inquiry *inquiry = inquiry_new(search, question);
    inquiry->router = *router;
    inquiry->router.url = inquiry->url = memory_copy_string(router->url);
    start_try(inquiry);
}
