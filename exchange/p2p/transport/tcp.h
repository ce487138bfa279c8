// The TCP transport, and its sockets as byte pipes for the transports that are built on them.
#pragma once

#include "exchange/p2p/mux/byte_pipe.h"
#include "exchange/p2p/transport/transport.h"
#include "runtime/net/socket_watch.h"

extern const struct transport tcp_transport;

struct tcp_pipe {
    struct byte_pipe base;
    int fd;
    struct socket_watcher socket;
    size_t unsent_bytes; // the most that the kernel may keep
    size_t sample_bytes; // sent since `sample_since_us`
    uint64_t sample_since_us;
    struct timer path_check;
    uint64_t watched_until_ms;
};

// Takes over the non-blocking socket, which was either accepted or is connecting.
struct byte_pipe *tcp_pipe_new(struct runtime *runtime, int fd, bool is_connecting);
// From any port. NULL with only the cause.
struct byte_pipe *tcp_pipe_connect(struct runtime *runtime, const struct sockaddr_storage *remote,
                                   struct error *error);
// Listens at the IP and TCP port that the address starts with. `wrap`, unless NULL, adds the
// protocols that follow to each accepted pipe.
struct transport_listener *tcp_listen(struct host *host, const struct multiaddr *address,
                                      struct byte_pipe *(*wrap)(struct byte_pipe *accepted),
                                      struct error *error);
