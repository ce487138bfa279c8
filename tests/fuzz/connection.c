// A host's streams over one connection: negotiation, identify, ping, and a protocol that echoes
// each message and then, from within its callback, does what the message's first byte says.
#include "exchange/p2p/host/peer.h"
#include "exchange/p2p/protocols/identify.h"
#include "exchange/p2p/protocols/identify.pb.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/host_fixture.h"

#include <stdlib.h>

enum step {
    STEP_OPEN,
    STEP_WRITE,
    STEP_WRITE_MESSAGE,
    STEP_FLOOD,
    STEP_FINISH,
    STEP_REMOVE,
    STEP_PAUSE,
    STEP_TOGGLE_READING,
    STEP_WAIT,
    STEP_FORGE,
    STEP_HOST_OPENS,
    STEP_HOST_PUSHES,
    STEP_KINDS,
    STEP_HURRIES = 128, // added to any: the next step's bytes leave with its own
};

enum { PING, IDENTIFY, PUSH, ECHO_PROTOCOL, NO_PROPOSAL };
enum { PING_BYTES = 32, MAX_MESSAGE_BYTES = 20 * KIB, FLOOD_BYTES = 40 * KIB, MAX_ECHOES = 32 };

static const char *const protocols[] = { "/ipfs/ping/1.0.0", "/ipfs/id/1.0.0",
                                         "/ipfs/id/push/1.0.0", "/echo", NULL };
static const char loopback_address[] = "/ip4/127.0.0.1/tcp/4101";

struct fuzz_case {
    struct host_fixture fixture;
    struct far_peer peer;
    struct protocol_handler handler;
    struct host_observer observer;
    struct list echoes;
    bool is_connected, is_remote, gave_cause;
};

// Freed with its stream's last event, so that the sanitizer reports a later one.
struct echo {
    struct link link;
    struct fuzz_case *state;
    bool is_open, has_finished;
};

static void open_echo(struct fuzz_case *state);

static void echo_free(struct echo *echo)
{
    list_remove(&echo->link);
    free(echo);
}

static void on_opened(void *context, struct stream *stream)
{
    struct echo *echo = context;
    REQUIRE(!echo->is_open && stream_protocol(stream) != NULL);
    echo->is_open = true;
}

static void on_message(void *context, struct stream *stream, struct blob *message)
{
    struct echo *echo = context;
    REQUIRE(echo->is_open && !echo->has_finished && message->length <= MAX_MESSAGE_BYTES);
    uint8_t prefix[VARINT_MAX_BYTES];
    stream_write(stream, view_of(prefix, varint_encode(message->length, prefix)));
    stream_write_shared(stream, blob_view(message), message);
    const uint8_t order = take_byte(&(struct view){ message->data, message->length });
    stream_pause(stream, order == 'p');
    if (order == 'f') {
        stream_finish(stream);
    } else if (order == 'o') {
        open_echo(echo->state);
    } else if (order == 'b') {
        echo->state->gave_cause = true;
        host_ban(echo->state->fixture.host, stream_peer(stream), 1, "it asked for that");
    } else if (order == 'r' || order == 'x') {
        (order == 'r' ? stream_release : stream_reset)(stream);
        echo_free(echo);
    }
}

static void on_finished(void *context, struct stream *stream)
{
    struct echo *echo = context;
    REQUIRE(echo->is_open && !echo->has_finished);
    echo->has_finished = true;
    stream_finish(stream);
}

static void on_closed(void *context, struct stream *stream, const struct error *error)
{
    (void)stream;
    const struct echo *echo = context;
    REQUIRE(error != NULL ? error->message[0] != '\0' : echo->has_finished);
    echo_free(context);
}

// Every other one is a bulk stream.
static const struct stream_events *events_for(const struct fuzz_case *state)
{
    static const struct stream_events events[] = {
        { on_opened, on_message, NULL, on_finished, NULL, on_closed, MAX_MESSAGE_BYTES, false,
          false },
        { on_opened, on_message, NULL, on_finished, NULL, on_closed, MAX_MESSAGE_BYTES, true,
          true },
    };
    return &events[state->echoes.count % 2];
}

static struct echo *echo_new(struct fuzz_case *state, bool is_open)
{
    struct echo *echo = NEW(struct echo);
    *echo = (struct echo){ .state = state, .is_open = is_open };
    list_append(&state->echoes, &echo->link);
    return echo;
}

static void open_echo(struct fuzz_case *state)
{
    static const char *const proposals[] = { "/unknown", "/echo", NULL };
    if (state->is_connected && state->echoes.count < MAX_ECHOES)
        REQUIRE(stream_open(state->fixture.host, &example_identity(1)->id, proposals,
                            events_for(state), echo_new(state, false)) != NULL);
}

static void accept_echo(struct protocol_handler *handler, struct stream *stream)
{
    struct fuzz_case *state = CONTAINER_OF(handler, struct fuzz_case, handler);
    stream_attach(stream, events_for(state), echo_new(state, true));
}

static void on_connected(struct host_observer *observer, const struct peer_info *peer)
{
    struct fuzz_case *state = CONTAINER_OF(observer, struct fuzz_case, observer);
    REQUIRE(!state->is_connected && !peer->identified);
    state->is_connected = true;
}

static void on_identified(struct host_observer *observer, const struct peer_info *peer)
{
    REQUIRE(CONTAINER_OF(observer, struct fuzz_case, observer)->is_connected && peer->identified);
    REQUIRE(peer_id_equal(&peer->id, &example_identity(1)->id));
    for (size_t i = 0; i < peer->listen_address_count; i++)
        REQUIRE(multiaddr_missing_transport(&peer->listen_addresses[i]) == NULL);
}

static void on_disconnected(struct host_observer *observer, const struct peer_id *id,
                            const struct error *why)
{
    (void)id;
    struct fuzz_case *state = CONTAINER_OF(observer, struct fuzz_case, observer);
    REQUIRE(state->is_connected && state->gave_cause && why->message[0] != '\0');
    REQUIRE(state->echoes.count == 0);
    state->is_connected = false;
}

static const char *find_protocol(void *context, struct view proposed)
{
    (void)context;
    const char *const *protocol = protocols;
    while (*protocol != NULL && !view_equal(proposed, view_of_string(*protocol)))
        protocol++;
    return *protocol;
}

static void check_description(const struct fuzz_case *state, struct view received)
{
    struct view message;
    struct description description;
    REQUIRE(view_take_prefixed(&received, &message) && received.length == 0);
    REQUIRE(description_decode(message, &description));
    REQUIRE(description.protocols.count == COUNT_OF(protocols)); // those, and hole punching
    REQUIRE(description.address_count == (state->is_remote ? 0 : 1));
    REQUIRE(description.has_addresses == !state->is_remote);
    string_list_fini(&description.protocols);
}

// What the host has said on a stream follows from what the peer said there.
static void check_transcript(const struct fuzz_case *state, const struct far_stream *stream)
{
    if (stream == NULL || !stream->is_ours || state->peer.sent_raw_frames)
        return;
    struct multistream select = { 0 };
    struct buffer expected = { 0 };
    struct view sent = buffer_view(&stream->sent), received = buffer_view(&stream->received);
    struct error error;
    if (sent.length > 0 &&
        !multistream_receive(&select, &sent, find_protocol, NULL, &expected, &error))
        REQUIRE(select.agreed == NULL);
    if (select.agreed == protocols[PING])
        buffer_append(&expected, view_of(sent.data, sent.length - sent.length % PING_BYTES));
    // A padded length comes back in its short form.
    for (struct view message;
         select.agreed == protocols[ECHO_PROTOCOL] && view_take_prefixed(&sent, &message);)
        buffer_append_prefixed(&expected, message);

    if (select.agreed == protocols[IDENTIFY] && received.length > expected.length) {
        REQUIRE(view_equal(take_up_to(&received, expected.length), buffer_view(&expected)));
        if (stream->has_ended)
            check_description(state, received);
    } else {
        REQUIRE(view_starts_with(buffer_view(&expected), received));
        if (select.agreed == protocols[PING] && stream->has_ended)
            REQUIRE(received.length == expected.length);
    }
    multistream_fini(&select);
    buffer_fini(&expected);
}

static void change_stream(struct far_stream *stream, enum step step, struct view bytes)
{
    if (step == STEP_WRITE) {
        far_stream_write(stream, bytes);
    } else if (step == STEP_WRITE_MESSAGE) {
        far_stream_write_message(stream, bytes);
    } else if (step == STEP_FLOOD) {
        for (size_t sent = 0; sent < FLOOD_BYTES; sent += bytes.length + PING_BYTES)
            far_stream_write_message(stream, bytes);
    } else if (step == STEP_FINISH) {
        far_stream_finish(stream);
    } else if (stream != NULL && stream->yamux.session != NULL) {
        stream->yamux.base.paused ^= true;
        yamux_update(&stream->yamux);
    }
}

static void take_step(struct fuzz_case *state, struct view bytes)
{
    struct far_peer *peer = &state->peer;
    const uint8_t what = take_byte(&bytes), place = take_byte(&bytes) % FAR_STREAMS;
    const enum step step = what % STEP_HURRIES % STEP_KINDS;
    if (step == STEP_OPEN || step == STEP_REMOVE) {
        check_transcript(state, peer->streams[place]);
        far_stream_remove(peer, place);
        if (step == STEP_OPEN)
            far_stream_open(peer, place, protocols[take_byte(&bytes) % COUNT_OF(protocols)]);
    } else if (step == STEP_TOGGLE_READING) {
        peer->stopped_reading ^= true;
        state->gave_cause = true;
    } else if (step == STEP_WAIT) {
        host_fixture_run(&state->fixture, 200U * take_byte(&bytes));
    } else if (step == STEP_FORGE) {
        buffer_append(&peer->yamux.control, bytes);
        peer->sent_raw_frames = state->gave_cause = true;
    } else if (step == STEP_HOST_OPENS) {
        open_echo(state);
    } else if (step == STEP_HOST_PUSHES) {
        host_push_soon(state->fixture.host);
    } else {
        change_stream(peer->streams[place], step, bytes);
    }
    if (what < STEP_HURRIES)
        host_fixture_run(&state->fixture, 0);
}

// The first part says who dialled and from where. Each other one is a step.
static bool run_connection(struct view input)
{
    const uint8_t flags = take_byte(&input);
    struct fuzz_case state = {
        .handler = { .protocol = protocols[ECHO_PROTOCOL],
                     .accept = accept_echo,
                     .max_streams_per_peer = 3 },
        .observer = { .connected = on_connected,
                      .identified = on_identified,
                      .disconnected = on_disconnected },
        .is_remote = flags & 2,
    };
    host_fixture_init(&state.fixture);
    struct host *host = state.fixture.host;
    const struct multiaddr own_address = example_address(loopback_address);
    const struct multiaddr own_quic_address = example_address("/ip4/127.0.0.1/udp/4101/quic-v1");
    host_add_announced_address(host, &own_address);
    host_add_announced_address(host, &own_quic_address);
    host_handle(host, &state.handler);
    host_observe(host, &state.observer);
    far_peer_connect(&state.peer, &state.fixture, 1,
                     state.is_remote ? "/ip4/10.0.0.1/tcp/4001" : loopback_address, flags & 1);
    struct parts parts = parts_of(input);
    for (size_t i = 1; i < parts.count; i++)
        take_step(&state, parts_at(&parts, i));
    parts_fini(&parts);

    // In time the host lets go of every stream that has no user. After a forged frame, even an
    // answer to a ping might open another.
    host_fixture_run(&state.fixture, 0);
    state.peer.stopped_reading |= state.peer.sent_raw_frames;
    host_fixture_run(&state.fixture, STREAM_TIMEOUT_MS + 1);
    const struct peer *peer = peer_find(host, &example_identity(1)->id);
    REQUIRE((peer != NULL) == state.is_connected);
    REQUIRE(peer == NULL || peer_best_connection(peer)->streams.count == state.echoes.count);
    const bool valid = peer != NULL && peer->info.identified;
    for (size_t i = 0; i < FAR_STREAMS; i++)
        check_transcript(&state, state.peer.streams[i]);

    state.gave_cause = true;
    far_peer_leave(&state.peer);
    host_fixture_run(&state.fixture, 0);
    REQUIRE(!state.is_connected);
    list_remove(&state.handler.link);
    list_remove(&state.observer.link);
    host_fixture_fini(&state.fixture);
    return valid;
}

// Accepts what the host proposed on a stream of its own.
static void append_acceptance(struct buffer *out, uint8_t place, const char *protocol)
{
    struct buffer same = { 0 };
    multistream_propose(&(struct multistream){ 0 }, (const char *[]){ protocol, NULL }, true,
                        &same);
    append_step(out, STEP_WRITE, place, buffer_view(&same));
    buffer_fini(&same);
}

static void append_opening(struct buffer *out, uint8_t place, uint8_t protocol, struct view message)
{
    append_step(out, STEP_OPEN, place, view_of(&protocol, 1));
    append_step(out, STEP_WRITE_MESSAGE, place, message);
}

static void seed_connection(struct seeds *seeds)
{
    const struct multiaddr address = example_address("/ip4/10.0.0.1/tcp/4001");
    struct buffer description = { 0 }, *out = &seeds->draft;
    append_field(&description, identify_message_listen_addrs_tag, multiaddr_bytes(&address));
    append_field(&description, identify_message_protocols_tag, LITERAL("/echo"));
    append_field(&description, identify_message_agent_version_tag, LITERAL("agent"));
    for (uint8_t flags = 0; flags <= 3; flags += 3) {
        buffer_append_byte(out, flags);
        append_acceptance(out, 0, protocols[IDENTIFY]);
        append_step(out, STEP_WRITE_MESSAGE, 0, buffer_view(&description));
        append_step(out, STEP_FINISH, 0, LITERAL(""));
        append_step(out, STEP_HOST_OPENS, 0, LITERAL(""));
        append_acceptance(out, 1, protocols[ECHO_PROTOCOL]);
        append_step(out, STEP_WRITE_MESSAGE, 1, flags ? LITERAL("release") : LITERAL("open"));
        append_opening(out, 3, PING, LITERAL("with its prefix it has 32 bytes"));
        append_step(out, STEP_FINISH, 3, LITERAL(""));
        append_opening(out, 4, flags ? IDENTIFY : PUSH, buffer_view(&description));
        append_step(out, STEP_FINISH, 4, LITERAL(""));
        append_opening(out, 5, ECHO_PROTOCOL, LITERAL("message"));
        append_opening(out, 6, NO_PROPOSAL, LITERAL("/multistream/1.0.0\n"));
        seeds_add_draft(seeds);
    }
    buffer_fini(&description);
}

const struct fuzz_target connection_target = { "connection", run_connection, seed_connection };
