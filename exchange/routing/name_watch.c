#include "exchange/routing/name_watch.h"

#include "exchange/routing/names/ipns_record.h"
#include "exchange/routing/names/name_subscription.h"
#include "exchange/routing/names/name_value.h"
#include "exchange/routing/routing_state.h"
#include "exchange/routing/search_targets.h"
#include "runtime/base/backoff.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MAX_REMEMBERED = 2 * NAME_MAX_CHAIN, // then the name that left the chain first is forgotten
    SHORTEST_POLL_MS = 1000,
    SHORTEST_PUBLIC_POLL_MS = 10000, // of the public DHT, where each poll troubles fifty peers
    LONGEST_POLL_MS = 3600 * 1000,
    LONGEST_BACKOFF_MS = 30000,
};

struct name_watch {
    struct routing *routing;
    struct name_watch_options options;
    struct search_targets targets;
    char *path; // "/ipns/NAME"
    const struct name_watch_events *events;
    void *context;
    struct task task;
    struct list chain, remembered; // of watched names
    struct buffer reported;        // the last version's path and sequence numbers
    struct error failure;          // yet to be reported, if its status is set
};

// Polled and subscribed to while it is in the chain.
struct watched_name {
    struct link link;
    struct name_watch *watch;
    char *text;         // a domain, or a key as k51...
    struct peer_id key; // empty for a domain
    struct buffer bytes;
    struct ipns_record record; // the newest, if there are bytes
    struct buffer value;       // empty while there is none
    bool is_active;
    bool is_current; // the first answers, which may be stale, have been compared

    struct routing_search *search;
    struct dns_query *dns_query;
    struct name_subscription *subscription;
    struct timer poll;
    uint32_t failures; // in a row
};

static void deactivate(struct watched_name *name)
{
    if (name->search != NULL)
        routing_cancel(name->search);
    if (name->dns_query != NULL)
        dns_cancel(name->dns_query);
    name_subscription_free(name->subscription);
    timer_stop(&name->poll);
    name->search = NULL;
    name->dns_query = NULL;
    name->subscription = NULL;
    name->is_active = name->is_current = false;
}

static void name_free(struct watched_name *name)
{
    deactivate(name);
    list_remove(&name->link);
    buffer_fini(&name->bytes);
    buffer_fini(&name->value);
    free(name->text);
    free(name);
}

// Keeps the record if it is the newest. False if it is invalid, or of a lower sequence number.
static bool take_record(struct watched_name *name, struct view bytes, struct timespec now,
                        struct error *error)
{
    struct ipns_record record;
    if (!ipns_record_verify(bytes, &name->key, now, &record, error))
        return false;
    if (name->bytes.length > 0 && !ipns_record_is_newer(&record, &name->record))
        return record.sequence == name->record.sequence ||
               FAIL(error, STATUS_NOT_FOUND, "only an older record than the last was found");
    name->bytes.length = 0;
    buffer_append(&name->bytes, bytes);
    name->record = (struct ipns_record){ .sequence = record.sequence,
                                         .expiry = record.expiry,
                                         .ttl_ms = record.ttl_ms };
    return name_value_of_record(record.value, &name->value, error);
}

static void end_poll(struct watched_name *name, uint64_t ttl_ms, const struct error *failure)
{
    struct name_watch *watch = name->watch;
    const uint64_t shortest_ms = watch->targets.public_network && name->key.length > 0
                                     ? SHORTEST_PUBLIC_POLL_MS
                                     : SHORTEST_POLL_MS;
    name->is_current = true;
    name->failures = failure != NULL ? name->failures + 1 : 0;
    if (failure != NULL) {
        watch->failure = *failure;
        ttl_ms = backoff_delay(SHORTEST_POLL_MS, name->failures - 1, LONGEST_BACKOFF_MS);
    }
    timer_start(&name->poll, MIN(MAX(ttl_ms, shortest_ms), (uint64_t)LONGEST_POLL_MS));
    task_wake(&watch->task);
}

static void on_record(void *context, struct view record, uint64_t ttl_ms,
                      const struct error *failure)
{
    (void)ttl_ms;
    struct watched_name *name = context;
    struct error error;
    name->search = NULL;
    if (failure == NULL && !take_record(name, record, calendar_now(), &error)) {
        error_prefix(&error, "/ipns/%s", name->text);
        failure = &error;
    }
    end_poll(name, ipns_record_fresh_ms(&name->record, calendar_now()), failure);
}

static void on_texts(void *context, const struct dns_answer *answer)
{
    struct watched_name *name = context;
    struct error error;
    name->dns_query = NULL;
    const bool has_value =
        name_value_of_dns_answer(view_of_string(name->text), answer, &name->value, &error) ||
        FAIL_WITHIN(&error, "/ipns/%s", name->text);
    end_poll(name, answer->ttl_ms, has_value ? NULL : &error);
}

static void on_heard(void *context, struct view record, bool is_push)
{
    struct watched_name *name = context;
    struct error ignored;
    const uint64_t before = name->record.sequence;
    if (record.length == 0 || !take_record(name, record, calendar_now(), &ignored))
        return;
    name->is_current |= is_push;
    if (name->record.sequence != before && timer_is_running(&name->poll)) // its TTL may be shorter
        end_poll(name, ipns_record_fresh_ms(&name->record, calendar_now()), NULL);
    task_wake(&name->watch->task);
}

static void poll_name(struct timer *timer)
{
    struct watched_name *name = CONTAINER_OF(timer, struct watched_name, poll);
    const struct name_watch *watch = name->watch;
    if (name->key.length > 0)
        name->search = routing_find_record(watch->routing, watch->options.scope, &name->key,
                                           watch->options.timeout_ms, on_record, name);
    else
        name->dns_query =
            dnslink_ask(watch->routing->options.dns, view_of_string(name->text), on_texts, name);
}

static void activate(struct watched_name *name)
{
    const struct name_watch *watch = name->watch;
    if (name->is_active)
        return;
    name->is_active = true;
    poll_name(&name->poll);
    if (name->key.length > 0)
        name->subscription = name_subscribe(&(struct name_subscription_options){
            .runtime = watch->routing->runtime,
            .host = watch->routing->options.host,
            .name = name->key,
            .peers = &watch->targets.peers,
            .proxies = &watch->targets.proxies,
            .asks_connected = watch->targets.daemon_dhts,
            .lasts = true,
            .heard = on_heard,
            .context = name,
        });
}

static struct watched_name *find_in(const struct list *names, const char *text)
{
    LIST_EACH (struct watched_name, name, names, link) {
        if (strcmp(name->text, text) == 0)
            return name;
    }
    return NULL;
}

static struct watched_name *find_or_add(struct name_watch *watch, struct view text,
                                        struct error *error)
{
    struct peer_id key;
    if (!name_parse(text, &key, error))
        return NULL;
    char *plain =
        key.length > 0 ? memory_copy_string(ipns_name_format(&key).text) : view_copy_string(text);
    struct watched_name *name = find_in(&watch->chain, plain);
    if (name != NULL || (name = find_in(&watch->remembered, plain)) != NULL) {
        free(plain);
        return name;
    }
    name = NEW(struct watched_name);
    *name = (struct watched_name){ .watch = watch, .text = plain, .key = key };
    timer_init(&name->poll, watch->routing->runtime, poll_name);
    list_append(&watch->remembered, &name->link);
    return name;
}

// Moves the names that lead on from the first into the chain. Returns the path at its end, for the
// caller to free, or NULL while some name has no value.
static char *follow_chain(struct name_watch *watch)
{
    char *path = memory_copy_string(watch->path);
    for (unsigned count = 1; name_path_is_mutable(path); count++) {
        struct watched_name *name = name_chain_check(count, &watch->failure)
                                        ? find_or_add(watch, name_in_path(path), &watch->failure)
                                        : NULL;
        if (name != NULL) {
            list_append(&watch->chain, &name->link);
            activate(name);
        }
        if (name == NULL || !name->is_current || name->value.length == 0 ||
            (name->key.length > 0 && ipns_record_has_expired(&name->record, calendar_now()))) {
            free(path);
            return NULL;
        }
        path = name_path_replace(path, buffer_view(&name->value));
    }
    return path;
}

static void append_records(const struct list *names, struct buffer *out)
{
    LIST_EACH (struct watched_name, name, names, link) {
        if (name->bytes.length == 0)
            continue;
        buffer_append_prefixed(out, view_of_string(name->text));
        buffer_append_prefixed(out, buffer_view(&name->bytes));
    }
}

static bool note_version(struct name_watch *watch, const char *path)
{
    struct buffer version = { 0 };
    buffer_append_prefixed(&version, view_of_string(path));
    LIST_EACH (struct watched_name, name, &watch->chain, link)
        buffer_append_varint(&version, name->record.sequence);
    const bool is_new = !view_equal(buffer_view(&version), buffer_view(&watch->reported));
    buffer_fini(&watch->reported);
    watch->reported = version;
    return is_new;
}

// Raises one event at most, as its last act.
static void step(struct task *task)
{
    struct name_watch *watch = CONTAINER_OF(task, struct name_watch, task);
    while (watch->chain.head != NULL)
        list_append(&watch->remembered, watch->chain.head);
    char *path = follow_chain(watch);
    LIST_EACH (struct watched_name, name, &watch->remembered, link) {
        deactivate(name);
        if (name->bytes.length == 0 ||
            watch->remembered.count + watch->chain.count > MAX_REMEMBERED)
            name_free(name);
    }
    if (path != NULL && note_version(watch, path)) {
        struct buffer records = { 0 };
        append_records(&watch->remembered, &records);
        append_records(&watch->chain, &records);
        task_wake(task);
        watch->events->changed(watch->context,
                               &(struct name_version){ path, buffer_view(&records) });
        buffer_fini(&records);
    } else if (watch->failure.status != STATUS_OK) {
        const struct error failure = watch->failure;
        watch->failure.status = STATUS_OK;
        watch->events->failed(watch->context, &failure);
    }
    free(path);
}

// An expired record still tells which ones are older.
static bool load_records(struct name_watch *watch, struct view records, struct error *error)
{
    struct view text, bytes;
    while (records.length > 0) {
        if (!view_take_prefixed(&records, &text) || !view_take_prefixed(&records, &bytes) ||
            watch->remembered.count > MAX_REMEMBERED)
            return FAIL(error, STATUS_INVALID, "they are malformed");
        struct watched_name *name = find_or_add(watch, text, error);
        if (name == NULL ||
            (!take_record(name, bytes, (struct timespec){ 0 }, error) && name->bytes.length == 0))
            return false;
    }
    return true;
}

struct name_watch *name_watch_start(struct routing *routing,
                                    const struct name_watch_options *options,
                                    const struct name_watch_events *events, void *context,
                                    struct error *error)
{
    struct name_watch *watch = NEW(struct name_watch);
    *watch = (struct name_watch){
        .routing = routing,
        .options = *options,
        .targets = search_targets_of(&routing->options, options->scope),
        .path = memory_printf("/ipns/%s", options->name),
        .events = events,
        .context = context,
    };
    task_init(&watch->task, routing->runtime, step);
    task_wake(&watch->task);
    if (find_or_add(watch, name_in_path(watch->path), error) == NULL)
        error_set(error, STATUS_USAGE, "%s is neither an IPNS name nor a domain", watch->path);
    else if (load_records(watch, options->records, error))
        return watch;
    else
        error_prefix(error, "the records kept of %s", watch->path);
    name_watch_end(watch);
    return NULL;
}

void name_watch_end(struct name_watch *watch)
{
    if (watch == NULL)
        return;
    LIST_EACH (struct watched_name, name, &watch->chain, link)
        name_free(name);
    LIST_EACH (struct watched_name, name, &watch->remembered, link)
        name_free(name);
    task_cancel(&watch->task);
    search_targets_fini(&watch->targets);
    buffer_fini(&watch->reported);
    free(watch->path);
    free(watch);
}
