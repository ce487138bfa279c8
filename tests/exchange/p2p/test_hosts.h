// Hosts on one real loop and on loopback, with a protocol that records what happens to its streams.
#pragma once

#include "exchange/p2p/host.h"
#include "exchange/p2p/mux/pipe_muxer.h"
#include "exchange/p2p/transport/tcp.h"
#include "tests/support/shell.h"

#define TEST_PROTOCOL "/test/1.0.0"
enum { TEST_MAX_MESSAGE_BYTES = 4 * MIB };

extern struct runtime *test_runtime;

// For a suite's .init and .fini. Leaving closes the hosts, and checks that the loop then ends.
void hosts_enter(void);
void hosts_leave(void);
// In place of hosts_enter: time passes only when it is skipped, so deadlines are exact.
void hosts_enter_on_stopped_clock(void);

// One pass of the loop, which waits a few milliseconds at most.
void hosts_turn(void);
// From now on only the two calls below move the hosts' clock.
void hosts_stop_clock(void);
// Moves the hosts' clock forward, and fires what falls due.
void hosts_skip_time(uint64_t duration_ms);
// The same in steps of a second, so that keep-alives are answered.
void hosts_pass_time(uint64_t duration_ms);
// The suite's timeout ends a wait that is in vain.
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    hosts_turn()
// Runs the loop until the command has ended.
PRINTF_LIKE(1) struct outcome run_beside_hosts(const char *format, ...);

struct recorder {
    struct link link;
    struct stream *stream; // NULL once closed
    struct stream_events events;
    bool opened, finished, closed;
    struct error error; // of `closed`
    size_t messages;
    struct buffer received; // the messages, joined
};

struct test_host {
    struct link link;
    struct host *host; // NULL once closed
    struct peer_id id;
    struct multiaddr address;
    struct protocol_handler handler;
    struct host_observer observer;
    size_t connects, identifies, disconnects;
    struct error last_disconnect;
    struct list accepted, opened; // recorders
    bool bulk;                    // for its streams from now on
};

// Listens on 127.0.0.1. An identity is made unless one is given; security defaults to both kinds.
struct test_host *test_host_new(struct host_options options);
void test_host_close(struct test_host *host);
// hosts_leave does this for those that remain.
void test_host_free(struct test_host *host);

// A port of our own that refuses connections or, if listening, takes them and says nothing.
struct multiaddr mute_port(bool listening);

// These return the error's message, or "" once connected.
const char *test_dial(struct test_host *from, const struct peer_id *id, const char *addresses,
                      enum reach reach);
const char *test_dial_host(struct test_host *from, const struct test_host *to);
// Returns once each has identified the other.
void test_connect(struct test_host *from, struct test_host *to);

// A new host that is connected to the server.
struct test_host *test_client_of(struct test_host *server);
// The same over a socket pair, which takes a steady amount: about twice `buffer_bytes` each way.
struct test_host *test_paired_client_of(struct test_host *server, int buffer_bytes);
// Returns once the peer has been told.
void test_claim_agent(struct test_host *from, const struct peer_id *to, const char *agent);

// Its oldest.
struct connection *test_connection_of(const struct test_host *host);
// The layers of a TCP connection, and of the host's oldest.
struct pipe_muxer *pipe_muxer_of(const struct connection *connection);
struct tcp_pipe *tcp_pipe_of(const struct connection *connection);
#define test_muxer_of(host) pipe_muxer_of(test_connection_of(host))
#define test_socket_of(host) tcp_pipe_of(test_connection_of(host))
// That connection neither reads nor keeps time, as if its process were stopped.
void test_stop_reading(const struct test_host *host);

// `protocols` is NULL for TEST_PROTOCOL.
struct recorder *test_open(struct test_host *from, const struct peer_id *to,
                           const char *const *protocols);
// Waits for the host's stream of that index.
struct recorder *test_accepted(struct test_host *host, size_t index);
void test_send(struct recorder *recorder, struct view message);
// Seeded random bytes, shared rather than copied. The caller releases the blob.
struct blob *test_send_random(struct recorder *recorder, size_t length, uint64_t seed);
