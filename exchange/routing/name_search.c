// Follows IPNS names and DNSLink domains, one after another, to a path under /ipfs/.
#include "blockstore/ipld/multibase.h"
#include "exchange/routing/names/ipns_record.h"
#include "exchange/routing/names/name_value.h"
#include "exchange/routing/search.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_NAMES = 32,      // in one chain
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
    bool is_asking;

    // Of the name in progress.
    struct dns_query *dns_query;
    struct peer_id key;
    struct ipns_record best;
    struct buffer best_bytes;
    size_t valid_records;
    struct timer newer_wait;
    struct buffer value;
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
    if (!ipns_record_verify(bytes, &self->key, ipns_now(), &record, &self->failure))
        return;
    search->has_result = true;
    if (self->valid_records++ == 0)
        timer_start(&self->newer_wait, NEWER_WAIT_MS);
    if (self->valid_records == 1 || ipns_record_is_newer(&record, &self->best)) {
        self->best = (struct ipns_record){ .sequence = record.sequence, .expiry = record.expiry };
        self->best_bytes.length = 0;
        buffer_append(&self->best_bytes, bytes);
        if (!name_value_normalise(record.value, &self->value))
            error_set(&self->failure, STATUS_INVALID, "its record holds no IPFS path: %.*s",
                      VIEW_PRINTF(record.value));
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

static bool is_ens_name(struct view name)
{
    return text_ends_with(name, ".eth") || text_ends_with(name, ".eth.");
}

static void on_texts(void *context, const struct dns_answer *answer)
{
    struct name_search *self = context;
    self->dns_query = NULL;
    task_wake(&self->search.task);
    if (answer->error != NULL && is_ens_name(name_in_path(self->path)))
        error_set(
            &self->failure, STATUS_NOT_FOUND,
            ".eth names are kept in ENS, which blockfetch does not read and ordinary DNS does not "
            "serve: "
            "give the CID or IPNS key that the name points to, or a --dns-server that serves ENS");
    else if (answer->error != NULL)
        error_set(&self->failure, STATUS_NOT_FOUND, "no DNSLink record: %s",
                  answer->error->message);
    else
        name_value_of_dnslink(&answer->texts, &self->value, &self->failure);
}

static void ask_for_record(struct name_search *self)
{
    struct buffer key = { 0 }, cid = { 0 }, subject = { 0 };
    ipns_key_append(&self->key, &key);
    buffer_append_varint(&cid, 1);
    buffer_append_varint(&cid, CODEC_LIBP2P_KEY);
    buffer_append(&cid, peer_id_bytes(&self->key));
    buffer_append_byte(&subject, BASE_36);
    base_encode(BASE_36, buffer_view(&cid), &subject);
    search_ask(&self->search, &(struct search_question){ DHT_GET_VALUE, buffer_view(&key),
                                                         ROUTER_IPNS, buffer_string(&subject) });
    buffer_fini(&key);
    buffer_fini(&cid);
    buffer_fini(&subject);
}

static bool ask(struct name_search *self, struct error *error)
{
    const struct view name = name_in_path(self->path);
    if (++self->names_followed > MAX_NAMES)
        return FAIL(error, STATUS_INVALID, "more than %d names lead one to another", MAX_NAMES);
    self->is_asking = true;
    self->valid_records = 0;
    self->value.length = 0;
    self->failure.status = STATUS_OK;
    if (memchr(name.data, '.', name.length) != NULL) {
        char *domain = memory_printf("_dnslink.%.*s", VIEW_PRINTF(name));
        self->dns_query = dns_find_texts(self->search.routing->options.dns, domain, on_texts, self);
        free(domain);
        return true;
    }
    if (!peer_id_parse(name, &self->key, error))
        return FAIL(error, self->names_followed == 1 ? STATUS_USAGE : STATUS_INVALID,
                    "it is neither an IPNS name nor a domain");
    ask_for_record(self);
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
    return self->dns_query != NULL || self->search.inquiries.count > 0;
}

// Puts the name's value in its place.
static bool take_answer(struct name_search *self, struct error *error)
{
    self->is_asking = false;
    timer_stop(&self->newer_wait);
    if (self->value.length > 0) {
        search_stop_asking(&self->search);
        const struct view name = name_in_path(self->path);
        struct view value = buffer_view(&self->value);
        value.length -= value.data[value.length - 1] == '/';
        char *path =
            memory_printf("%.*s%s", VIEW_PRINTF(value), (const char *)name.data + name.length);
        free(self->path);
        self->path = path;
        return true;
    }
    if (self->dns_query != NULL)
        return FAIL(error, STATUS_NOT_FOUND, "the DNS server did not answer in time");
    const bool is_explained = self->failure.status != STATUS_OK;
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
    struct buffer record = self->best_bytes;
    self->best_bytes = (struct buffer){ 0 };
    char *path = self->path;
    self->path = NULL;
    if (error != NULL)
        error_prefix(error, "/ipns/%.*s", VIEW_PRINTF(name_in_path(path)));
    routing_cancel(&self->search);
    if (found != NULL)
        found(context, buffer_view(&record), error);
    else
        done(context, error == NULL ? path : NULL, error);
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
    if (answered && strncmp(self->path, "/ipfs/", strlen("/ipfs/")) == 0)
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
