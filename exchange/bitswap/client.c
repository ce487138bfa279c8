// A block comes without its name, so wrong data looks like a block that was never asked for: a
// stray. An honest peer may send a few, wanted by our peer id before a restart. A stray is taken
// for a lie when a question then goes unanswered, or when more follow.
#include "exchange/bitswap/client.h"

#include "exchange/bitswap/history.h"
#include "exchange/bitswap/outbound.h"
#include "exchange/bitswap/pieces.h"
#include "exchange/bitswap/slow_link.h"
#include "exchange/bitswap/traffic.h"
#include "exchange/bitswap/unpacker.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_WANTS = 1000, // Kubo and Helia silently drop what is over 1024
    MAX_UNCHECKED_BYTES = 48 << 20,
    MAX_STRAYS = 3,
    STRAY_SUSPICION_MS = 5000,
    STRAY_MEMORY_MS = 2 * 60 * 1000, // also the longest that Kubo takes over sending a message
    MAX_BLOCKS_OWED = 8 * MAX_WANTS,
    MAX_SURPLUS_BLOCKS = 64,
    QUIET_MS = 500,
    SLOW_LINK_QUIET_MS = 8000, // such a link pauses for seconds over a lost packet
};

static const char wrong_data[] = "sent wrong data, which matches no block that was asked for";

static struct bitswap_peer *peer_of(struct source *source)
{
    return CONTAINER_OF(source, struct bitswap_peer, source);
}

static uint64_t now_ms(const struct bitswap_peer *peer)
{
    return runtime_now_ms(peer->engine->runtime);
}

static void ban(struct bitswap_peer *peer, const char *reason)
{
    if (peer->is_banned)
        return;
    peer->is_banned = true;
    peer->client.blocks_owed = 0; // for when the ban is over
    if (bitswap_peer_is_source(peer))
        source_report_misbehaviour(&peer->source, reason);
    peer->engine->transport->ban(peer, reason);
}

static void send_wantlist(struct bitswap_peer *peer)
{
    struct client_state *client = &peer->client;
    if (client->wantlist.length == 0)
        return;
    struct buffer message = { 0 };
    unpacker_add_wish(peer, &message);
    message_add_wantlist(&message, buffer_view(&client->wantlist));
    outbound_send(peer, OUTBOUND_CONTROL, &message, NULL);
    buffer_fini(&message);
    client->wantlist.length = 0;
    client->has_cancels = false;
}

static void flush(struct task *task)
{
    struct bitswap_peer *peer = CONTAINER_OF(task, struct bitswap_peer, client.flush);
    send_wantlist(peer);
    if (peer->client.is_lying)
        ban(peer, wrong_data);
}

static void add_entry(struct bitswap_peer *peer, const struct cid *cid, struct wantlist_entry entry)
{
    struct client_state *client = &peer->client;
    if (!peer->is_connected || peer->is_banned)
        return;
    // Kubo applies a message's cancels after its wants, too late to make room for them.
    if (client->has_cancels && !entry.is_cancel)
        send_wantlist(peer);
    if (client->history == NULL)
        client->history = NEW(struct history);
    if (history_add(client->history, cid))
        client->strays_excused_until_ms = now_ms(peer) + STRAY_MEMORY_MS;
    entry.cid = cid_bytes(cid);
    wantlist_add_entry(&client->wantlist, &entry);
    client->has_cancels |= entry.is_cancel;
    task_wake(&client->flush);
}

static void owe_block(struct client_state *client)
{
    client->blocks_owed = MIN(client->blocks_owed + 1, MAX_BLOCKS_OWED);
}

void client_want_block(struct bitswap_peer *peer, const struct cid *cid, int32_t priority,
                       struct view query)
{
    add_entry(
        peer, cid,
        (struct wantlist_entry){ .priority = priority, .wants_dont_have = true, .query = query });
}

static void put_question(struct bitswap_peer *peer, const struct cid *cid,
                         enum source_question question, bool may_be_in_pieces)
{
    struct client_state *client = &peer->client;
    // Kubo forgets the order within a message, and goes by priority.
    client->priority = client->priority > 1 ? client->priority - 1 : INT32_MAX;
    owe_block(client);
    pieces_forget(peer, cid);
    if (question == QUESTION_BLOCK && may_be_in_pieces && pieces_ask(peer, cid, client->priority))
        return;
    add_entry(peer, cid,
              (struct wantlist_entry){ .priority = client->priority,
                                       .wants_have = question == QUESTION_HAVE,
                                       .wants_dont_have = true });
}

static void ask(struct source *source, const struct cid *cid, enum source_question question)
{
    put_question(peer_of(source), cid, question, true);
}

static void cancel(struct source *source, const struct cid *cid)
{
    pieces_forget(peer_of(source), cid);
    add_entry(peer_of(source), cid, (struct wantlist_entry){ .is_cancel = true });
}

// Whether bytes have come since the last look, but no whole message for a while.
static bool is_receiving(struct source *source)
{
    struct bitswap_peer *peer = peer_of(source);
    struct client_state *client = &peer->client;
    const uint64_t received = peer->engine->transport->received_bytes(peer);
    if (received > client->seen_bytes + CONTROL_BYTES) {
        client->seen_bytes = received;
        client->received_ms = now_ms(peer);
    }
    return now_ms(peer) - client->message_ms > QUIET_MS &&
           now_ms(peer) - client->received_ms <
               (slow_link_is_slow(peer) ? SLOW_LINK_QUIET_MS : QUIET_MS);
}

static bool sends_little_of(struct source *source, const struct cid *cid)
{
    return pieces_save_most_of(peer_of(source), cid);
}

static uint64_t received_bytes(struct source *source)
{
    return peer_of(source)->engine->transport->received_bytes(peer_of(source));
}

static void remind(struct source *source, const struct cid *cid, enum source_question question)
{
    struct bitswap_peer *peer = peer_of(source);
    struct client_state *client = &peer->client;
    // On a slow link the answer may be halfway here, and a reminder would have it sent twice.
    if (is_receiving(source) || pieces_are_moving(peer, cid))
        return;
    client->is_lying |= client->strays > 0 && now_ms(peer) - client->stray_ms < STRAY_SUSPICION_MS;
    put_question(peer, cid, question, false);
}

static void note_stray(struct bitswap_peer *peer)
{
    struct client_state *client = &peer->client;
    if (now_ms(peer) < client->strays_excused_until_ms)
        return;
    if (now_ms(peer) - client->stray_ms > STRAY_MEMORY_MS)
        client->strays = 0;
    client->stray_ms = now_ms(peer);
    if (++client->strays >= MAX_STRAYS)
        ban(peer, wrong_data);
}

static void take_named(struct source *source, struct block *block_or_null)
{
    struct bitswap_peer *peer = peer_of(source);
    struct client_state *client = &peer->client;
    if (block_or_null == NULL) {
        ban(peer, "sent a block that is too large or has an unusable hash");
        return;
    }
    pieces_forget(peer, &block_or_null->cid);
    const bool is_useful = source_report_block(source, block_or_null);
    traffic_note_received(peer, block_or_null->data.length, is_useful);
    if (is_useful) {
        owe_block(client);                   // Helia may send it twice
        client->strays_excused_until_ms = 0; // blocks come in order, so the late ones are through
    } else if (client->history == NULL || !history_contains(client->history, &block_or_null->cid)) {
        note_stray(peer);
    }
}

static void dial(struct source *source)
{
    peer_of(source)->engine->transport->dial(peer_of(source));
}

static void release(struct source *source)
{
    pieces_clear(peer_of(source));
    peer_of(source)->engine->transport->release(peer_of(source));
}

bool bitswap_peer_is_source(const struct bitswap_peer *peer)
{
    return peer->source.references > 0;
}

struct source *bitswap_peer_source(struct bitswap_peer *peer, const char *name)
{
    static const struct source_kind kind = { .sends_little_of = sends_little_of,
                                             .connect = dial,
                                             .ask = ask,
                                             .remind = remind,
                                             .is_receiving = is_receiving,
                                             .received_bytes = received_bytes,
                                             .cancel = cancel,
                                             .free = release,
                                             .named = take_named };
    if (bitswap_peer_is_source(peer))
        return source_retain(&peer->source);
    const struct source_limits limits = { .max_wants = MAX_WANTS,
                                          .max_bytes = MAX_WANTED_BYTES,
                                          .answers_have = peer->version == BITSWAP_1_2,
                                          .remembers_misses = true };
    source_init(&peer->source, &kind, peer->engine->runtime, name, limits);
    return &peer->source;
}

void client_init(struct bitswap_peer *peer)
{
    task_init(&peer->client.flush, peer->engine->runtime, flush);
}

void client_fini(struct bitswap_peer *peer)
{
    task_cancel(&peer->client.flush);
    buffer_fini(&peer->client.wantlist);
    free(peer->client.history);
}

void client_report_down(struct bitswap_peer *peer, const char *reason)
{
    struct client_state *client = &peer->client;
    client->wantlist.length = 0;
    client->has_cancels = client->is_lying = false;
    client->seen_bytes = 0;
    pieces_clear(peer);
    if (bitswap_peer_is_source(peer))
        source_report_down(&peer->source, reason);
}

void client_note_message(struct bitswap_peer *peer)
{
    peer->client.message_ms = now_ms(peer);
    peer->client.seen_bytes = peer->engine->transport->received_bytes(peer);
}

void client_take_block(struct bitswap_peer *peer, struct cid_prefix prefix, struct view data,
                       struct blob *message)
{
    if (peer->is_banned)
        return;
    if (--peer->client.blocks_owed < -MAX_SURPLUS_BLOCKS)
        ban(peer, "kept sending blocks that were not asked for");
    else if (bitswap_peer_is_source(peer) && peer->source.unchecked_bytes < MAX_UNCHECKED_BYTES)
        source_receive_unnamed(&peer->source, prefix, data, message);
    else
        traffic_note_received(peer, data.length, false);
}

void client_take_presence(struct bitswap_peer *peer, const struct cid *cid, bool has)
{
    if (!bitswap_peer_is_source(peer) || peer->is_banned)
        return;
    if (has)
        source_report_have(&peer->source, cid);
    else
        source_report_missing(&peer->source, cid, NULL);
}
