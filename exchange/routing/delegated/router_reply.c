#include "exchange/routing/delegated/router_reply.h"

#include "runtime/base/json.h"

#include <string.h>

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

static void read_record(const struct router_reply *reply, const json_t *json)
{
    const json_t *schema = json_object_get(json, "Schema");
    struct router_peer peer = { .reach = reply->reach };
    struct error ignored;
    if (!(text_is(schema, "peer") || text_is(schema, "bitswap")) ||
        !peer_id_parse(text_of(json_object_get(json, "ID")), &peer.record.id, &ignored))
        return;

    size_t i = 0;
    const json_t *item = NULL;
    if (reply->question == ROUTER_PROVIDERS) { // a peer's are libp2p's, and need not be complete
        note_protocol(&peer, json_object_get(json, "Protocol"));
        json_array_foreach (json_object_get(json, "Protocols"), i, item)
            note_protocol(&peer, item);
    }
    if (!peer.offers_bitswap && !peer.offers_http && peer.other_protocol == NULL)
        peer.offers_bitswap = peer.offers_http = true;

    struct multiaddr addresses[PEER_RECORD_MAX_ADDRESSES];
    json_array_foreach (json_object_get(json, "Addrs"), i, item) {
        const size_t count = peer.record.address_count;
        if (count < COUNT_OF(addresses) &&
            multiaddr_parse(text_of(item), &addresses[count], &ignored))
            peer.record.addresses[peer.record.address_count++] = multiaddr_bytes(&addresses[count]);
    }
    reply->events->peer(reply->context, &peer);
}

static json_t *parse_body(struct router_reply *reply)
{
    struct error ignored;
    // Or else a large number or a NUL in a field that we ignore would spoil the whole answer.
    const size_t flags = JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    json_t *json = json_parse_bounded(buffer_view(&reply->body), flags, &ignored);
    reply->body.length = 0;
    return json;
}

// A line that is not JSON is passed over, like a record of an unknown schema.
static void read_line(struct router_reply *reply)
{
    json_t *json = parse_body(reply);
    read_record(reply, json);
    json_decref(json);
}

static bool is_streamed(const struct router_reply *reply, const struct http_response *response)
{
    return (reply->question <= ROUTER_PEERS || reply->question == ROUTER_CLOSEST_PEERS) &&
           strcmp(response->content_type, "application/x-ndjson") == 0;
}

void router_reply_add(struct router_reply *reply, const struct http_response *response,
                      struct view bytes)
{
    for (struct view line; is_streamed(reply, response) && view_take_line(&bytes, &line);) {
        buffer_append(&reply->body, line);
        read_line(reply);
    }
    buffer_append(&reply->body, bytes);
}

bool router_reply_end(struct router_reply *reply, const struct http_response *response,
                      struct error *error)
{
    if (reply->question == ROUTER_PUT_IPNS)
        return response->status / 100 == 2 ||
               FAIL(error, STATUS_NOT_FOUND, "HTTP status %u", response->status);
    if (response->status == 404) // how older routers say that they know nothing
        return true;
    if (response->status != 200)
        return FAIL(error, STATUS_NOT_FOUND, "HTTP status %u", response->status);
    if (reply->question == ROUTER_IPNS || reply->question == ROUTER_AUTOCONF) {
        if (reply->question == ROUTER_AUTOCONF ||
            strcmp(response->content_type, IPNS_CONTENT_TYPE) == 0)
            reply->events->document(reply->context, buffer_view(&reply->body));
        return true;
    }
    if (is_streamed(reply, response)) {
        read_line(reply);
        return true;
    }
    json_t *json = parse_body(reply);
    const bool is_object = json_is_object(json);
    const char *list = reply->question == ROUTER_PROVIDERS ? "Providers" : "Peers";
    size_t i = 0;
    const json_t *record = NULL;
    json_array_foreach (json_object_get(json, list), i, record)
        read_record(reply, record);
    json_decref(json);
    return is_object || FAIL(error, STATUS_INVALID, "the answer is not a JSON object");
}

void router_reply_fini(struct router_reply *reply)
{
    buffer_fini(&reply->body);
}
