// A connection's streams: negotiation, then messages or raw bytes, on top of its muxer.
#pragma once

#include "exchange/p2p/host/connection.h"

// The muxer's events about streams.
bool streams_accept(struct muxer_stream *muxed);
struct span streams_read_target(const struct muxer_stream *muxed);
void streams_receive(struct muxer_stream *muxed, struct view input);
void streams_receive_fin(struct muxer_stream *muxed);
void streams_receive_reset(struct muxer_stream *muxed, uint32_t code);

bool streams_have_queued_bytes(const struct connection *connection);
// These two run callbacks.
void streams_report_progress(struct connection *connection);
void streams_close_all(struct connection *connection);
// Never inside a callback.
void streams_free_closed(struct connection *connection);

// The rest is for the protocols that the host speaks itself.

struct stream *stream_open_on(struct connection *connection, const char *const *protocols,
                              const struct stream_events *events, void *context);
struct connection *stream_connection(const struct stream *stream);
// Its traffic does not make the connection look busy, and it is reset STREAM_TIMEOUT_MS after the
// last call of this.
void stream_keep_in_background(struct stream *stream);
// Its messages have this length and no prefix.
void stream_fix_message_length(struct stream *stream, size_t bytes);
