// A peer's life, and the way of its messages to the client and the server.
#include "exchange/bitswap/engine.h"

#include "exchange/bitswap/client.h"
#include "exchange/bitswap/ledger.h"
#include "exchange/bitswap/outbound.h"
#include "exchange/bitswap/packer.h"
#include "exchange/bitswap/pieces.h"
#include "exchange/bitswap/server.h"
#include "exchange/bitswap/slow_link.h"
#include "exchange/bitswap/unpacker.h"

void engine_init(struct engine *engine, struct runtime *runtime,
                 const struct engine_transport *transport, struct block_reader reader)
{
    *engine = (struct engine){ .runtime = runtime, .transport = transport, .reader = reader };
    task_init(&engine->serving, runtime, server_step);
    packers_init(engine);
}

void engine_fini(struct engine *engine)
{
    LIST_EACH (struct held_want, want, &engine->reading, link)
        abandoned_read_free(want);
    task_cancel(&engine->serving);
}

void bitswap_peer_init(struct bitswap_peer *peer, struct engine *engine)
{
    *peer = (struct bitswap_peer){ .engine = engine };
    client_init(peer);
    outbounds_init(peer);
    slow_link_init(peer);
}

void bitswap_peer_fini(struct bitswap_peer *peer)
{
    server_forget_wants(peer);
    packer_clear(peer);
    unpacker_clear(peer);
    outbounds_close(peer);
    client_fini(peer);
    slow_link_fini(peer);
}

void bitswap_peer_connected(struct bitswap_peer *peer)
{
    if (!peer->is_connected)
        peer->is_banned = false;
    peer->is_connected = true;
    if (bitswap_peer_is_source(peer))
        source_report_up(&peer->source);
}

void bitswap_peer_unreachable(struct bitswap_peer *peer, const char *reason)
{
    client_report_down(peer, reason);
}

void bitswap_peer_unfit(struct bitswap_peer *peer, const char *reason)
{
    if (bitswap_peer_is_source(peer))
        source_report_unfit(&peer->source, reason);
    client_report_down(peer, reason);
}

void bitswap_peer_disconnected(struct bitswap_peer *peer, const char *reason)
{
    peer->is_connected = peer->speaks_delta = false;
    server_forget_wants(peer);
    packer_clear(peer);
    unpacker_clear(peer);
    outbounds_close(peer);
    client_report_down(peer, reason);
    if (!bitswap_peer_is_source(peer))
        peer->engine->transport->release(peer);
}

void bitswap_peer_speaks(struct bitswap_peer *peer, enum bitswap_version version)
{
    peer->version = version;
    peer->source.limits.answers_have = version == BITSWAP_1_2;
}

struct incoming_message {
    struct bitswap_peer *peer;
    struct blob *message;
};

static void on_full_wantlist(void *context)
{
    ledger_clear(((struct incoming_message *)context)->peer);
}

static void on_entry(void *context, const struct wantlist_entry *entry)
{
    ledger_take_entry(((struct incoming_message *)context)->peer, entry);
}

static void on_block(void *context, struct cid_prefix prefix, struct view data)
{
    const struct incoming_message *incoming = context;
    client_take_block(incoming->peer, prefix, data, incoming->message);
}

static void on_presence(void *context, const struct cid *cid, bool has)
{
    client_take_presence(((struct incoming_message *)context)->peer, cid, has);
}

static void on_extension(void *context, enum message_extension kind, struct view value)
{
    const struct incoming_message *incoming = context;
    struct bitswap_peer *peer = incoming->peer;
    if (kind == EXTENSION_COMPRESS)
        peer->packer.wants_compression = view_equal(value, view_of("\1", 1));
    else if (kind == EXTENSION_PACKED)
        unpacker_take(peer, value, incoming->message);
    else
        pieces_take_answer(peer, value);
}

bool bitswap_peer_receive(struct bitswap_peer *peer, struct blob *message)
{
    static const struct message_visitor visitor = { on_full_wantlist, on_entry, on_block,
                                                    on_presence, on_extension };
    struct incoming_message incoming = { peer, message };
    client_note_message(peer);
    unpacker_note_message(peer);
    const bool is_valid = message_visit(blob_view(message), &visitor, &incoming);
    server_resume(peer);
    return is_valid;
}
