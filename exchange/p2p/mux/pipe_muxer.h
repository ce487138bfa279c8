// The muxer over a byte pipe: the upgrader secures it, and yamux carries the streams.
#pragma once

#include "exchange/p2p/mux/byte_pipe.h"
#include "exchange/p2p/mux/yamux.h"
#include "exchange/p2p/security/upgrader.h"
#include "runtime/async/runtime.h"

enum { PIPE_READ_BYTES = 256 * KIB, MAX_UNSENT_CONTROL_BYTES = 128 * KIB };

struct pipe_muxer {
    struct muxer base;
    struct runtime *runtime;
    uint8_t *input;
    struct byte_pipe *pipe;
    struct upgrader upgrader;
    struct yamux yamux;
    bool is_established;

    struct blob *backlog; // what the pipe did not take; nothing more is produced until it has
    size_t backlog_sent;
    size_t batch_bytes;
};

// Takes the pipe. `input` holds PIPE_READ_BYTES and, like `context`, may be shared with others.
// `dialled` is NULL for the listening side.
struct muxer *pipe_muxer_new(struct runtime *runtime, struct upgrader_context *context,
                             uint8_t *input, struct byte_pipe *pipe, const struct peer_id *dialled);
