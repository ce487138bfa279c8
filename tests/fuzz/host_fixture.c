#include "tests/fuzz/host_fixture.h"

#include "exchange/p2p/transport/tcp.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/virtual_runtime.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

// The host's socket is small, so that its writes are often cut short.
enum { HOST_SOCKET_BYTES = 8 * KIB, BATCH_BYTES = 32 * KIB };

void host_fixture_init(struct host_fixture *fixture)
{
    *fixture = (struct host_fixture){ .runtime = virtual_runtime_new() };
    REQUIRE(uv_loop_init(&fixture->sockets) == 0);
    fixture->runtime->uv = &fixture->sockets;
    fixture->host =
        host_new(fixture->runtime, &(struct host_options){ .identity = example_identity(0),
                                                           .security = SECURITY_NOISE });
}

void host_fixture_fini(struct host_fixture *fixture)
{
    host_fixture_run(fixture, 0);
    const struct host *host = fixture->host;
    REQUIRE(host->connections.count == 0 && host_next_peer(host, NULL) == NULL);
    REQUIRE(host->inbound_streams == 0 && host->partial_bytes == 0);
    host_close(fixture->host);
    host_fixture_run(fixture, 0);
    REQUIRE(!virtual_runtime_step(fixture->runtime) && uv_loop_close(&fixture->sockets) == 0);
    virtual_runtime_free(fixture->runtime);
}

static bool speak(struct far_peer *peer)
{
    struct error error;
    struct view wire;
    upgrader_begin_batch(&peer->upgrader, &error);
    if (peer->upgrader.state == UPGRADER_OPEN)
        yamux_produce(&peer->yamux, MUXER_ORDINARY, BATCH_BYTES);
    REQUIRE(upgrader_end_batch(&peer->upgrader, &wire));
    if (wire.length == 0)
        return false;
    const ssize_t sent = send(peer->fd, wire.data, wire.length, MSG_NOSIGNAL);
    REQUIRE(sent < 0 || (size_t)sent == wire.length);
    return true;
}

// The host may say goodbye, but never breaks the protocol.
static bool listen_to_host(struct far_peer *peer)
{
    static uint8_t wire[BATCH_BYTES];
    const ssize_t length = peer->stopped_reading ? -1 : recv(peer->fd, wire, sizeof wire, 0);
    peer->was_dropped = length == 0;
    if (length <= 0)
        return false;
    struct view input = upgrader_receive(&peer->upgrader, (struct span){ wire, (size_t)length }),
                plain;
    struct error error;
    do {
        REQUIRE(upgrader_read(&peer->upgrader, &input, (struct span){ 0 }, &plain, &error));
        peer->was_dropped = !yamux_receive(&peer->yamux, plain, 1, &error);
        REQUIRE(!peer->was_dropped || peer->sent_raw_frames || error.status == STATUS_NOT_FOUND);
    } while (plain.length > 0 && !peer->was_dropped);
    return true;
}

static void carry_bytes(struct host_fixture *fixture)
{
    for (unsigned quiet_rounds = 0; quiet_rounds < 2; quiet_rounds++) {
        LIST_EACH (struct far_peer, peer, &fixture->peers, link) {
            if (!peer->was_dropped && (listen_to_host(peer) | speak(peer)))
                quiet_rounds = 0;
        }
        uv_run(&fixture->sockets, UV_RUN_NOWAIT);
        virtual_runtime_advance(fixture->runtime, 0);
    }
}

void host_fixture_run(struct host_fixture *fixture, uint64_t duration_ms)
{
    carry_bytes(fixture);
    while (duration_ms > 0) {
        const uint64_t slice_ms =
            fixture->peers.count > 0 ? MIN(duration_ms, 2 * KEEP_ALIVE_MS) : duration_ms;
        virtual_runtime_advance(fixture->runtime, slice_ms);
        duration_ms -= slice_ms;
        carry_bytes(fixture);
    }
}

static struct far_stream *far_stream_of(struct yamux_stream *yamux)
{
    return CONTAINER_OF(yamux, struct far_stream, yamux);
}

static struct yamux_stream *on_accept(struct yamux *session)
{
    struct far_stream **streams = CONTAINER_OF(session, struct far_peer, yamux)->streams;
    for (size_t i = 0; i < FAR_STREAMS; i++)
        if (streams[i] == NULL)
            return &(streams[i] = NEW(struct far_stream))->yamux;
    return NULL;
}

static void on_data(struct yamux_stream *stream, struct view bytes)
{
    buffer_append(&far_stream_of(stream)->received, bytes);
}

static void on_finished(struct yamux_stream *stream)
{
    far_stream_of(stream)->has_ended = true;
}

static void on_reset(struct yamux_stream *stream, uint32_t code)
{
    (void)stream, (void)code;
}

static void on_write(struct yamux *session, struct view bytes)
{
    upgrader_write(&CONTAINER_OF(session, struct far_peer, yamux)->upgrader, bytes);
}

void far_peer_connect(struct far_peer *peer, struct host_fixture *fixture, size_t identity,
                      const char *address, bool is_dialled)
{
    static const struct yamux_events events = { on_accept, on_data, on_finished, on_reset,
                                                on_write };
    const struct identity *own = example_identity(identity);
    const struct multiaddr claimed = example_address(address);
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){ HOST_SOCKET_BYTES }, sizeof(int));
    connection_over_pipe(fixture->host, tcp_pipe_new(fixture->runtime, pair[0], is_dialled),
                         &claimed, is_dialled ? &own->id : NULL);

    *peer = (struct far_peer){ .fd = pair[1] };
    upgrader_context_init(&peer->context, own, SECURITY_NOISE, NULL);
    upgrader_init(&peer->upgrader, &peer->context, is_dialled ? NULL : host_id(fixture->host));
    yamux_init(&peer->yamux, &events, !is_dialled);
    list_append(&fixture->peers, &peer->link);
    host_fixture_run(fixture, 0);
    REQUIRE(host_peer(fixture->host, &own->id) != NULL);
}

void far_peer_leave(struct far_peer *peer)
{
    for (size_t i = 0; i < FAR_STREAMS; i++)
        far_stream_remove(peer, i);
    list_remove(&peer->link);
    yamux_fini(&peer->yamux);
    upgrader_fini(&peer->upgrader);
    upgrader_context_fini(&peer->context);
    close(peer->fd);
}

struct far_stream *far_stream_open(struct far_peer *peer, size_t place, const char *protocol)
{
    far_stream_remove(peer, place);
    struct far_stream *stream = peer->streams[place] = NEW(struct far_stream);
    struct buffer proposal = { 0 };
    stream->is_ours = true;
    REQUIRE(yamux_open(&peer->yamux, &stream->yamux));
    if (protocol != NULL)
        multistream_propose(&(struct multistream){ 0 }, (const char *[]){ protocol, NULL }, true,
                            &proposal);
    far_stream_write(stream, buffer_view(&proposal));
    buffer_fini(&proposal);
    return stream;
}

bool far_stream_is_writable(const struct far_stream *stream)
{
    return stream != NULL && stream->yamux.session != NULL && !stream->yamux.base.finishing;
}

void far_stream_write(struct far_stream *stream, struct view bytes)
{
    if (!far_stream_is_writable(stream))
        return;
    buffer_append(&stream->sent, bytes);
    send_queue_copy(&stream->yamux.base.queue, bytes);
    yamux_update(&stream->yamux);
}

void far_stream_write_message(struct far_stream *stream, struct view message)
{
    uint8_t prefix[VARINT_MAX_BYTES];
    far_stream_write(stream, view_of(prefix, varint_encode(message.length, prefix)));
    far_stream_write(stream, message);
}

void far_stream_finish(struct far_stream *stream)
{
    if (!far_stream_is_writable(stream))
        return;
    stream->yamux.base.finishing = true;
    yamux_update(&stream->yamux);
}

void far_stream_remove(struct far_peer *peer, size_t place)
{
    struct far_stream *stream = peer->streams[place];
    if (stream == NULL)
        return;
    yamux_remove(&stream->yamux, MUXER_NO_REASON);
    buffer_fini(&stream->sent);
    buffer_fini(&stream->received);
    free(stream);
    peer->streams[place] = NULL;
}
