#include "exchange/routing/router.h"

#include "exchange/http/client.h"
#include "exchange/http/url.h"
#include "exchange/routing/ipns_record.h"
#include "runtime/json.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BODY_BYTES = 1 * MIB, QUERY_TIMEOUT_MS = 30000 };

struct router_query {
    struct http_client *http;
    char *url;
    enum router_question question;
    enum reach reach, granted_reach;
    struct dns_query *locating;
    struct http_request *request;
    struct buffer body;
    const struct router_events *events;
    void *context;
};

void router_cancel(struct router_query *query)
{
    if (query == NULL)
        return;
    if (query->locating != NULL)
        dns_cancel(query->locating);
    if (query->request != NULL)
        http_cancel(query->request);
    buffer_fini(&query->body);
    free(query->url);
    free(query);
}

static struct view text_of(const json_t *string)
{
    return view_of(json_string_value(string), json_string_length(string));
}

static bool text_is(const json_t *string, const char *text)
{
    return view_equal(text_of(string), view_of_string(text));
}

static void note_protocol(struct router_peer *peer, const json_t *name)
{
    if (text_is(name, "transport-bitswap"))
        peer->offers_bitswap = true;
    else if (text_is(name, "transport-ipfs-gateway-http"))
        peer->offers_http = true;
    else if (json_is_string(name) && !text_is(name, "unknown"))
        peer->other_protocol = json_string_value(name);
}

static void read_record(const struct router_query *query, const json_t *json)
{
    const json_t *schema = json_object_get(json, "Schema");
    struct router_peer peer = { .reach = query->granted_reach };
    struct error ignored;
    if (!(text_is(schema, "peer") || text_is(schema, "bitswap")) ||
        !peer_id_parse(text_of(json_object_get(json, "ID")), &peer.record.id, &ignored))
        return;

    size_t i = 0;
    const json_t *item = NULL;
    if (query->question == ROUTER_PROVIDERS) { // a peer's are libp2p's, and need not be complete
        note_protocol(&peer, json_object_get(json, "Protocol"));
        json_array_foreach (json_object_get(json, "Protocols"), i, item)
            note_protocol(&peer, item);
    }
    if (!peer.offers_bitswap && !peer.offers_http && peer.other_protocol == NULL)
        peer.offers_bitswap = peer.offers_http = true;

    struct multiaddr addresses[DHT_MAX_PEER_ADDRESSES];
    json_array_foreach (json_object_get(json, "Addrs"), i, item) {
        const size_t count = peer.record.address_count;
        if (count < COUNT_OF(addresses) &&
            multiaddr_parse(text_of(item), &addresses[count], &ignored))
            peer.record.addresses[peer.record.address_count++] = multiaddr_bytes(&addresses[count]);
    }
    query->events->peer(query->context, &peer);
}

static json_t *parse_body(struct router_query *query)
{
    struct error ignored;
    // Or else a large number or a NUL in a field that we ignore would spoil the whole answer.
    const size_t flags = JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    json_t *json = json_parse_bounded(buffer_view(&query->body), flags, &ignored);
    query->body.length = 0;
    return json;
}

// A line that is not JSON is passed over, like a record of an unknown schema.
static void read_line(struct router_query *query)
{
    json_t *json = parse_body(query);
    read_record(query, json);
    json_decref(json);
}

static bool is_streamed(const struct router_query *query, const struct http_response *response)
{
    return query->question != ROUTER_IPNS &&
           strcmp(response->content_type, "application/x-ndjson") == 0;
}

static void on_body(void *context, const struct http_response *response, struct view bytes)
{
    struct router_query *query = context;
    for (struct view line; is_streamed(query, response) && view_take_line(&bytes, &line);) {
        buffer_append(&query->body, line);
        read_line(query);
    }
    buffer_append(&query->body, bytes);
}

static bool read_body(struct router_query *query, const struct http_response *response,
                      struct error *error)
{
    if (response->status == 404) // how older routers say that they know nothing
        return true;
    if (response->status != 200)
        return FAIL(error, STATUS_NOT_FOUND, "HTTP status %u", response->status);
    if (query->question == ROUTER_IPNS) {
        if (strcmp(response->content_type, "application/vnd.ipfs.ipns-record") == 0)
            query->events->ipns_record(query->context, buffer_view(&query->body));
        return true;
    }
    if (is_streamed(query, response)) {
        read_line(query);
        return true;
    }
    json_t *json = parse_body(query);
    const bool is_object = json_is_object(json);
    const char *list = query->question == ROUTER_PROVIDERS ? "Providers" : "Peers";
    size_t i = 0;
    const json_t *record = NULL;
    json_array_foreach (json_object_get(json, list), i, record)
        read_record(query, record);
    json_decref(json);
    return is_object || FAIL(error, STATUS_INVALID, "the answer is not a JSON object");
}

static void on_done(void *context, const struct http_response *response, const struct error *error)
{
    struct router_query *query = context;
    query->request = NULL;
    struct error failure;
    if (error != NULL)
        failure = *error;
    const bool answered = error == NULL && read_body(query, response, &failure);
    if (!answered) {
        char *shown = http_url_without_user(view_of_string(query->url));
        error_prefix(&failure, "%s", shown);
        free(shown);
        if (response->reached)
            failure.status = STATUS_FAILED;
    }
    const bool is_overloaded =
        response->status == HTTP_TOO_MANY_REQUESTS || response->status == HTTP_UNAVAILABLE;
    const uint64_t rest_ms = is_overloaded ? response->retry_after_ms : 0;
    const struct router_events *events = query->events;
    void *owner = query->context;
    router_cancel(query);
    events->ended(owner, answered ? NULL : &failure, rest_ms);
}

static void send_request(struct router_query *query)
{
    static const struct http_events events = { on_body, on_done };
    const bool is_ipns = query->question == ROUTER_IPNS;
    const struct http_options options = {
        .url = query->url,
        .accept =
            is_ipns ? "application/vnd.ipfs.ipns-record" : "application/x-ndjson, application/json",
        .reach = query->reach,
        .max_body_bytes = is_ipns ? IPNS_MAX_RECORD_BYTES : MAX_BODY_BYTES,
        .timeout_ms = QUERY_TIMEOUT_MS,
    };
    query->request = http_get(query->http, &options, &events, query);
}

static void on_located(void *context, const struct dns_answer *answer)
{
    struct router_query *query = context;
    query->locating = NULL;
    bool is_local = answer->address_count > 0;
    for (size_t i = 0; i < answer->address_count; i++)
        is_local &= ip_scope_of((const struct sockaddr *)&answer->addresses[i]) != IP_PUBLIC;
    query->granted_reach = is_local ? REACH_ANYWHERE : REACH_PUBLIC_ONLY;
    send_request(query);
}

static void locate(struct router_query *query, struct dns *dns)
{
    char *url = http_url_without_user(view_of_string(query->url));
    char *host = url + strcspn(url, ":");
    host += strspn(host, ":/");
    const bool is_ipv6 = *host == '[';
    host += is_ipv6;
    host[strcspn(host, is_ipv6 ? "]" : ":/")] = '\0';
    query->locating = dns_find_addresses(dns, host, AF_UNSPEC, on_located, query);
    free(url);
}

struct router_query *router_ask(const struct routing_options *services, const struct router *router,
                                enum router_question question, const char *subject,
                                const struct router_events *events, void *context)
{
    static const char *const paths[] = {
        [ROUTER_PROVIDERS] = "providers",
        [ROUTER_PEERS] = "peers",
        [ROUTER_IPNS] = "ipns",
    };
    const struct view base = http_url_base(router->url);
    struct router_query *query = NEW(struct router_query);
    *query = (struct router_query){
        .http = services->http,
        .url = router->service == SERVES_NAMES_AS_GATEWAY
                   ? memory_printf("%.*s/ipns/%s?format=ipns-record", VIEW_PRINTF(base), subject)
                   : memory_printf("%.*s/routing/v1/%s/%s", VIEW_PRINTF(base), paths[question],
                                   subject),
        .question = question,
        .reach = router->reach,
        .granted_reach = REACH_PUBLIC_ONLY,
        .events = events,
        .context = context,
    };
    if (router->reach == REACH_PUBLIC_ONLY || question == ROUTER_IPNS)
        send_request(query);
    else // whether it may give local addresses depends on where it is
        locate(query, services->dns);
    return query;
}
