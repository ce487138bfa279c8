// One TCP connection: the socket under an upgrader and a yamux session.
#pragma once

#include "exchange/p2p/host/host_state.h"
#include "exchange/p2p/mux/yamux.h"
#include "runtime/net/socket_watch.h"

enum { READ_BYTES = 256 * KIB };

enum connection_state {
    CONNECTION_CONNECTING,
    CONNECTION_UPGRADING,
    CONNECTION_OPEN,
    CONNECTION_DRAINING, // the host is closing
    CONNECTION_FAILED,   // its task will take it down
};

// A dial's interest in a connection. It must not call back into the host's users.
struct connection_watcher {
    void (*lost)(struct connection_watcher *watcher, const struct error *why);
};

struct connection {
    struct host *host;
    struct link link;
    enum connection_state state;
    struct error failure;
    struct task task;
    struct timer timer; // the handshake's deadline, then keep-alive, then the linger
    struct connection_watcher *watcher;

    int fd;
    struct socket_watcher socket;
    struct sockaddr_storage remote;
    struct upgrader upgrader;
    struct yamux yamux;

    struct peer *peer; // once open
    struct link in_peer;
    uint64_t used_ms;
    unsigned keep_alives_unheard, keep_alives_blocked;

    struct blob *backlog; // what the socket did not take; nothing more is produced until it has
    size_t backlog_sent;
    size_t batch_bytes;
    size_t unsent_bytes; // the most that the kernel may keep
    size_t sample_bytes; // sent since `sample_since_us`
    uint64_t sample_since_us;
    struct link in_send_scheduler;

    size_t inbound_streams, partial_bytes;
    struct list partial_readers; // oldest first
    struct list closed_streams;
};

// Takes over the non-blocking socket. `dialled` is NULL for an accepted one.
struct connection *connection_new(struct host *host, int fd, const struct sockaddr_storage *remote,
                                  const struct peer_id *dialled);
// Schedules whatever a change to its session has made possible.
void connection_wake(struct connection *connection);
void connection_ping(struct connection *connection);
// Closes once what is queued has left, or after LINGER_MS.
void connection_drain(struct connection *connection);
// The first reason counts.
PRINTF_LIKE(2) void connection_fail(struct connection *connection, const char *format, ...);

// Sends one batch, with at most `bulk_bytes` of bulk data, and returns how much of that it held.
size_t connection_send(struct connection *connection, size_t bulk_bytes);
// Tells streams of their progress and schedules the rest. Never inside a callback.
void connection_end_pass(struct connection *connection);
