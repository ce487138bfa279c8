#include "exchange/p2p/transport/tcp.h"

#include "exchange/p2p/host/admission.h"
#include "exchange/p2p/host/listen.h"
#include "exchange/p2p/transport/tcp_port.h"
#include "runtime/net/acceptor.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

// The kernel keeps unsent only what the link carries in a few milliseconds. So on a slow link a
// ping waits behind little, and a fast one needs few wake-ups.
enum {
    UNSENT_US = 5000,
    MIN_UNSENT_BYTES = 128 * KIB,
    MAX_UNSENT_BYTES = 2 * MIB,
    UNSENT_PER_SAMPLE = 4,   // so that what the kernel keeps hardly adds to the rate
    MAX_SAMPLE_US = 1000000, // or a link that has slowed down would take minutes to show it
};

// A path is dead when no packet has come for DEAD_PATH_MS although the kernel has asked several
// times, by retransmission or by keep-alive probe. The count grows slowly where round trips are
// long. TCP_USER_TIMEOUT would not do: it also ends a connection whose reader has only paused.
enum {
    DEAD_PATH_MS = 7000,
    DEAD_PATH_TRIES = 3,
    PATH_CHECK_MS = 500,
    PROBE_AFTER_S = 2,
    PROBE_EVERY_S = 1,
};

static struct tcp_pipe *self_of(struct byte_pipe *pipe)
{
    return CONTAINER_OF(pipe, struct tcp_pipe, base);
}

static void set_tcp_option(int fd, int option, int value)
{
    setsockopt(fd, IPPROTO_TCP, option, &value, sizeof value);
}

static void start_sample(struct tcp_pipe *self, size_t unsent_bytes)
{
    unsent_bytes = MIN(MAX(unsent_bytes, MIN_UNSENT_BYTES), MAX_UNSENT_BYTES);
    if (unsent_bytes != self->unsent_bytes)
        set_tcp_option(self->fd, TCP_NOTSENT_LOWAT, (int)unsent_bytes);
    self->unsent_bytes = unsent_bytes;
    self->sample_bytes = 0;
    self->sample_since_us = runtime_now_us(self->socket.runtime);
}

static void follow_rate(struct tcp_pipe *self, size_t sent)
{
    self->sample_bytes += sent;
    const uint64_t elapsed_us = runtime_now_us(self->socket.runtime) - self->sample_since_us;
    if (self->sample_bytes < UNSENT_PER_SAMPLE * self->unsent_bytes && elapsed_us < MAX_SAMPLE_US)
        return;
    const uint64_t carried = (uint64_t)self->sample_bytes * UNSENT_US / MAX(elapsed_us, 1);
    start_sample(self, MIN(carried, 2 * self->unsent_bytes));
}

static size_t read_bytes(struct byte_pipe *pipe, struct span into)
{
    const ssize_t length = recv(self_of(pipe)->fd, into.data, into.length, 0);
    if (length > 0)
        return (size_t)length;
    if (length == 0 || errno != EAGAIN)
        pipe->events->failed(pipe->user,
                             length == 0 ? "the peer closed the connection" : strerror(errno));
    return 0;
}

static size_t write_bytes(struct byte_pipe *pipe, struct view bytes)
{
    const ssize_t sent = send(self_of(pipe)->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
    if (sent < 0) {
        if (errno != EAGAIN)
            pipe->events->failed(pipe->user, strerror(errno));
        return 0;
    }
    follow_rate(self_of(pipe), (size_t)sent);
    return (size_t)sent;
}

static void watch_writable(struct byte_pipe *pipe, bool is_watched)
{
    socket_watch(&self_of(pipe)->socket, self_of(pipe)->fd, true, is_watched);
}

static void set_probing(int fd, int is_on)
{
    set_tcp_option(fd, TCP_KEEPIDLE, PROBE_AFTER_S);
    set_tcp_option(fd, TCP_KEEPINTVL, PROBE_EVERY_S);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &is_on, sizeof is_on);
}

static void check_path(struct timer *timer)
{
    struct tcp_pipe *self = CONTAINER_OF(timer, struct tcp_pipe, path_check);
    struct tcp_info info = { 0 };
    getsockopt(self->fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info });
    if (info.tcpi_retransmits + info.tcpi_probes >= DEAD_PATH_TRIES &&
        MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) >= DEAD_PATH_MS)
        self->base.events->failed(self->base.user, "the network path to the peer is gone");
    else if (runtime_now_ms(self->socket.runtime) < self->watched_until_ms)
        timer_start(timer, PATH_CHECK_MS);
    else
        set_probing(self->fd, false);
}

static void watch_path(struct byte_pipe *pipe, uint64_t duration_ms)
{
    struct tcp_pipe *self = self_of(pipe);
    self->watched_until_ms = runtime_now_ms(self->socket.runtime) + duration_ms;
    if (timer_is_running(&self->path_check))
        return;
    set_probing(self->fd, true);
    timer_start(&self->path_check, 0); // it may have been dead for a while
}

static void close_pipe(struct byte_pipe *pipe)
{
    struct tcp_pipe *self = self_of(pipe);
    timer_stop(&self->path_check);
    socket_watcher_fini(&self->socket);
    close(self->fd);
    free(self);
}

static void on_socket_ready(struct socket_watcher *socket, int fd, bool readable, bool writable)
{
    struct byte_pipe *pipe = &CONTAINER_OF(socket, struct tcp_pipe, socket)->base;
    if (!pipe->is_connected) {
        int result = 0;
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &result, &(socklen_t){ sizeof result });
        // A reset or a close can overtake the news that the connection was made.
        pipe->is_connected = result == 0 || result == ECONNRESET || result == EPIPE;
        if (result != 0) {
            socket_watch(socket, fd, false, false);
            pipe->events->failed(pipe->user, strerror(result));
            return;
        }
        watch_writable(pipe, false);
    }
    pipe->events->ready(pipe->user, readable, writable);
}

struct byte_pipe *tcp_pipe_new(struct runtime *runtime, int fd, bool is_connecting)
{
    static const struct byte_pipe_methods methods = {
        .read = read_bytes,
        .write = write_bytes,
        .watch_writable = watch_writable,
        .watch_path = watch_path,
        .close = close_pipe,
    };
    struct tcp_pipe *self = NEW(struct tcp_pipe);
    self->base = (struct byte_pipe){ .methods = &methods, .is_connected = !is_connecting };
    self->fd = fd;
    self->socket = (struct socket_watcher){ runtime, on_socket_ready, { 0 } };
    timer_init(&self->path_check, runtime, check_path);
    set_tcp_option(fd, TCP_NODELAY, 1);
    start_sample(self, MIN_UNSENT_BYTES);
    socket_watch(&self->socket, fd, !is_connecting, is_connecting);
    return &self->base;
}

struct byte_pipe *tcp_pipe_connect(struct runtime *runtime, const struct sockaddr_storage *remote,
                                   struct error *error)
{
    const int fd = tcp_connect_from_any_port(remote);
    if (fd >= 0)
        return tcp_pipe_new(runtime, fd, true);
    error_set(error, STATUS_NOT_FOUND, "%s", strerror(errno));
    return NULL;
}

static struct connection *dial(struct host *host, const struct dial_target *target,
                               struct error *error)
{
    struct sockaddr_storage remote;
    if (!multiaddr_to_socket(target->address, &remote))
        abort();
    const struct multiaddr address = multiaddr_of_socket((const struct sockaddr *)&remote);
    const int fd =
        multiaddr_scope(&address) == IP_PUBLIC ? tcp_connect_from_shared_port(host, &remote) : -1;
    if (fd < 0 && target->role != DIAL_ORDINARY) {
        error_set(error, STATUS_NOT_FOUND, "%s", strerror(errno));
        return NULL;
    }
    // The pair of ports may be taken, by a connection that has only just ended.
    struct byte_pipe *pipe = fd >= 0 ? tcp_pipe_new(host->runtime, fd, true)
                                     : tcp_pipe_connect(host->runtime, &remote, error);
    if (pipe == NULL)
        return NULL;
    struct connection *connection = connection_over_pipe(
        host, pipe, &address, target->role == DIAL_PUNCH_AS_SERVER ? NULL : target->id);
    connection->is_from_listening_port = fd >= 0;
    return connection;
}

struct tcp_listener {
    struct transport_listener base;
    struct host *host;
    struct acceptor acceptor;
    bool is_for_punches; // it takes only what is expected
    struct byte_pipe *(*wrap)(struct byte_pipe *accepted);
};

static void on_accepted(struct acceptor *acceptor, int fd, const struct sockaddr_storage *remote)
{
    const struct tcp_listener *listener = CONTAINER_OF(acceptor, struct tcp_listener, acceptor);
    struct host *host = listener->host;
    const struct multiaddr address =
        multiaddr_at_socket(&listener->base.address, (const struct sockaddr *)remote);
    const struct expected_peer *expected = admission_take_expected(host, &address);
    if (expected == NULL &&
        (listener->is_for_punches || !admission_allows_handshake(host, &address))) {
        close(fd);
        return;
    }
    // As the client of a punch we speak first, which a pipe prompts once it has connected.
    const struct peer_id *dialled = expected != NULL ? expected->dialled : NULL;
    struct byte_pipe *pipe = tcp_pipe_new(host->runtime, fd, dialled != NULL);
    struct connection *connection = connection_over_pipe(
        host, listener->wrap != NULL ? listener->wrap(pipe) : pipe, &address, dialled);
    connection->is_from_listening_port = true;
}

static void on_starved(struct acceptor *acceptor)
{
    admission_trim_one(CONTAINER_OF(acceptor, struct tcp_listener, acceptor)->host, TRIM_GRACE_MS);
}

static void close_listener(struct transport_listener *base)
{
    struct tcp_listener *listener = CONTAINER_OF(base, struct tcp_listener, base);
    acceptor_fini(&listener->acceptor);
    free(listener);
}

struct transport_listener *tcp_listen(struct host *host, const struct multiaddr *address,
                                      struct byte_pipe *(*wrap)(struct byte_pipe *accepted),
                                      struct error *error)
{
    static const struct acceptor_events events = { on_accepted, on_starved };
    struct endpoint local;
    if (!multiaddr_endpoint(address, &local))
        abort();
    const int fd = acceptor_listen(&local.socket, true, error);
    if (fd < 0)
        return NULL;
    struct tcp_listener *listener = NEW(struct tcp_listener);
    listener->base.address = multiaddr_at_socket(address, (const struct sockaddr *)&local.socket);
    listener->wrap = wrap;
    if (wrap == NULL)
        tcp_port_offer(host, fd, &local.socket);
    listener->base.close = close_listener;
    listener->host = host;
    acceptor_init(&listener->acceptor, host->runtime, fd, &events);
    return &listener->base;
}

static struct transport_listener *listen_at(struct host *host, const struct multiaddr *address,
                                            struct error *error)
{
    return tcp_listen(host, address, NULL, error);
}

// A host that only dials has a shared port, but so far no listener on it.
static void prepare_punch(struct host *host, const struct multiaddr *address)
{
    struct sockaddr_storage ip;
    const struct shared_port *port =
        multiaddr_ip(address, &ip) ? host_shared_port(host, ip.ss_family) : NULL;
    if (port == NULL || port->is_listened_on || port->local.ss_family == AF_UNSPEC)
        return;
    const struct multiaddr local = multiaddr_of_socket((const struct sockaddr *)&port->local);
    struct error ignored;
    struct transport_listener *listener = listen_at(host, &local, &ignored);
    if (listener == NULL)
        return;
    CONTAINER_OF(listener, struct tcp_listener, base)->is_for_punches = true;
    listening_add_unlisted(host->listening, listener);
}

const struct transport tcp_transport = {
    .can_dial = multiaddr_is_tcp,
    .dial = dial,
    .listen = listen_at,
    .can_punch = true,
    .prepare_punch = prepare_punch,
};
