// A connection's streams: negotiation, then messages, on top of yamux.
#pragma once

#include "exchange/p2p/host/connection.h"

extern const struct yamux_events streams_yamux_events;

// Where the connection's next plain bytes belong, if they continue a message.
struct span streams_read_target(const struct connection *connection);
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
