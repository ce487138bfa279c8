#include "tests/soak/rogues.h"

#include "exchange/bitswap/message.h"
#include "exchange/p2p/host/connection.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/random.h"
#include "tests/support/sockets.h"

#include <unistd.h>

enum { SOCKETS = MAX_INBOUND_HANDSHAKES + 44, STREAMS = 3000, MAX_BAIT_BLOCKS = 64 };

static const char *const protocols[][2] = {
    { "/ipfs/bitswap/1.2.0" }, { "/ipfs/bitswap/1.0.0" }, { "/ipfs/lan/kad/1.0.0" },
    { "/ipfs/id/1.0.0" },      { "/ipfs/id/push/1.0.0" }, { "/ipfs/ping/1.0.0" },
    { "/unknown/1.0.0" },
};
#define BITSWAP protocols[0]

struct rogue {
    struct rogues *all;
    struct test_host *host; // NULL between lives
    struct recorder *bitswap;
    uint64_t ends_ms;
    size_t acts;
    struct buffer message;
    int sockets[SOCKETS];
    size_t socket_count;
};

static void promise_and_stall(struct rogue *), send_wrong_blocks(struct rogue *),
    want_and_never_read(struct rogue *), flood_with_wants(struct rogue *),
    flood_with_blocks(struct rogue *), flood_with_pings(struct rogue *),
    open_many_streams(struct rogue *), stall_inside_messages(struct rogue *),
    garble_messages(struct rogue *), garble_frames(struct rogue *),
    garble_handshakes(struct rogue *);

static void (*const scripts[])(struct rogue *) = {
    promise_and_stall, send_wrong_blocks, want_and_never_read, flood_with_wants,
    flood_with_blocks, flood_with_pings,  open_many_streams,   stall_inside_messages,
    garble_messages,   garble_frames,     garble_handshakes,
};

struct rogues {
    struct random random;
    const char *address;
    struct multiaddr daemon;
    struct peer_id id;
    struct cid bait[MAX_BAIT_BLOCKS];
    size_t bait_count, lives;
    uint64_t longest_life_ms;
    struct rogue each[COUNT_OF(scripts)];
};

static struct view garbage(struct rogue *rogue, size_t max_length)
{
    static uint8_t bytes[64 * KIB];
    const size_t length = 1 + random_below(&rogue->all->random, max_length);
    random_fill(&rogue->all->random, bytes, length);
    return view_of(bytes, length);
}

static struct connection *connection_of(const struct rogue *rogue)
{
    return LIST_FIRST_OF(&rogue->host->host->connections, struct connection, link);
}

static struct recorder *open_any(struct rogue *rogue)
{
    return test_open(rogue->host, &rogue->all->id,
                     protocols[random_below(&rogue->all->random, COUNT_OF(protocols))]);
}

static void send_message(struct rogue *rogue)
{
    if (rogue->bitswap == NULL || rogue->bitswap->closed)
        rogue->bitswap = test_open(rogue->host, &rogue->all->id, BITSWAP);
    if (rogue->message.length > 0 && stream_queued_bytes(rogue->bitswap->stream) < MIB)
        test_send(rogue->bitswap, buffer_view(&rogue->message));
    rogue->message.length = 0;
}

static void add_want(struct rogue *rogue, const struct cid *cid)
{
    struct buffer wantlist = { 0 };
    wantlist_add_entry(&wantlist, &(struct wantlist_entry){ .cid = cid_bytes(cid) });
    message_add_wantlist(&rogue->message, buffer_view(&wantlist));
    buffer_fini(&wantlist);
}

static void add_garbage_block(struct rogue *rogue, const struct cid *cid)
{
    const struct block block = { .cid = *cid, .data = garbage(rogue, 64 * KIB) };
    message_add_block_header(&rogue->message, &block, BITSWAP_1_2);
    buffer_append(&rogue->message, block.data);
}

static void ignore(void *context)
{
    (void)context;
}

static void answer_wants(struct rogue *rogue, void (*answer)(void *, const struct wantlist_entry *))
{
    const struct message_visitor visitor = { .full_wantlist = ignore, .entry = answer };
    LIST_EACH (struct recorder, wants, &rogue->host->accepted, link) {
        cr_assert(message_visit(buffer_view(&wants->received), &visitor, rogue));
        wants->received.length = 0;
    }
    send_message(rogue);
}

static void claim_to_have(void *context, const struct wantlist_entry *entry)
{
    if (!entry->is_cancel)
        message_add_presence(&((struct rogue *)context)->message, entry->cid, true);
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

static void promise_and_stall(struct rogue *rogue)
{
    answer_wants(rogue, claim_to_have);
}

static void send_wrong_blocks(struct rogue *rogue)
{
    answer_wants(rogue, lie);
}

static void want_and_never_read(struct rogue *rogue)
{
    if (rogue->acts == 0) {
        for (size_t i = 0; i < rogue->all->bait_count; i++)
            add_want(rogue, &rogue->all->bait[i]);
        send_message(rogue);
    }
    LIST_EACH (struct recorder, blocks, &rogue->host->accepted, link)
        if (!blocks->closed)
            stream_pause(blocks->stream, true);
}

static void flood_with_wants(struct rogue *rogue)
{
    for (size_t i = 0; i < 1000; i++) {
        const struct cid absent = cid_of_sha2_256(1, CODEC_RAW, garbage(rogue, 32));
        add_want(rogue, &absent);
    }
    send_message(rogue);
}

static void flood_with_blocks(struct rogue *rogue)
{
    for (size_t i = 0; i < 16; i++)
        add_garbage_block(rogue, &rogue->all->bait[0]);
    send_message(rogue);
}

static void send_frames(struct rogue *rogue, struct view bytes, size_t times)
{
    struct connection *connection = connection_of(rogue);
    for (size_t i = 0; i < times && connection->yamux.control.length < 64 * KIB; i++)
        buffer_append(&connection->yamux.control, bytes);
    connection_wake(connection);
}

static void flood_with_pings(struct rogue *rogue)
{
    static const uint8_t ping[YAMUX_HEADER_BYTES] = { 0, 2, 0, 1 };
    send_frames(rogue, view_of(ping, sizeof ping), 4096);
}

static void garble_frames(struct rogue *rogue)
{
    if (rogue->acts % 8 == 7)
        send_frames(rogue, garbage(rogue, 256), 1);
}

static void open_many_streams(struct rogue *rogue)
{
    while (rogue->host->opened.count < STREAMS)
        open_any(rogue);
}

static void stall_inside_messages(struct rogue *rogue)
{
    struct stream *stream = test_open(rogue->host, &rogue->all->id, BITSWAP)->stream;
    stream_write(stream, view_of_string("\x80\x80\x80\x01")); // 2 MiB
    stream_write(stream, garbage(rogue, 64 * KIB));
}

static void garble_messages(struct rogue *rogue)
{
    for (size_t i = 0; i < 8; i++) {
        struct recorder *recorder = open_any(rogue);
        test_send(recorder, garbage(rogue, (size_t)4 << i));
        stream_finish(recorder->stream);
    }
}

static void garble_handshakes(struct rogue *rogue)
{
    static const char *const openings[] = {
        "",
        "\x13/multistream/1.0.0\n\x07/noise\n",
        "\x13/multistream/1.0.0\n\x0b/tls/1.0.0\n",
    };
    for (size_t i = 0; i < 30 && rogue->socket_count < SOCKETS; i++) {
        const int fd = socket_connected_to(rogue->all->daemon, 0);
        rogue->sockets[rogue->socket_count++] = fd;
        const char *opening = openings[i % COUNT_OF(openings)];
        const struct view rest = garbage(rogue, 512);
        send(fd, opening, strlen(opening), MSG_NOSIGNAL);
        send(fd, rest.data, i < 3 ? rest.length : 0, MSG_NOSIGNAL);
    }
}

static void begin_life(struct rogues *all, struct rogue *rogue)
{
    const unsigned security = random_chance(&all->random, 50) ? SECURITY_TLS : SECURITY_NOISE;
    *rogue = (struct rogue){
        .all = all,
        .host = test_host_new((struct host_options){ .security = security }),
        .ends_ms = runtime_now_ms(test_runtime) + random_below(&all->random, all->longest_life_ms),
    };
    rogue->host->handler.protocol = BITSWAP[0];
    const char *failure = test_dial(rogue->host, &all->id, all->address, REACH_ANYWHERE);
    cr_assert_str_empty(failure, "a new peer cannot connect: %s", failure);
    all->lives++;
}

static void end_life(struct rogue *rogue)
{
    if (rogue->host != NULL)
        test_host_free(rogue->host);
    while (rogue->socket_count > 0)
        close(rogue->sockets[--rogue->socket_count]);
    buffer_fini(&rogue->message);
    rogue->host = NULL;
}

struct rogues *rogues_new(const char *address, struct view bait, uint64_t longest_life_ms)
{
    struct rogues *all = NEW(struct rogues);
    const char *id = strrchr(address, '/') + 1;
    struct error error;
    all->address = sandbox_printf("%.*s", (int)(strstr(address, "/p2p/") - address), address);
    all->longest_life_ms = longest_life_ms;
    cr_assert(multiaddr_parse(view_of_string(all->address), &all->daemon, &error));
    cr_assert(peer_id_parse(view_of_string(id), &all->id, &error));
    for (struct view leaf; all->bait_count < MAX_BAIT_BLOCKS && view_take(&bait, MIB, &leaf);)
        all->bait[all->bait_count++] = cid_of_sha2_256(1, CODEC_RAW, leaf);
    return all;
}

void rogues_act(struct rogues *all)
{
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        struct rogue *rogue = &all->each[i];
        if (runtime_now_ms(test_runtime) >= rogue->ends_ms) {
            end_life(rogue);
            begin_life(all, rogue);
        }
        if (host_peer(rogue->host->host, &all->id) != NULL)
            scripts[i](rogue);
        rogue->acts++;
    }
}

size_t rogues_free(struct rogues *all)
{
    const size_t lives = all->lives;
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        end_life(&all->each[i]);
    free(all);
    return lives;
}
