// A real host on the virtual clock, and peers that a target plays against it. Each is at the other
// end of a socket pair; its address is only what the host is told.
#pragma once

#include "exchange/p2p/host/connection.h"
#include "exchange/p2p/mux/yamux.h"

#include <uv.h>

struct host_fixture {
    struct runtime *runtime;
    uv_loop_t sockets;
    struct host *host; // is example_identity(0)
    struct list peers;
};

void host_fixture_init(struct host_fixture *fixture);
// Every peer must have left.
void host_fixture_fini(struct host_fixture *fixture);
// Lets that time pass, and carries bytes both ways until nothing moves.
void host_fixture_run(struct host_fixture *fixture, uint64_t duration_ms);

enum { FAR_STREAMS = 12 };

struct far_stream {
    struct yamux_stream yamux;
    struct buffer sent, received;
    bool is_ours, has_ended;
};

// It speaks Noise and yamux, and leaves the contents of its streams to the target.
struct far_peer {
    struct link link;
    int fd;
    struct upgrader_context context;
    struct upgrader upgrader;
    struct yamux yamux;
    struct far_stream *streams[FAR_STREAMS]; // the host's take the first free place
    bool stopped_reading;
    bool sent_raw_frames; // it has sent frames that its session knows nothing of
    bool was_dropped;
};

void far_peer_connect(struct far_peer *peer, struct host_fixture *fixture, size_t identity,
                      const char *address, bool is_dialled);
void far_peer_leave(struct far_peer *peer);

// In place of any stream there. With a protocol it proposes that.
struct far_stream *far_stream_open(struct far_peer *peer, size_t place, const char *protocol);
// False for NULL, and once it was finished or reset.
bool far_stream_is_writable(const struct far_stream *stream);
// These do nothing unless it is writable.
void far_stream_write(struct far_stream *stream, struct view bytes);
void far_stream_write_message(struct far_stream *stream, struct view message);
void far_stream_finish(struct far_stream *stream);
void far_stream_remove(struct far_peer *peer, size_t place);
