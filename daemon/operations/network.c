// "connect", "providers" and "resolve_name": the operations that wait for the network alone.
#include "daemon/operations/operations.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

struct network_call {
    struct fetch_scope scope;
    struct dial *dial;
    struct routing_search *search;
    struct timer deadline;
    struct session *session;
};

static bool settle_scope(struct session *session, struct error *error)
{
    struct network_call *call = session->state;
    call->session = session;
    fetch_scope_copy(&call->scope, &session->scope);
    exchange_settle_scope(session->core->exchange, &call->scope);
    return !call->scope.offline ||
           FAIL(error, STATUS_NOT_FOUND, "that needs the network, which --offline rules out");
}

static void fini(struct session *session)
{
    struct network_call *call = session->state;
    if (call->dial != NULL)
        dial_cancel(call->dial);
    if (call->search != NULL)
        routing_cancel(call->search);
    timer_stop(&call->deadline);
    fetch_scope_fini(&call->scope);
}

static const char *address_asked(const struct session *session)
{
    return field_text(json_object_get(session->request.header, "arguments"), "address");
}

static void on_dialled(void *context, const struct error *error)
{
    struct network_call *call = context;
    struct session *session = call->session;
    call->dial = NULL;
    if (error != NULL) {
        session_fail(session, error);
        return;
    }
    exchange_keep_peer(session->core->exchange, address_asked(session));
    session_finish(session, json_pack("{sb}", "kept", session->core->is_daemon));
}

static void on_dial_deadline(struct timer *timer)
{
    struct network_call *call = CONTAINER_OF(timer, struct network_call, deadline);
    struct error error;
    error_set(&error, STATUS_NOT_FOUND, "%s did not answer within %s", address_asked(call->session),
              text_of_duration(call->scope.timeout_ms).text);
    session_fail(call->session, &error);
}

static bool start_connect(struct session *session, const json_t *arguments, struct error *error)
{
    struct network_call *call = session->state;
    struct peer_address peer;
    if (!settle_scope(session, error) ||
        !peer_address_parse(field_text(arguments, "address"), &peer, error))
        return false;
    call->dial = host_dial(session->core->exchange->host, &peer.id, &peer.address, 1,
                           REACH_ANYWHERE, on_dialled, call);
    timer_init(&call->deadline, session->core->runtime, on_dial_deadline);
    timer_start(&call->deadline, call->scope.timeout_ms);
    return true;
}

const struct operation operation_connect = { "connect", sizeof(struct network_call), start_connect,
                                             NULL, fini };

static void on_provider(void *context, const struct provider *provider)
{
    struct session *session = ((struct network_call *)context)->session;
    if (provider->is_guess || provider->is_repeat || !session_has_room(session))
        return;
    json_t *addresses = json_array();
    for (size_t i = 0; i < provider->address_count; i++)
        json_array_append_new(addresses, text_to_json(view_of_string(
                                             multiaddr_format(&provider->addresses[i]).text)));
    json_t *gateway = provider->gateway_url != NULL
                          ? text_to_json(view_of_string(provider->gateway_url))
                          : json_null();
    session_add_item(session, json_pack("{ss so so ss}", "id", peer_id_format(&provider->id).text,
                                        "addresses", addresses, "gateway", gateway, "found_by",
                                        provider->found_by));
}

static void on_providers_ended(void *context, const char *report, bool has_no_network)
{
    (void)has_no_network;
    struct network_call *call = context;
    call->search = NULL;
    session_finish(call->session,
                   json_pack("{so}", "report", text_to_json(view_of_string(report))));
}

static bool start_providers(struct session *session, const json_t *arguments, struct error *error)
{
    static const struct provider_events events = { on_provider, on_providers_ended };
    struct network_call *call = session->state;
    struct cid cid;
    session->scope.exclusive = false; // to list providers is to discover
    if (!settle_scope(session, error) ||
        !cid_parse(view_of_string(field_text(arguments, "cid")), &cid, error))
        return false;
    call->search = routing_find_providers(session->core->exchange->routing, &call->scope.routing,
                                          &cid, call->scope.timeout_ms, &events, call);
    return true;
}

const struct operation operation_providers = { "providers", sizeof(struct network_call),
                                               start_providers, NULL, fini };

static void on_resolved(void *context, const char *path, const struct error *error)
{
    struct network_call *call = context;
    call->search = NULL;
    if (path == NULL)
        session_fail(call->session, error);
    else
        session_finish(call->session,
                       json_pack("{so}", "path", text_to_json(view_of_string(path))));
}

static bool start_resolve(struct session *session, const json_t *arguments, struct error *error)
{
    struct network_call *call = session->state;
    if (!settle_scope(session, error))
        return false;
    // A name tells as much as a CID, so --peer and --gateway keep it from everyone else too.
    struct routing_scope scope = call->scope.routing;
    scope.only_named = call->scope.exclusive;
    scope.gateways = &call->scope.gateways;
    call->search = routing_resolve_name(session->core->exchange->routing, &scope,
                                        field_text(arguments, "name"), call->scope.timeout_ms,
                                        on_resolved, call);
    return true;
}

const struct operation operation_resolve_name = { "resolve_name", sizeof(struct network_call),
                                                  start_resolve, NULL, fini };
