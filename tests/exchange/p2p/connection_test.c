// How long a connection waits, and how much it reads and sends at once.
#include "exchange/p2p/host/connection.h"

#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/param.h>

TestSuite(connection, .init = hosts_enter_on_stopped_clock, .fini = hosts_leave, .timeout = 60);

// For a socket pair: one that takes no whole batch, and one that takes the largest but not two.
enum { NARROW = 4 * KIB, WIDE = 200 * KIB };

static struct test_host *new_host(void)
{
    return test_host_new((struct host_options){ 0 });
}

// 4 MiB are queued, and none of it leaves before the next turn.
static void fill(struct recorder *stream)
{
    blob_release(test_send_random(stream, 4 * MIB, 1));
}

static struct recorder *open_wide(struct test_host *from, struct test_host *to, bool is_bulk)
{
    from->bulk = is_bulk;
    to->bulk = true;
    struct recorder *stream = test_open(from, &to->id, NULL);
    AWAIT(stream->opened);
    return stream;
}

static size_t queued_bytes_of(const struct test_host *host)
{
    size_t bytes = 0;
    LIST_EACH (struct recorder, recorder, &host->opened, link)
        bytes += stream_queued_bytes(recorder->stream);
    return bytes;
}

static void keep_failure(void *failure, const struct error *error)
{
    *(struct error *)failure = *error;
}

Test(connection, connecting_and_the_handshake_have_10_s_together)
{
    for (size_t connects = 0; connects < 2; connects++) {
        struct host *host = new_host()->host;
        const struct multiaddr silent = mute_port(true);
        struct error failure = { 0 };
        host_dial(host, &new_host()->id, &silent, 1, REACH_ANYWHERE, keep_failure, &failure);
        runtime_run_ready_tasks(test_runtime); // without polling, so it is still connecting
        const struct connection *connection =
            LIST_FIRST_OF(&host->outbound_handshakes, struct connection, link);
        hosts_skip_time(9999);
        AWAIT(!connects || connection->muxer->is_connected);
        cr_assert_eq(host->outbound_handshakes.count, 1);
        hosts_skip_time(1);
        AWAIT(failure.status != STATUS_OK);
        assert_contains(failure.message, connects ? "handshake timed out" : "connecting timed out");
    }
}

Test(connection, the_next_address_starts_after_250_ms)
{
    struct host *host = new_host()->host;
    const struct multiaddr silent[] = { mute_port(true), mute_port(true) };
    struct dial *dial = host_dial(host, &new_host()->id, silent, 2, REACH_ANYWHERE, NULL, NULL);
    hosts_turn();
    hosts_skip_time(249);
    hosts_turn();
    cr_assert_eq(host->outbound_handshakes.count, 1);
    hosts_skip_time(1);
    hosts_turn();
    cr_assert_eq(host->outbound_handshakes.count, 2);
    dial_cancel(dial);
}

Test(connection, a_peer_is_pinged_every_10_s_and_dropped_after_at_most_40_s_of_silence)
{
    struct test_host *server = new_host(), *client = test_paired_client_of(server, WIDE);
    const struct yamux *session = &test_muxer_of(server)->yamux;
    AWAIT(!session->ping_pending && table_count(&test_muxer_of(client)->yamux.streams) == 0);
    test_stop_reading(client);
    hosts_pass_time(9000);
    cr_assert_not(session->ping_pending);
    hosts_pass_time(1000);
    cr_assert(session->ping_pending);
    hosts_pass_time(29000);
    cr_assert_eq(server->disconnects, 0);
    hosts_pass_time(1000);
    assert_contains(server->last_disconnect.message, "stopped answering");
}

static void fill_socket(struct test_host *server, struct test_host *client)
{
    fill(open_wide(server, client, true));
    test_stop_reading(client);
    AWAIT(test_muxer_of(server)->backlog != NULL);
}

Test(connection, a_peer_that_talks_but_takes_nothing_is_dropped_after_at_most_40_s)
{
    static const uint8_t pong[YAMUX_HEADER_BYTES] = { 0, 2, 0, 2 };
    struct test_host *server = new_host(), *client = test_paired_client_of(server, NARROW);
    fill_socket(server, client);
    for (size_t second = 0; second < 40; second++) {
        cr_assert_eq(server->disconnects, 0);
        buffer_append(&test_muxer_of(client)->yamux.control, view_of(pong, sizeof pong));
        connection_send(test_connection_of(client), 0);
        hosts_pass_time(1000);
    }
    assert_contains(server->last_disconnect.message, "stopped reading");
}

Test(connection, closing_waits_250_ms_for_a_peer_that_takes_nothing)
{
    struct test_host *server = new_host();
    fill_socket(server, test_paired_client_of(server, NARROW));
    const int fd = test_socket_of(server)->fd;
    test_host_close(server);
    hosts_skip_time(249);
    hosts_turn();
    cr_assert_geq(fcntl(fd, F_GETFD), 0);
    hosts_skip_time(1);
    hosts_turn();
    cr_assert_lt(fcntl(fd, F_GETFD), 0);
}

Test(connection, a_peer_may_leave_128_kib_of_replies_unread)
{
    static const uint8_t ping[YAMUX_HEADER_BYTES] = { 0, 2, 0, 1 };
    struct test_host *server = new_host(), *client = test_paired_client_of(server, NARROW);
    fill_socket(server, client);
    size_t most = 0;
    while (server->host->connections.count > 0) {
        most = test_muxer_of(server)->yamux.control.length;
        cr_assert_leq(most, 128 * KIB);
        for (size_t i = 0; i < KIB / sizeof ping; i++)
            buffer_append(&test_muxer_of(client)->yamux.control, view_of(ping, sizeof ping));
        connection_send(test_connection_of(client), 0);
        hosts_turn();
    }
    cr_assert_gt(most, 127 * KIB);
    AWAIT(server->disconnects == 1);
    assert_contains(server->last_disconnect.message, "does not read");
}

static size_t send_batch(const struct test_host *host)
{
    const size_t before = queued_bytes_of(host);
    connection_send(test_connection_of(host), SIZE_MAX);
    return before - queued_bytes_of(host);
}

Test(connection, a_batch_doubles_up_to_256_kib_while_the_socket_takes_it_and_else_halves)
{
    static uint8_t discarded[MIB];
    struct test_host *server = new_host(), *client = test_paired_client_of(server, WIDE);
    fill(open_wide(server, client, true));
    test_stop_reading(client);
    for (size_t bytes = 32 * KIB; bytes <= MIB; bytes *= 2) {
        cr_assert_eq(send_batch(server), MIN(bytes, 256 * KIB));
        cr_assert_gt(recv(test_socket_of(client)->fd, discarded, sizeof discarded, 0), 0);
    }
    while (test_muxer_of(server)->backlog == NULL)
        cr_assert_eq(send_batch(server), 256 * KIB);
    cr_assert_eq(test_muxer_of(server)->batch_bytes, 128 * KIB);
}

Test(connection, all_streams_share_the_one_batch_that_a_full_socket_leaves_waiting)
{
    struct test_host *server = new_host(), *client = test_paired_client_of(server, NARROW);
    struct recorder *streams[] = { open_wide(server, client, true),
                                   open_wide(server, client, false) };
    fill(streams[0]);
    blob_release(test_send_random(streams[1], 20 * KIB, 2));
    cr_assert_eq(send_batch(server), 32 * KIB);
    cr_assert_eq(send_batch(server), 0);
    cr_assert_eq(test_muxer_of(server)->batch_bytes, 32 * KIB);
    AWAIT(test_accepted(client, 1)->messages == 1);
}

Test(connection, the_kernel_keeps_5_ms_of_the_last_seconds_rate)
{
    static const struct {
        size_t sent_bytes;
        int kept_kib;
    } seconds[] = { { 100 * MIB, 512 },
                    { 1000 * MIB, 1024 },
                    { 1000 * MIB, 2048 },
                    { 1000 * MIB, 2048 },
                    { 0, 128 } };
    struct connection *connection = test_connection_of(test_client_of(new_host()));
    tcp_pipe_of(connection)->unsent_bytes = 2 * MIB; // as after a fast transfer
    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        AWAIT(!pipe_muxer_of(connection)->yamux.ping_pending);
        hosts_skip_time(1000);
        tcp_pipe_of(connection)->sample_bytes = seconds[i].sent_bytes;
        connection_ping(connection);
        connection_send(connection, 0);
        int kept = 0;
        getsockopt(tcp_pipe_of(connection)->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kept,
                   &(socklen_t){ sizeof kept });
        cr_assert_eq(kept / KIB, seconds[i].kept_kib, "second %zu: %d", i, kept);
    }
}

static int unread_bytes(int fd)
{
    int bytes = 0;
    cr_assert_eq(ioctl(fd, FIONREAD, &bytes), 0);
    return bytes;
}

Test(connection, a_pass_reads_256_kib_of_a_connection)
{
    struct test_host *server = new_host(), *client = test_paired_client_of(server, WIDE);
    fill(open_wide(client, server, true));
    while (test_muxer_of(client)->backlog == NULL)
        send_batch(client);
    cr_assert_gt(unread_bytes(test_socket_of(server)->fd), 256 * KIB);
    const struct peer_info *peer = host_peer(server->host, &client->id);
    const uint64_t before = peer->bytes_received;
    hosts_turn();
    cr_assert_eq(peer->bytes_received - before, 256 * KIB);
    AWAIT(test_accepted(server, 0)->messages == 1);
}

Test(connection, a_pass_sends_1_mib_of_blocks_and_the_next_goes_on_with_other_peers)
{
    struct test_host *server = new_host();
    struct recorder *uploads[8];
    for (size_t i = 0; i < COUNT_OF(uploads); i++)
        uploads[i] = open_wide(server, test_paired_client_of(server, WIDE), true);
    LIST_EACH (struct connection, connection, &server->host->connections, link)
        pipe_muxer_of(connection)->batch_bytes = 256 * KIB; // as after a fast transfer
    for (size_t i = 0; i < COUNT_OF(uploads); i++)
        fill(uploads[i]);
    const size_t before = queued_bytes_of(server);
    for (size_t pass = 1; pass <= 2; pass++) {
        hosts_turn();
        cr_assert_eq(before - queued_bytes_of(server), pass * MIB);
    }
    for (size_t i = 0; i < COUNT_OF(uploads); i++)
        cr_assert_eq(stream_queued_bytes(uploads[i]->stream), before / 8 - 256 * KIB);
}

Test(connection, a_pass_accepts_8)
{
    enum { WAITING = 40 };
    const struct test_host *server = new_host();
    for (size_t i = 0; i < WAITING; i++)
        socket_connected_to(server->address, 0);
    size_t most = 0;
    for (size_t before; (before = server->host->inbound_handshakes.count) < WAITING;) {
        hosts_turn();
        most = MAX(most, server->host->inbound_handshakes.count - before);
    }
    cr_assert_eq(most, 8);
}

Test(connection, under_an_upload_limit_peers_take_turns_at_a_64th_of_it_and_pings_pass)
{
    static struct {
        struct rate_limit limit;
        size_t share_bytes;
    } cases[] = { { { .bytes_per_second = 256 * KIB }, 4 * KIB },
                  { { .bytes_per_second = 16 * KIB }, KIB } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_host *server =
            test_host_new((struct host_options){ .upload_limit = &cases[i].limit });
        struct recorder *uploads[] = { open_wide(server, test_client_of(server), true),
                                       open_wide(server, test_client_of(server), true) };
        cases[i].limit.paid_until_us = runtime_now_us(test_runtime) + 1000; // no time is saved up
        fill(uploads[0]);
        fill(uploads[1]);
        const struct yamux *session = &test_muxer_of(server)->yamux;
        const size_t full = queued_bytes_of(server);
        AWAIT(!session->ping_pending);
        connection_ping(test_connection_of(server));
        AWAIT(!session->ping_pending);
        cr_assert_eq(queued_bytes_of(server), full);

        for (size_t turn = 0; turn < 4; turn++) {
            while (queued_bytes_of(server) == full - turn * cases[i].share_bytes) {
                hosts_skip_time(1);
                runtime_run_ready_tasks(test_runtime);
            }
            cr_assert_eq(stream_queued_bytes(uploads[turn % 2]->stream),
                         full / 2 - (turn / 2 + 1) * cases[i].share_bytes);
        }
    }
}
