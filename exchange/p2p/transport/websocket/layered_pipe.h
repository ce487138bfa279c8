// A byte pipe made of another and one layer of protocol over it, such as TLS or WebSocket.
#pragma once

#include "exchange/p2p/mux/byte_pipe.h"

// The most plain bytes that a layer may hold back from one call to the next: a TLS record.
enum { LAYER_MAX_HELD_BYTES = 17 * 1024 };

// Sans-IO. Each call appends what must be sent to `out`.
struct pipe_layer {
    // Consumes all of `wire`, and adds to `plain->length`. Those bytes may overwrite the consumed
    // part of `wire`, and are good even if the call fails. The first call may bring nothing.
    bool (*receive)(struct pipe_layer *layer, struct view wire, struct span *plain,
                    struct buffer *out, struct error *error);
    bool (*send)(struct pipe_layer *layer, struct view plain, struct buffer *out,
                 struct error *error);
    // Frees it, after any last words.
    void (*close)(struct pipe_layer *layer, struct buffer *out);
    bool is_open; // its handshake is over
};

// Takes both. Reads must have room for more than LAYER_MAX_HELD_BYTES for each layer.
struct byte_pipe *layered_pipe_new(struct byte_pipe *inner, struct pipe_layer *layer);
