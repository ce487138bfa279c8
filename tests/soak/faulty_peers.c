#include "tests/soak/faulty_peers.h"

#include "exchange/bitswap/message.h"
#include "exchange/p2p/host/connection.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/random.h"
#include "tests/support/sockets.h"

#include <unistd.h>

enum { SOCKETS = MAX_INBOUND_HANDSHAKES + 44, STREAMS = 3000, MAX_HELD_BLOCKS = 64 };

static const char *const protocols[][2] = {
    { "/ipfs/bitswap/1.2.0" }, { "/ipfs/bitswap/1.0.0" }, { "/ipfs/lan/kad/1.0.0" },
    { "/ipfs/id/1.0.0" },      { "/ipfs/id/push/1.0.0" }, { "/ipfs/ping/1.0.0" },
    { "/unknown/1.0.0" },
};
#define BITSWAP protocols[0]

struct faulty_peer {
    struct faulty_peers *all;
    struct test_host *host; // NULL between runs
    struct recorder *bitswap;
    uint64_t ends_ms;
    size_t acts;
    struct buffer message;
    int sockets[SOCKETS];
    size_t socket_count;
};

static void promise_and_stall(struct faulty_peer *), send_wrong_blocks(struct faulty_peer *),
    want_and_never_read(struct faulty_peer *), flood_with_wants(struct faulty_peer *),
    flood_with_blocks(struct faulty_peer *), flood_with_pings(struct faulty_peer *),
    open_many_streams(struct faulty_peer *), stall_inside_messages(struct faulty_peer *),
    garble_messages(struct faulty_peer *), garble_frames(struct faulty_peer *),
    garble_handshakes(struct faulty_peer *);

static void (*const scripts[])(struct faulty_peer *) = {
    promise_and_stall, send_wrong_blocks, want_and_never_read, flood_with_wants,
    flood_with_blocks, flood_with_pings,  open_many_streams,   stall_inside_messages,
    garble_messages,   garble_frames,     garble_handshakes,
};

struct faulty_peers {
    struct random random;
    const char *address;
    struct multiaddr daemon;
    struct peer_id id;
    struct cid held[MAX_HELD_BLOCKS];
    size_t held_count, started;
    uint64_t longest_run_ms;
    struct faulty_peer each[COUNT_OF(scripts)];
};

static struct view garbage(struct faulty_peer *peer, size_t max_length)
{
    static uint8_t bytes[64 * KIB];
    const size_t length = 1 + random_below(&peer->all->random, max_length);
    random_fill(&peer->all->random, bytes, length);
    return view_of(bytes, length);
}

static struct connection *connection_of(const struct faulty_peer *peer)
{
    return LIST_FIRST_OF(&peer->host->host->connections, struct connection, link);
}

static struct recorder *open_any(struct faulty_peer *peer)
{
    return test_open(peer->host, &peer->all->id,
                     protocols[random_below(&peer->all->random, COUNT_OF(protocols))]);
}

static void send_message(struct faulty_peer *peer)
{
    if (peer->bitswap == NULL || peer->bitswap->closed)
        peer->bitswap = test_open(peer->host, &peer->all->id, BITSWAP);
    if (peer->message.length > 0 && stream_queued_bytes(peer->bitswap->stream) < MIB)
        test_send(peer->bitswap, buffer_view(&peer->message));
    peer->message.length = 0;
}

static void add_want(struct faulty_peer *peer, const struct cid *cid)
{
    struct buffer wantlist = { 0 };
    wantlist_add_entry(&wantlist, &(struct wantlist_entry){ .cid = cid_bytes(cid) });
    message_add_wantlist(&peer->message, buffer_view(&wantlist));
    buffer_fini(&wantlist);
}

static void add_garbage_block(struct faulty_peer *peer, const struct cid *cid)
{
    const struct block block = { .cid = *cid, .data = garbage(peer, 64 * KIB) };
    message_add_block_header(&peer->message, &block, BITSWAP_1_2);
    buffer_append(&peer->message, block.data);
}

static void ignore(void *context)
{
    (void)context;
}

static void answer_wants(struct faulty_peer *peer,
                         void (*answer)(void *, const struct wantlist_entry *))
{
    const struct message_visitor visitor = { .full_wantlist = ignore, .entry = answer };
    LIST_EACH (struct recorder, wants, &peer->host->accepted, link) {
        cr_assert(message_visit(buffer_view(&wants->received), &visitor, peer));
        wants->received.length = 0;
    }
    send_message(peer);
}

static void claim_to_have(void *context, const struct wantlist_entry *entry)
{
    if (!entry->is_cancel)
        message_add_presence(&((struct faulty_peer *)context)->message, entry->cid, true);
}

static void lie(void *context, const struct wantlist_entry *entry)
{
    struct cid cid;
    struct error error;
    cr_assert(cid_decode(entry->cid, &cid, &error));
    if (entry->wants_have || entry->is_cancel)
        claim_to_have(context, entry);
    else
        add_garbage_block(context, &cid);
}

static void promise_and_stall(struct faulty_peer *peer)
{
    answer_wants(peer, claim_to_have);
}

static void send_wrong_blocks(struct faulty_peer *peer)
{
    answer_wants(peer, lie);
}

static void want_and_never_read(struct faulty_peer *peer)
{
    if (peer->acts == 0) {
        for (size_t i = 0; i < peer->all->held_count; i++)
            add_want(peer, &peer->all->held[i]);
        send_message(peer);
    }
    LIST_EACH (struct recorder, blocks, &peer->host->accepted, link)
        if (!blocks->closed)
            stream_pause(blocks->stream, true);
}

static void flood_with_wants(struct faulty_peer *peer)
{
    for (size_t i = 0; i < 1000; i++) {
        const struct cid absent = cid_of_sha2_256(1, CODEC_RAW, garbage(peer, 32));
        add_want(peer, &absent);
    }
    send_message(peer);
}

static void flood_with_blocks(struct faulty_peer *peer)
{
    for (size_t i = 0; i < 16; i++)
        add_garbage_block(peer, &peer->all->held[0]);
    send_message(peer);
}

static void send_frames(struct faulty_peer *peer, struct view bytes, size_t times)
{
    struct connection *connection = connection_of(peer);
    for (size_t i = 0; i < times && pipe_muxer_of(connection)->yamux.control.length < 64 * KIB; i++)
        buffer_append(&pipe_muxer_of(connection)->yamux.control, bytes);
    connection_wake(connection);
}

static void flood_with_pings(struct faulty_peer *peer)
{
    static const uint8_t ping[YAMUX_HEADER_BYTES] = { 0, 2, 0, 1 };
    send_frames(peer, view_of(ping, sizeof ping), 4096);
}

static void garble_frames(struct faulty_peer *peer)
{
    if (peer->acts % 8 == 7)
        send_frames(peer, garbage(peer, 256), 1);
}

static void open_many_streams(struct faulty_peer *peer)
{
    while (peer->host->opened.count < STREAMS)
        open_any(peer);
}

static void stall_inside_messages(struct faulty_peer *peer)
{
    struct stream *stream = test_open(peer->host, &peer->all->id, BITSWAP)->stream;
    stream_write(stream, view_of_string("\x80\x80\x80\x01")); // 2 MiB
    stream_write(stream, garbage(peer, 64 * KIB));
}

static void garble_messages(struct faulty_peer *peer)
{
    for (size_t i = 0; i < 8; i++) {
        struct recorder *recorder = open_any(peer);
        test_send(recorder, garbage(peer, (size_t)4 << i));
        stream_finish(recorder->stream);
    }
}

static void garble_handshakes(struct faulty_peer *peer)
{
    static const char *const openings[] = {
        "",
        "\x13/multistream/1.0.0\n\x07/noise\n",
        "\x13/multistream/1.0.0\n\x0b/tls/1.0.0\n",
    };
    for (size_t i = 0; i < 30 && peer->socket_count < SOCKETS; i++) {
        const int fd = socket_connected_to(peer->all->daemon, 0);
        peer->sockets[peer->socket_count++] = fd;
        const char *opening = openings[i % COUNT_OF(openings)];
        const struct view rest = garbage(peer, 512);
        send(fd, opening, strlen(opening), MSG_NOSIGNAL);
        send(fd, rest.data, i < 3 ? rest.length : 0, MSG_NOSIGNAL);
    }
}

static void start_peer(struct faulty_peers *all, struct faulty_peer *peer)
{
    const unsigned security = random_chance(&all->random, 50) ? SECURITY_TLS : SECURITY_NOISE;
    *peer = (struct faulty_peer){
        .all = all,
        .host = test_host_new((struct host_options){ .security = security }),
        .ends_ms = runtime_now_ms(test_runtime) + random_below(&all->random, all->longest_run_ms),
    };
    peer->host->handler.protocol = BITSWAP[0];
    const char *failure = test_dial(peer->host, &all->id, all->address, REACH_ANYWHERE);
    cr_assert_str_empty(failure, "a new peer cannot connect: %s", failure);
    all->started++;
}

static void stop_peer(struct faulty_peer *peer)
{
    if (peer->host != NULL)
        test_host_free(peer->host);
    while (peer->socket_count > 0)
        close(peer->sockets[--peer->socket_count]);
    buffer_fini(&peer->message);
    peer->host = NULL;
}

struct faulty_peers *faulty_peers_new(const char *address, struct view held,
                                      uint64_t longest_run_ms)
{
    struct faulty_peers *all = NEW(struct faulty_peers);
    const char *id = strrchr(address, '/') + 1;
    struct error error;
    all->address = sandbox_printf("%.*s", (int)(strstr(address, "/p2p/") - address), address);
    all->longest_run_ms = longest_run_ms;
    cr_assert(multiaddr_parse(view_of_string(all->address), &all->daemon, &error));
    cr_assert(peer_id_parse(view_of_string(id), &all->id, &error));
    for (struct view leaf; all->held_count < MAX_HELD_BLOCKS && view_take(&held, MIB, &leaf);)
        all->held[all->held_count++] = cid_of_sha2_256(1, CODEC_RAW, leaf);
    return all;
}

void faulty_peers_act(struct faulty_peers *all)
{
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        struct faulty_peer *peer = &all->each[i];
        if (runtime_now_ms(test_runtime) >= peer->ends_ms) {
            stop_peer(peer);
            start_peer(all, peer);
        }
        if (host_peer(peer->host->host, &all->id) != NULL)
            scripts[i](peer);
        peer->acts++;
    }
}

size_t faulty_peers_free(struct faulty_peers *all)
{
    const size_t started = all->started;
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        stop_peer(&all->each[i]);
    free(all);
    return started;
}
