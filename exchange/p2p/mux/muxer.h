// A secured connection that carries streams, as the host sees it. QUIC is one by nature; a byte
// pipe is made one by pipe_muxer.h. Negotiation, framing and limits are the host's.
//
// Events come only from the muxer's own I/O, tasks and timers, except that `send` may report
// `failed`. Any event may call any method but `send`, `free_stream` and `close`; `pass_ended` may
// call the first two.
#pragma once

#include "exchange/p2p/identity/identity.h"
#include "exchange/p2p/mux/send_queue.h"
#include "exchange/p2p/security/settings.h"
#include "runtime/base/span.h"

// Reasons for a reset (libp2p specs, error-codes).
enum muxer_code {
    MUXER_NO_REASON = 0,
    MUXER_NEGOTIATION_FAILED = 0x1001,
    MUXER_OVER_LIMIT = 0x1002,
    MUXER_PROTOCOL_VIOLATION = 0x1004,
};

// Control frames leave first, then each rank in this order. Streams of one rank take turns.
enum muxer_rank { MUXER_ORDINARY, MUXER_BULK, MUXER_RANKS };

// The start of the muxer's own stream.
struct muxer_stream {
    struct muxer *muxer;
    void *user;

    // The user changes these, and then calls `update`.
    struct send_queue queue; // the muxer takes from its front
    enum muxer_rank rank;
    bool held;               // the queue may not leave yet
    bool finishing;          // FIN follows the queue
    bool paused;             // no window is returned
    size_t unconsumed_bytes; // were delivered, but their window is not returned yet

    bool fin_sent, fin_received;
};

struct muxer_output {
    bool is_blocked;           // the link has not taken the last batch
    bool has_urgent, has_bulk; // for `send`
    bool is_unacknowledged;    // closing now could lose what was sent
};

struct muxer_methods {
    // Straight after dialling: as upgrader_presume_security. NULL if there is nothing to choose.
    void (*presume_security)(struct muxer *muxer);

    // Once established. If no stream can be had, it reports `failed` and returns one all the same.
    struct muxer_stream *(*open)(struct muxer *muxer);
    void (*update)(struct muxer_stream *stream);
    // Sends a few bytes ahead of the queue, even if that is held: for negotiation.
    void (*write_ahead)(struct muxer_stream *stream, struct view bytes);
    // Grants a window of several MiB, which then grows while it is what limits the sender.
    void (*widen)(struct muxer_stream *stream);
    // Ends its events and empties its queue, telling the peer unless both sides have finished.
    void (*remove)(struct muxer_stream *stream, enum muxer_code code);
    void (*free_stream)(struct muxer_stream *stream); // once removed

    struct muxer_output (*output)(const struct muxer *muxer);
    // Sends one batch, with at most `bulk_bytes` of bulk data, and returns how much of that it
    // held.
    size_t (*send)(struct muxer *muxer, size_t bulk_bytes);
    // Takes a stream that has sent data or its FIN since it was last taken; NULL if there is none.
    struct muxer_stream *(*next_progressed)(struct muxer *muxer);
    // Does nothing while a ping is unanswered.
    void (*ping)(struct muxer *muxer);
    // For that long, reports `failed` within seconds if the other machine no longer acknowledges
    // packets. A slow link, or a peer whose process is busy, is no failure.
    void (*watch_path)(struct muxer *muxer, uint64_t duration_ms);
    // Says goodbye if the link takes it at once, and frees the muxer. Its streams are freed
    // already.
    void (*close)(struct muxer *muxer);
};

struct muxer_events {
    // The peer has proved its id, which is the one dialled if we dialled.
    void (*established)(struct muxer *muxer, const struct peer_id *peer, enum security security);
    // False refuses the stream.
    bool (*accept)(struct muxer_stream *stream);
    // Where its next bytes belong, to save a copy; may be empty.
    struct span (*read_target)(const struct muxer_stream *stream);
    void (*data)(struct muxer_stream *stream, struct view bytes);
    void (*finished)(struct muxer_stream *stream);
    void (*reset)(struct muxer_stream *stream, uint32_t code);
    // After each round of I/O, and outside any other event.
    void (*pass_ended)(struct muxer *muxer, size_t received_bytes);
    void (*failed)(struct muxer *muxer, const char *reason);
};

struct muxer {
    const struct muxer_methods *methods;
    bool is_connected; // the other machine has answered
    bool is_presuming; // a security that the peer has not agreed to
    uint64_t bytes_received, bytes_sent;
    uint64_t round_trip_us; // 0 until measured

    // The user sets these.
    const struct muxer_events *events;
    void *user;
    bool is_closing; // nothing more should be read
};
