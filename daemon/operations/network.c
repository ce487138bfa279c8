// "connect", "providers" and "resolve_name": the operations that wait for the network alone.
#include "daemon/operations/operations.h"
#include "exchange/p2p/address/dnsaddr.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

struct named_dial {
    struct network_query *query;
    struct peer_id id;
    struct dial *dial;
};

struct network_query {
    struct fetch_scope scope;
    struct list id_search;
    struct named_dial dials[DNSADDR_MAX_PEERS];
    size_t dials_running;
    struct routing_search *search;
    struct timer deadline;
    struct call *call;
};

static bool complete_scope(struct call *call, struct error *error)
{
    struct network_query *query = call->state;
    query->call = call;
    return call_network_scope(call, &query->scope, error);
}

static void fini(struct call *call)
{
    struct network_query *query = call->state;
    dnsaddr_cancel_all(&query->id_search);
    for (size_t i = 0; i < COUNT_OF(query->dials); i++)
        if (query->dials[i].dial != NULL)
            dial_cancel(query->dials[i].dial);
    if (query->search != NULL)
        routing_cancel(query->search);
    timer_stop(&query->deadline);
    fetch_scope_fini(&query->scope);
}

static const char *address_asked(const struct call *call)
{
    return field_text(call->arguments, "address");
}

// Of a name's several peers, one is enough.
static void on_dialled(void *context, const struct error *error)
{
    struct named_dial *named = context;
    struct call *call = named->query->call;
    named->dial = NULL;
    if (error != NULL) {
        if (--named->query->dials_running == 0)
            call_fail(call, error);
        return;
    }
    const bool keeps = call->core->is_daemon && !field_is_true(call->arguments, "once");
    if (keeps)
        exchange_keep_peer(call->core->exchange, address_asked(call));
    call_finish(call, json_pack("{ss sb}", "id", peer_id_format(&named->id).text, "kept", keeps));
}

static void dial_each(void *context, const struct multiaddr *address, const struct peer_id *ids,
                      size_t count, const struct error *error)
{
    struct network_query *query = context;
    query->dials_running = count;
    for (size_t i = 0; i < count; i++) {
        query->dials[i] = (struct named_dial){ query, ids[i], NULL };
        query->dials[i].dial = host_dial(query->call->core->exchange->host, &ids[i], address, 1,
                                         REACH_ANYWHERE, on_dialled, &query->dials[i]);
        dial_use_proxies(query->dials[i].dial, &query->scope.routing.proxies);
    }
    if (error != NULL)
        call_fail(query->call, error);
}

static void on_dial_deadline(struct timer *timer)
{
    struct network_query *query = CONTAINER_OF(timer, struct network_query, deadline);
    struct error error;
    error_set(&error, STATUS_NOT_FOUND, "%s did not answer within %s", address_asked(query->call),
              text_of_duration(query->scope.timeout_ms).text);
    call_fail(query->call, &error);
}

static bool start_connect(struct call *call, const json_t *arguments, struct error *error)
{
    struct network_query *query = call->state;
    struct peer_address peer;
    if (!complete_scope(call, error) ||
        !peer_address_parse(field_text(arguments, "address"), &peer, error))
        return false;
    if (peer.id.length == 0)
        dnsaddr_find_peers(&query->id_search, call->core->exchange->dns, &peer.address, dial_each,
                           query);
    else
        dial_each(query, &peer.address, &peer.id, 1, NULL);
    timer_init(&query->deadline, call->core->runtime, on_dial_deadline);
    timer_start(&query->deadline, query->scope.timeout_ms);
    return true;
}

const struct operation operation_connect = { "connect", sizeof(struct network_query), start_connect,
                                             NULL, fini };

static void on_provider(void *context, const struct provider *provider)
{
    struct call *call = ((struct network_query *)context)->call;
    if (provider->is_guess || provider->is_repeat || !call_has_room(call))
        return;
    json_t *addresses = json_array();
    for (size_t i = 0; i < provider->address_count; i++)
        json_array_append_new(addresses,
                              string_to_json(multiaddr_format(&provider->addresses[i]).text));
    json_t *gateway =
        provider->gateway_url != NULL ? string_to_json(provider->gateway_url) : json_null();
    call_add_item(call,
                  json_pack("{ss so so ss}", "id", peer_id_format(&provider->id).text, "addresses",
                            addresses, "gateway", gateway, "found_by", provider->found_by));
}

static void on_providers_ended(void *context, const char *report, bool has_no_network)
{
    (void)has_no_network;
    struct network_query *query = context;
    query->search = NULL;
    call_finish(query->call, json_pack("{so}", "report", string_to_json(report)));
}

static bool start_providers(struct call *call, const json_t *arguments, struct error *error)
{
    static const struct provider_events events = { on_provider, on_providers_ended };
    struct network_query *query = call->state;
    struct cid cid;
    call->scope.exclusive = false; // to list providers is to discover
    if (!complete_scope(call, error) ||
        !cid_parse(view_of_string(field_text(arguments, "cid")), &cid, error))
        return false;
    query->search = routing_find_providers(call->core->exchange->routing, &query->scope.routing,
                                           &cid, query->scope.timeout_ms, &events, query);
    return true;
}

const struct operation operation_providers = { "providers", sizeof(struct network_query),
                                               start_providers, NULL, fini };

static void on_resolved(void *context, const char *path, uint64_t ttl_ms, const struct error *error)
{
    (void)ttl_ms;
    struct network_query *query = context;
    query->search = NULL;
    if (path == NULL)
        call_fail(query->call, error);
    else
        call_finish(query->call, json_pack("{so}", "path", string_to_json(path)));
}

static bool start_resolve(struct call *call, const json_t *arguments, struct error *error)
{
    struct network_query *query = call->state;
    if (!complete_scope(call, error))
        return false;
    call->scope.is_by_name = true;
    query->search = routing_resolve_name(call->core->exchange->routing, &query->scope.routing,
                                         field_text(arguments, "name"), query->scope.timeout_ms,
                                         on_resolved, query);
    return true;
}

const struct operation operation_resolve_name = { "resolve_name", sizeof(struct network_query),
                                                  start_resolve, NULL, fini };
