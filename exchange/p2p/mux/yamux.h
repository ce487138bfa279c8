// yamux (libp2p specs, yamux), sans-IO. Received data is handed on at once and never held here, so
// a large window costs no memory. Output has three ranks: control frames, then ordinary streams,
// then bulk streams; streams of one rank take turns.
#pragma once

#include "exchange/p2p/mux/muxer.h"
#include "runtime/base/table.h"

enum {
    YAMUX_HEADER_BYTES = 12,
    YAMUX_INITIAL_WINDOW = 256 * KIB,
    YAMUX_BULK_WINDOW = 8 * MIB,
    YAMUX_MAX_WINDOW = 32 * MIB, // twice what 300 MiB/s keeps in flight at 50 ms
};

// The user allocates it, and it must outlive the call in which it is removed.
struct yamux_stream {
    struct muxer_stream base;
    struct table_entry entry;
    struct yamux *session; // NULL once removed
    uint32_t id;
    bool needs_ack;

    uint64_t send_window;
    struct link turn, progressed;

    uint32_t receive_window, window_size;
    uint64_t filling_since_us; // the first byte since the last update; 0 if none came yet
};

// All but `write` may call anything here except yamux_receive, yamux_produce and yamux_fini.
struct yamux_events {
    // Returns a zeroed stream, or NULL to refuse.
    struct yamux_stream *(*accept)(struct yamux *session);
    void (*data)(struct yamux_stream *stream, struct view bytes);
    void (*finished)(struct yamux_stream *stream);
    // The stream has been removed.
    void (*reset)(struct yamux_stream *stream, uint32_t code);
    void (*write)(struct yamux *session, struct view bytes);
};

struct yamux_frame {
    uint8_t type;
    uint16_t flags;
    uint32_t id, length;
};

struct yamux {
    const struct yamux_events *events;
    struct table streams;
    uint64_t next_id;
    uint32_t go_away_code;

    uint8_t header[YAMUX_HEADER_BYTES];
    size_t header_length;
    struct yamux_frame frame;       // `length` counts down while data arrives
    struct yamux_stream *receiving; // NULL if the frame is dropped

    struct buffer control;
    struct list turns[MUXER_RANKS];
    struct list progressed; // streams that have sent something; the user pops them

    uint32_t ping_id;
    bool ping_pending;
    uint64_t ping_sent_us, round_trip_us;
};

void yamux_init(struct yamux *session, const struct yamux_events *events, bool dialer);
// After its streams have been removed.
void yamux_fini(struct yamux *session);

// Fails when the peer breaks the protocol or goes away.
MUST_CHECK bool yamux_receive(struct yamux *session, struct view input, uint64_t now_us,
                              struct error *error);
// The stream whose data comes next and how much of it, or NULL if something else does.
struct yamux_stream *yamux_expected(const struct yamux *session, size_t *length);

// Writes the control frames, then up to `max_bytes` of that rank's data. Returns how much data.
size_t yamux_produce(struct yamux *session, enum muxer_rank rank, size_t max_bytes);
// Does nothing while a ping is unanswered.
void yamux_ping(struct yamux *session, uint64_t now_us);
// Tells the peer if it broke the protocol.
void yamux_go_away(struct yamux *session);

// `stream` is zeroed. Returns false, with the stream added all the same, once ids have run out.
MUST_CHECK bool yamux_open(struct yamux *session, struct yamux_stream *stream);
// Call after changing a stream's `base`.
void yamux_update(struct yamux_stream *stream);
// Sends a few bytes as a control frame, ahead of the queue: for negotiation, which comes first and
// is far smaller than the initial window.
void yamux_write_ahead(struct yamux_stream *stream, struct view bytes);
// Grants a bulk window, which then grows while it is what limits the sender.
void yamux_widen(struct yamux_stream *stream);
// Forgets the stream, telling the peer unless both sides have finished. Idempotent.
void yamux_remove(struct yamux_stream *stream, enum muxer_code code);
