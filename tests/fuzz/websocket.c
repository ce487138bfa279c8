// What precedes a WebSocket peer's own handshake: a proxy's answer, the upgrade, and frames.
#include "exchange/p2p/transport/websocket/framing.h"
#include "exchange/p2p/transport/websocket/libwslay.h"
#include "exchange/p2p/transport/websocket/proxy_tunnel.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

enum role { SERVER, CLIENT, PROXY_CLIENT, ROLES };

static bool feed(struct pipe_layer *layer, struct view wire, struct buffer *plain,
                 struct buffer *out)
{
    // In place, as the pipe does it.
    uint8_t *room = buffer_reserve(plain, LAYER_MAX_HELD_BYTES + wire.length);
    views_gather(&wire, 1, room + LAYER_MAX_HELD_BYTES);
    struct span added = { room, 0 };
    struct error error;
    const bool ok = layer->receive(layer, view_of(room + LAYER_MAX_HELD_BYTES, wire.length), &added,
                                   out, &error);
    REQUIRE(added.length <= wire.length && (layer->is_open || added.length == 0));
    plain->length += added.length;
    return ok;
}

// Its key is random, so only a real server can answer it.
static struct pipe_layer *open_client(void)
{
    struct pipe_layer *client = websocket_layer_new("a.test:1"),
                      *server = websocket_layer_new(NULL);
    struct buffer request = { 0 }, response = { 0 }, plain = { 0 };
    REQUIRE(feed(client, view_of_string(""), &plain, &request) &&
            feed(server, buffer_view(&request), &plain, &response) &&
            feed(client, buffer_view(&response), &plain, &request) && client->is_open);
    server->close(server, &response);
    buffer_fini(&request);
    buffer_fini(&response);
    buffer_fini(&plain);
    return client;
}

static bool decode(enum role role, struct view wire, size_t piece_bytes, struct buffer *plain)
{
    struct pipe_layer *layer = role == SERVER   ? websocket_layer_new(NULL)
                               : role == CLIENT ? open_client()
                                                : connect_layer_new("a.test:1", (struct view){ 0 });
    struct buffer out = { 0 };
    bool ok = true;
    while (ok && wire.length > 0)
        ok = feed(layer, take_up_to(&wire, piece_bytes), plain, &out);
    layer->close(layer, &out);
    buffer_fini(&out);
    return ok;
}

// However the bytes are cut, they mean the same.
static bool run(struct view input)
{
    struct error error;
    REQUIRE(libwslay_load(&error));
    const enum role role = take_byte(&input) % ROLES;
    const size_t piece_bytes = (size_t)take_byte(&input) + 1;
    struct buffer whole = { 0 }, cut = { 0 };
    const bool ok = decode(role, input, SIZE_MAX, &whole);
    REQUIRE(decode(role, input, piece_bytes, &cut) == ok);
    REQUIRE(view_equal(buffer_view(&whole), buffer_view(&cut)));
    const bool is_valid = ok && view_equal(buffer_view(&whole), view_of_string("Hello"));
    buffer_fini(&whole);
    buffer_fini(&cut);
    return is_valid;
}

static void add_seed(struct seeds *seeds, enum role role, const char *wire)
{
    buffer_append_byte(&seeds->draft, (uint8_t)role);
    buffer_append_byte(&seeds->draft, 0);
    buffer_append(&seeds->draft, view_of_string(wire));
    seeds_add_draft(seeds);
}

// After the examples of RFC 6455.
static void seed(struct seeds *seeds)
{
    add_seed(seeds, SERVER,
             "GET / HTTP/1.1\r\nupgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n"
             "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n"
             "\x82\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58");
    add_seed(seeds, CLIENT, "\x02\x03Hel\x89\x04ping\x8a\x01x\x80\x02lo");
    add_seed(seeds, PROXY_CLIENT, "HTTP/1.0 200 Connected\r\nVia: a\r\n\r\nHello");
}

const struct fuzz_target websocket_target = { "websocket", run, seed };
