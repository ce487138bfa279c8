// "publish_name": signs "value" with "key", for "ttl_ms" and "lifetime_ms", and delivers the
// record. "watch_name": never ends. Lists each version of "name" as its "path" and "records", and
// each failed attempt as an error. Given the "records" of a version, it lists no older one.
#include "daemon/config/keystore.h"
#include "daemon/core/publisher.h"
#include "daemon/operations/operations.h"
#include "exchange/routing/name_watch.h"
#include "exchange/routing/names/name_value.h"
#include "runtime/base/error_json.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <stdlib.h>

#define LONGEST_LIFETIME_MS (3650ULL * 24 * 3600 * 1000)

enum { SHORTEST_LIFETIME_MS = 10000, MAX_VALUE_BYTES = 4096 }; // a record has the value twice

struct publishing {
    struct publication_waiter waiter;
    struct call *call;
    struct fetch_scope scope;
};

static void on_published(struct publication_waiter *waiter,
                         const struct publication_outcome *outcome, const struct error *failure)
{
    const struct publishing *publishing = CONTAINER_OF(waiter, struct publishing, waiter);
    struct call *call = publishing->call;
    if (failure != NULL) {
        call_fail(call, failure);
        return;
    }
    const struct record_receipt *receipt = &outcome->receipt;
    const struct peer_id_text name = ipns_name_format(&outcome->name->id);
    const bool has_failures = receipt->failures[0] != '\0';
    // A private daemon's followers come to it, so it needs nobody to take the record.
    if (receipt->peers + receipt->routers == 0 &&
        (!outcome->is_served || publishing->scope.routing.public_network)) {
        struct error error;
        error_set(&error, STATUS_NOT_FOUND,
                  "the record of /ipns/%s is saved for a daemon to renew, but %s%s", name.text,
                  has_failures ? "nobody took it"
                               : "there is nobody to give it to: name a --bootstrap or --router, "
                                 "or run a daemon of the same --network",
                  receipt->failures);
        call_fail(call, &error);
        return;
    }
    call_finish(call, json_pack("{ss sI sI sI sb sb sb so}", "name", name.text, "sequence",
                                (json_int_t)outcome->name->record.sequence, "dht_peers",
                                (json_int_t)receipt->peers, "routers", (json_int_t)receipt->routers,
                                "served", outcome->is_served, "daemon", call->core->is_daemon,
                                "key_is_new", outcome->key_is_new, "failures",
                                string_to_json(receipt->failures)));
}

static bool read_value(const char *text, struct buffer *value, struct error *error)
{
    struct peer_id key;
    if (!name_value_normalise(view_of_string(text), value) || value->length > MAX_VALUE_BYTES)
        return FAIL(error, STATUS_USAGE,
                    "a name's value is a path under /ipfs/ or /ipns/, of up to %d bytes",
                    MAX_VALUE_BYTES);
    const char *path = buffer_string(value);
    return !name_path_is_mutable(path) || name_parse(name_in_path(path), &key, error) ||
           FAIL(error, STATUS_USAGE, "%s is neither an IPNS name nor a domain", path);
}

static bool start_publishing(struct call *call, const json_t *arguments, struct error *error)
{
    struct publishing *publishing = call->state;
    *publishing = (struct publishing){ .waiter.ended = on_published, .call = call };
    const char *key = field_text(arguments, "key");
    struct name_update update = { .ttl_ms = field_number(arguments, "ttl_ms"),
                                  .lifetime_ms = field_number(arguments, "lifetime_ms") };
    if (!key_name_check(key, error) || !call_network_scope(call, &publishing->scope, error))
        return false;
    if (update.lifetime_ms < SHORTEST_LIFETIME_MS || update.lifetime_ms > LONGEST_LIFETIME_MS ||
        update.ttl_ms > LONGEST_LIFETIME_MS)
        return FAIL(error, STATUS_USAGE,
                    "a record's lifetime is at least 10s, and it and the TTL are at most 3650d");
    struct buffer value = { 0 };
    const bool is_valid = read_value(field_text(arguments, "value"), &value, error);
    if (is_valid) {
        update.value = view_copy_string(buffer_view(&value));
        update.scope = call_lasting_scope(call);
        publisher_publish(call->core->publisher, key, update, &publishing->waiter);
    }
    buffer_fini(&value);
    return is_valid;
}

static void fini_publishing(struct call *call)
{
    struct publishing *publishing = call->state;
    list_remove(&publishing->waiter.link);
    fetch_scope_fini(&publishing->scope);
}

const struct operation operation_publish_name = { "publish_name", sizeof(struct publishing),
                                                  start_publishing, NULL, fini_publishing };

struct watching {
    struct fetch_scope scope;
    struct name_watch *watch;
    json_t *version, *failure; // the last of each that is not yet listed
};

static void on_changed(void *context, const struct name_version *version)
{
    struct call *call = context;
    struct watching *watching = call->state;
    json_decref(watching->version);
    watching->version =
        json_set_name(json_pack("{so}", "records", text_to_base64(version->records)), "path",
                      view_of_string(version->path));
    task_wake(&call->task);
}

static void on_watch_failed(void *context, const struct error *error)
{
    struct call *call = context;
    struct watching *watching = call->state;
    json_decref(watching->failure);
    watching->failure = error_to_json(error);
    task_wake(&call->task);
}

static bool start_watching(struct call *call, const json_t *arguments, struct error *error)
{
    static const struct name_watch_events events = { on_changed, on_watch_failed };
    struct watching *watching = call->state;
    if (!call_network_scope(call, &watching->scope, error))
        return false;
    struct buffer records = { 0 };
    if (text_from_base64(field_text(arguments, "records"), &records))
        watching->watch = name_watch_start(
            call->core->exchange->routing,
            &(struct name_watch_options){ &watching->scope.routing, field_text(arguments, "name"),
                                          buffer_view(&records), watching->scope.timeout_ms },
            &events, call, error);
    else
        error_set(error, STATUS_INVALID, "the records kept of the name are not base 64");
    buffer_fini(&records);
    return watching->watch != NULL;
}

static void list_news(struct call *call)
{
    struct watching *watching = call->state;
    json_t **news[] = { &watching->version, &watching->failure };
    for (size_t i = 0; i < COUNT_OF(news); i++) {
        if (*news[i] != NULL && call_has_room(call)) {
            call_add_item(call, *news[i]);
            *news[i] = NULL;
        }
    }
}

static void fini_watching(struct call *call)
{
    struct watching *watching = call->state;
    name_watch_end(watching->watch);
    json_decref(watching->version);
    json_decref(watching->failure);
    fetch_scope_fini(&watching->scope);
}

const struct operation operation_watch_name = { "watch_name", sizeof(struct watching),
                                                start_watching, list_news, fini_watching };
