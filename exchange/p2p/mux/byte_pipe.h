// An ordered, reliable and unsecured run of bytes each way: a TCP socket, or a stream of another
// connection.
#pragma once

#include "runtime/base/bytes.h"
#include "runtime/base/span.h"

struct byte_pipe;

// `read` and `write` never wait: they return how much they did, which may be nothing.
struct byte_pipe_methods {
    size_t (*read)(struct byte_pipe *pipe, struct span into);
    size_t (*write)(struct byte_pipe *pipe, struct view bytes);
    // Reading is always watched. The side that dials gets one `ready` when it is connected.
    void (*watch_writable)(struct byte_pipe *pipe, bool is_watched);
    // As the muxer's. NULL if the pipe has no path of its own.
    void (*watch_path)(struct byte_pipe *pipe, uint64_t duration_ms);
    // Frees it. What was written still leaves.
    void (*close)(struct byte_pipe *pipe);
};

struct byte_pipe_events {
    // Comes again for as long as it holds, and never inside any other callback: a host's
    // connections share their buffers, so a pipe within a stream needs a task of its own.
    void (*ready)(void *user, bool readable, bool writable);
    // The end, an orderly one too. May come inside `read` and `write`.
    void (*failed)(void *user, const char *reason);
};

struct byte_pipe {
    const struct byte_pipe_methods *methods;
    // The other end has answered, and writes may start. A pipe with a handshake of its own is
    // `ready` before that, and gets on with it in `read`.
    bool is_connected;

    // The user sets these.
    const struct byte_pipe_events *events;
    void *user;
};
