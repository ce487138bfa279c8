// Follows IPNS names and DNSLink domains, one after another, to a path under /ipfs/.
#include "exchange/routing/names/ipns_record.h"
#include "exchange/routing/names/name_subscription.h"
#include "exchange/routing/names/name_value.h"
#include "exchange/routing/search.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    ENOUGH_RECORDS = 16, // valid ones, of which the newest wins
    // After the first valid record, for routers that may have a newer one. Caches serve a record
    // until it expires, so the quickest answer is the likeliest to be stale.
    NEWER_WAIT_MS = 10000,
};

struct name_search {
    struct routing_search search;
    name_callback *done;
    record_callback *found; // in its place, if only the first name's record is wanted
    void *context;
    char *path; // "/ipns/NAME[/rest]" while that name is being resolved
    unsigned names_followed;
    uint64_t ttl_ms; // the least of the names before this one
    bool is_asking;

    // Of the name in progress.
    struct dns_query *dns_query;
    struct peer_id key;
    struct name_subscription *subscription;
    struct ipns_record best;
    struct buffer best_bytes;
    size_t valid_records;
    struct timer newer_wait;
    struct buffer value;
    uint64_t value_ttl_ms;
    struct error failure;
};

static struct name_search *name_search_of(struct routing_search *search)
{
    return CONTAINER_OF(search, struct name_search, search);
}

static void on_ipns_record(struct routing_search *search, struct view bytes)
{
    struct name_search *self = name_search_of(search);
    struct ipns_record record;
    if (!ipns_record_verify(bytes, &self->key, calendar_now(), &record, &self->failure))
        return;
    search->has_result = true;
    if (self->valid_records++ == 0)
        timer_start(&self->newer_wait, NEWER_WAIT_MS);
    if (self->valid_records == 1 || ipns_record_is_newer(&record, &self->best)) {
        self->best = (struct ipns_record){ .sequence = record.sequence, .expiry = record.expiry };
        self->best_bytes.length = 0;
        buffer_append(&self->best_bytes, bytes);
        self->value_ttl_ms = ipns_record_fresh_ms(&record, calendar_now());
        name_value_of_record(record.value, &self->value, &self->failure);
    }
    task_wake(&search->task);
}

static bool on_dht_reply(struct routing_search *search, enum dht_message_type type, struct view key,
                         const struct dht_message *reply, enum reach reach, const char *source)
{
    (void)type, (void)key, (void)reach, (void)source;
    if (reply->value.length > 0)
        on_ipns_record(search, reply->value);
    return true;
}

static void on_heard(void *context, struct view record, bool is_push)
{
    (void)is_push;
    struct name_search *self = context;
    if (record.length > 0)
        on_ipns_record(&self->search, record);
    task_wake(&self->search.task);
}

static void on_texts(void *context, const struct dns_answer *answer)
{
    struct name_search *self = context;
    self->dns_query = NULL;
    task_wake(&self->search.task);
    self->value_ttl_ms = answer->ttl_ms;
    name_value_of_dns_answer(name_in_path(self->path), answer, &self->value, &self->failure);
}

static void ask_for_record(struct name_search *self)
{
    struct routing_search *search = &self->search;
    struct buffer key = { 0 };
    ipns_key_append(&self->key, &key);
    search_ask(search, &(struct search_question){ DHT_GET_VALUE, buffer_view(&key),
                                                  .for_routers = ROUTER_IPNS,
                                                  .subject = ipns_name_format(&self->key).text });
    buffer_fini(&key);
    self->subscription = name_subscribe(&(struct name_subscription_options){
        .runtime = search->routing->runtime,
        .host = search->routing->options.host,
        .name = self->key,
        .peers = &search->targets.peers,
        .proxies = &search->targets.proxies,
        .asks_connected = search->targets.daemon_dhts,
        .heard = on_heard,
        .context = self,
    });
}

static bool ask(struct name_search *self, struct error *error)
{
    const struct view name = name_in_path(self->path);
    if (!name_chain_check(++self->names_followed, error))
        return false;
    if (!name_parse(name, &self->key, error)) {
        error->status = self->names_followed == 1 ? STATUS_USAGE : error->status;
        return false;
    }
    self->is_asking = true;
    self->valid_records = 0;
    self->value.length = 0;
    self->failure.status = STATUS_OK;
    if (self->key.length > 0)
        ask_for_record(self);
    else
        self->dns_query = dnslink_ask(self->search.routing->options.dns, name, on_texts, self);
    return true;
}

static bool is_waiting(const struct name_search *self)
{
    if (self->search.is_out_of_time)
        return false;
    if (self->valid_records >= ENOUGH_RECORDS)
        return false;
    if (self->valid_records > 0 && !timer_is_running(&self->newer_wait))
        return search_is_walking_a_dht(&self->search);
    return self->dns_query != NULL || self->search.inquiries.count > 0 ||
           name_subscription_status(self->subscription).awaited > 0;
}

// Puts the name's value in its place.
static bool take_answer(struct name_search *self, struct error *error)
{
    self->is_asking = false;
    timer_stop(&self->newer_wait);
    if (self->value.length > 0) {
        search_stop_asking(&self->search);
        name_subscription_free(self->subscription);
        self->subscription = NULL;
        self->ttl_ms = MIN(self->ttl_ms, self->value_ttl_ms);
        self->path = name_path_replace(self->path, buffer_view(&self->value));
        return true;
    }
    if (self->dns_query != NULL)
        return FAIL(error, STATUS_NOT_FOUND, "the DNS server did not answer in time");
    const bool is_explained = self->failure.status != STATUS_OK;
    const struct name_subscription_status peers = name_subscription_status(self->subscription);
    if (self->search.peers_answered < peers.answered) // the same peers may have answered as a DHT
        self->search.peers_answered = peers.answered;
    if (peers.failure != NULL)
        self->search.silence = *peers.failure;
    struct buffer why = { 0 };
    if (is_explained)
        buffer_printf(&why, "%s", self->failure.message);
    else
        search_describe_miss(&self->search, "no IPNS record found", &why);
    search_describe_failures(&self->search, &why);
    error_set(error, is_explained ? self->failure.status : STATUS_NOT_FOUND, "%s",
              buffer_string(&why));
    buffer_fini(&why);
    return false;
}

static void finish(struct name_search *self, struct error *error)
{
    name_callback *done = self->done;
    record_callback *found = self->found;
    void *context = self->context;
    const uint64_t ttl_ms = error == NULL ? MIN(self->ttl_ms, self->value_ttl_ms) : 0;
    struct buffer record = self->best_bytes;
    self->best_bytes = (struct buffer){ 0 };
    char *path = self->path;
    self->path = NULL;
    if (error != NULL)
        error_prefix(error, "/ipns/%.*s", VIEW_PRINTF(name_in_path(path)));
    routing_cancel(&self->search);
    if (found != NULL)
        found(context, buffer_view(&record), ttl_ms, error);
    else
        done(context, error == NULL ? path : NULL, ttl_ms, error);
    buffer_fini(&record);
    free(path);
}

static void step(struct routing_search *search)
{
    struct name_search *self = name_search_of(search);
    struct error error;
    if (self->is_asking && is_waiting(self))
        return;
    if (self->found != NULL && self->valid_records > 0) {
        finish(self, NULL);
        return;
    }
    const bool answered = !self->is_asking || take_answer(self, &error);
    if (answered && !name_path_is_mutable(self->path))
        finish(self, NULL);
    else if (!answered || !ask(self, &error))
        finish(self, &error);
    else
        task_wake(&search->task);
}

static void on_newer_wait_over(struct timer *timer)
{
    task_wake(&CONTAINER_OF(timer, struct name_search, newer_wait)->search.task);
}

static void name_search_free(struct routing_search *search)
{
    struct name_search *self = name_search_of(search);
    if (self->dns_query != NULL)
        dns_cancel(self->dns_query);
    name_subscription_free(self->subscription);
    timer_stop(&self->newer_wait);
    buffer_fini(&self->value);
    buffer_fini(&self->best_bytes);
    free(self->path);
    free(self);
}

struct routing_search *routing_resolve_name(struct routing *routing,
                                            const struct routing_scope *scope, const char *name,
                                            uint64_t timeout_ms, name_callback *done, void *context)
{
    static const struct search_kind kind = {
        .dht_reply = on_dht_reply,
        .ipns_record = on_ipns_record,
        .step = step,
        .free = name_search_free,
    };
    struct name_search *self = NEW(struct name_search);
    self->ttl_ms = UINT64_MAX;
    self->done = done;
    self->context = context;
    self->path = memory_printf("/ipns/%s", name);
    timer_init(&self->newer_wait, routing->runtime, on_newer_wait_over);
    search_init(&self->search, &kind, routing, scope, timeout_ms);
    task_wake(&self->search.task);
    return &self->search;
}

struct routing_search *routing_find_record(struct routing *routing,
                                           const struct routing_scope *scope,
                                           const struct peer_id *name, uint64_t timeout_ms,
                                           record_callback *found, void *context)
{
    struct routing_search *search =
        routing_resolve_name(routing, scope, peer_id_format(name).text, timeout_ms, NULL, context);
    name_search_of(search)->found = found;
    return search;
}
