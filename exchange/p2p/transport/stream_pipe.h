// A stream as a byte pipe, so that a connection can run inside another, as through a relay.
#pragma once

#include "exchange/p2p/host.h"
#include "exchange/p2p/mux/byte_pipe.h"

// Takes over the stream, whose protocol is agreed.
struct byte_pipe *stream_pipe_new(struct runtime *runtime, struct stream *stream);
