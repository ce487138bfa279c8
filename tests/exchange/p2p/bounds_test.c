// What happens past each bound, and that a peer which misbehaves harms only itself.
#include "exchange/p2p/host/connection.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/sockets.h"

#include <endian.h>
#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

TestSuite(host_bounds, .init = hosts_enter, .fini = hosts_leave, .timeout = 60);

static struct test_host *new_host(void)
{
    return test_host_new((struct host_options){ 0 });
}

static void assert_serves(struct test_host *server, struct test_host *client)
{
    const size_t index = server->accepted.count;
    blob_release(test_send_random(test_open(client, &server->id, NULL), MIB, 1));
    const struct recorder *accepted = test_accepted(server, index);
    AWAIT(accepted->messages == 1 || accepted->closed);
    cr_assert_eq(accepted->messages, 1, "%s", accepted->error.message);
}

static bool was_hung_up_on(int fd)
{
    char byte = 0;
    return recv(fd, &byte, 1, MSG_DONTWAIT) == 0;
}

Test(host_bounds, a_ban_holds_in_both_directions_until_it_ends)
{
    struct test_host *server = new_host(), *client = test_client_of(server);
    host_ban(server->host, &client->id, 60000, "it lied");
    cr_assert_eq(server->disconnects, 0);
    AWAIT(client->disconnects == 1);
    assert_contains(server->last_disconnect.message, "banned: it lied");
    assert_contains(test_dial_host(server, client), "banned: it lied");
    test_dial_host(client, server);
    AWAIT(host_peer(client->host, &server->id) == NULL);
    cr_assert_eq(server->connects, 1);
    hosts_skip_time(60000);
    test_connect(client, server);
}

Test(host_bounds, the_oldest_ban_is_forgotten)
{
    struct test_host *host = new_host(), *first = new_host();
    host_ban(host->host, &first->id, 3600000, "first");
    for (size_t i = 0; i < MAX_BANS; i++) {
        if (i == MAX_BANS - 1)
            assert_contains(test_dial_host(host, first), "banned");
        const struct peer_id id = peer_id_of_key(view_of(&i, sizeof i));
        host_ban(host->host, &id, 3600000, "later");
    }
    cr_assert_str_empty(test_dial_host(host, first));
}

static const char *const push[] = { "/ipfs/id/push/1.0.0", NULL };

static struct recorder *push_protocols(struct test_host *from, struct test_host *to, size_t parts)
{
    struct buffer part = { 0 };
    for (size_t i = 0; i < 1000; i++)
        buffer_printf(&part, "\x1a\x05/%04zu", i);
    struct recorder *recorder = test_open(from, &to->id, push);
    for (size_t i = 0; i < parts; i++)
        test_send(recorder, buffer_view(&part));
    buffer_fini(&part);
    stream_finish(recorder->stream);
    AWAIT(recorder->closed);
    return recorder;
}

Test(host_bounds, a_long_description_is_cut_and_a_longer_one_refused)
{
    struct test_host *server = new_host(), *client = test_client_of(server);
    assert_contains(push_protocols(client, server, 5)->error.message, "reset");
    cr_assert_eq(server->identifies, 1);
    cr_assert_str_empty(push_protocols(client, server, 4)->error.message);
    cr_assert_eq(host_peer(server->host, &client->id)->protocols.count, 128);
}

Test(host_bounds, a_description_keeps_16_addresses_and_has_no_part_over_8_kib)
{
    struct test_host *server = new_host(), *client = test_client_of(server);
    struct buffer part = { 0 };
    for (uint8_t port = 1; port <= 20; port++) { // of 127.0.0.1, and never dialled
        buffer_append(&part, view_of("\x12\x08\x04\x7f\0\0\1\6\0", 9));
        buffer_append_byte(&part, port);
    }
    struct recorder *recorder = test_open(client, &server->id, push);
    test_send(recorder, buffer_view(&part));
    buffer_fini(&part);
    stream_finish(recorder->stream);
    AWAIT(server->identifies == 2);
    cr_assert_eq(host_peer(server->host, &client->id)->listen_address_count, 16);

    recorder = test_open(client, &server->id, push);
    blob_release(test_send_random(recorder, 8 * KIB + 1, 1));
    AWAIT(recorder->closed);
    assert_contains(recorder->error.message, "reset");
}

Test(host_bounds, a_full_host_makes_room_by_closing_the_idlest_that_is_not_kept)
{
    struct test_host *server = test_host_new((struct host_options){ .max_connections = 3 });
    struct test_host *kept = test_client_of(server), *busy = test_client_of(server);
    struct test_host *idle = test_client_of(server), *late = new_host();
    host_keep(server->host, &kept->id);
    test_dial_host(late, server);
    AWAIT(host_peer(late->host, &server->id) == NULL);
    cr_assert_eq(server->connects, 3);

    hosts_pass_time(TRIM_GRACE_MS);
    assert_serves(server, busy);
    test_connect(late, server);
    AWAIT(idle->disconnects == 1);
    cr_assert_eq(server->disconnects, 1);
}

Test(host_bounds, idle_connections_are_trimmed_only_while_it_is_crowded)
{
    struct test_host *server = test_host_new((struct host_options){ .max_connections = 4 });
    for (size_t i = 0; i < 3; i++)
        host_keep(server->host, &test_client_of(server)->id);
    struct test_host *last = test_client_of(server);
    host_keep(server->host, &last->id);
    hosts_pass_time(2 * TRIM_IDLE_MS);
    cr_assert_eq(server->disconnects, 0, "%s", server->last_disconnect.message);

    for (const struct peer_info *peer = NULL; (peer = host_next_peer(server->host, peer)) != NULL;)
        host_unkeep(server->host, &peer->id);
    hosts_pass_time(2 * TRIM_IDLE_MS);
    cr_assert_eq(server->disconnects, 1);
    assert_contains(server->last_disconnect.message, "idle");
}

Test(host_bounds, silent_handshakes_give_way_and_time_out)
{
    struct test_host *server = new_host();
    int silent[MAX_INBOUND_HANDSHAKES];
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        silent[i] = socket_connected_to(server->address, 0);
        AWAIT(server->host->inbound_handshakes.count > i);
    }
    test_client_of(server);
    cr_assert(was_hung_up_on(silent[0]) && !was_hung_up_on(silent[1]));
    hosts_skip_time(HANDSHAKE_TIMEOUT_MS);
    AWAIT(was_hung_up_on(silent[COUNT_OF(silent) - 1]));
    cr_assert_eq(server->disconnects, 0);
}

Test(host_bounds, running_out_of_descriptors_is_survived)
{
    struct test_host *server = new_host(), *client = test_client_of(server), *late = new_host();
    const int waiting = socket_connected_to(server->address, 0);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    const int lowest_free = dup(waiting);
    close(lowest_free);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)lowest_free, usual.rlim_max }),
                 0);
    const char *why = test_dial_host(late, server);
    assert_serves(server, client);
    const size_t accepted = server->host->inbound_handshakes.count;
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_contains(why, strerror(EMFILE));
    cr_assert_eq(accepted, 0);
    test_connect(late, server);
}

Test(host_bounds, a_peers_oldest_connection_gives_way)
{
    struct identity identity;
    identity_generate(&identity);
    struct test_host *server = new_host(), *twins[MAX_CONNECTIONS_PER_PEER + 1];
    for (size_t i = 0; i < COUNT_OF(twins); i++) {
        twins[i] = test_host_new((struct host_options){ .identity = &identity });
        test_connect(twins[i], server);
    }
    AWAIT(twins[0]->disconnects == 1);
    cr_assert(server->connects == 1 && server->disconnects == 0);
    test_open(server, &identity.id, NULL);
    test_accepted(twins[MAX_CONNECTIONS_PER_PEER], 0);
}

Test(host_bounds, streams_past_the_protocols_or_the_connections_bound_are_reset)
{
    const uint32_t bounds[] = { 3, UINT32_MAX };
    const size_t expected[] = { 3, MAX_INBOUND_STREAMS_PER_CONNECTION };
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        struct test_host *server = new_host(), *client = test_client_of(server);
        AWAIT(server->host->inbound_streams == 0);
        server->handler.max_streams_per_peer = bounds[i];
        const struct recorder *last = NULL;
        for (size_t opened = 0; opened <= expected[i]; opened++)
            last = test_open(client, &server->id, NULL);
        AWAIT(last->closed);
        assert_contains(last->error.message, "over a limit");
        cr_assert_eq(server->accepted.count, expected[i]);
        assert_serves(server, test_client_of(server));
    }
}

static const char *const pings[] = { "/ipfs/ping/1.0.0", NULL };

Test(host_bounds, a_ninth_identify_push_or_ping_stream_is_reset_and_the_rest_when_idle)
{
    static const char *const identify[] = { "/ipfs/id/1.0.0", NULL };
    const char *const *const protocols[] = { identify, push, pings };
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        struct test_host *server = new_host(), *client = test_client_of(server);
        AWAIT(server->host->inbound_streams == 0);
        const struct recorder *streams[8 + 1];
        for (size_t j = 0; j < COUNT_OF(streams); j++)
            streams[j] = test_open(client, &server->id, protocols[i]);
        AWAIT(streams[8]->closed);
        assert_contains(streams[8]->error.message, "over a limit");
        cr_assert_eq(server->host->inbound_streams, 8);
        hosts_pass_time(STREAM_TIMEOUT_MS);
        AWAIT(streams[7]->closed);
        assert_contains(streams[7]->error.message, "reset");
        cr_assert_eq(server->disconnects, 0);
    }
}

Test(host_bounds, a_ping_stream_whose_replies_are_not_read_is_reset)
{
    enum { PING_BYTES = 32, BURST = 64, WINDOW_PINGS = 256 * KIB / PING_BYTES };
    static const uint8_t ping[PING_BYTES - 1]; // after its length, so that the recorder counts it
    struct test_host *server = new_host(), *client = test_client_of(server);
    struct recorder *stream = test_open(client, &server->id, pings);
    AWAIT(stream->opened);
    stream_pause(stream->stream, true);
    size_t sent = 0;
    for (; !stream->closed; sent += BURST) {
        cr_assert_leq(sent, WINDOW_PINGS + BURST);
        for (size_t i = 0; i < BURST; i++)
            test_send(stream, view_of(ping, sizeof ping));
        if (sent + BURST < WINDOW_PINGS)
            AWAIT(stream->messages == sent + BURST || stream->closed);
        else if (sent >= WINDOW_PINGS)
            AWAIT(stream->closed);
    }
    cr_assert_gt(sent, WINDOW_PINGS);
    assert_contains(stream->error.message, "reset");
    assert_serves(server, client);
}

Test(host_bounds, past_the_bound_on_all_streams_a_connection_keeps_a_few)
{
    struct test_host *server = new_host(), *client = test_client_of(server);
    AWAIT(server->host->inbound_streams == 0);
    server->handler.max_streams_per_peer = UINT32_MAX;
    server->host->inbound_streams += MAX_INBOUND_STREAMS; // as if other connections held them
    const struct recorder *last = NULL;
    for (size_t opened = 0; opened <= ASSURED_INBOUND_STREAMS; opened++)
        last = test_open(client, &server->id, NULL);
    AWAIT(last->closed);
    assert_contains(last->error.message, "over a limit");
    cr_assert_eq(server->accepted.count, ASSURED_INBOUND_STREAMS);
    server->host->inbound_streams -= MAX_INBOUND_STREAMS;
}

Test(host_bounds, peers_that_stall_inside_messages_lose_them_and_starve_nobody)
{
    struct test_host *server = new_host(), *honest = test_client_of(server);
    struct recorder *slow = test_open(honest, &server->id, NULL);
    stream_write(slow->stream, view_of_string("\4ha"));
    test_accepted(server, 0);
    for (size_t i = 0; i < 4; i++) {
        struct test_host *staller = test_client_of(server);
        const struct recorder *last = NULL;
        for (size_t j = 0; j < 10; j++) {
            last = test_open(staller, &server->id, NULL);
            stream_write(last->stream, view_of_string("\x80\x80\x80\x02 and no more"));
        }
        AWAIT(last->opened);
        cr_assert_leq(server->host->partial_bytes, MAX_PARTIAL_BYTES);
        cr_assert_leq(server->host->partial_bytes, (i + 1) * MAX_PARTIAL_BYTES_PER_CONNECTION + 4);
    }
    assert_contains(test_accepted(server, 1)->error.message, "too many messages are incomplete");
    assert_serves(server, honest);
    stream_write(slow->stream, view_of_string("lf"));
    AWAIT(test_accepted(server, 0)->messages == 1);
}

Test(host_bounds, a_released_stream_that_never_ends_is_reset)
{
    struct test_host *server = new_host(), *client = test_client_of(server);
    struct recorder *released = test_open(client, &server->id, NULL);
    stream_release(released->stream);
    released->stream = NULL;
    struct recorder *accepted = test_accepted(server, 0);
    hosts_pass_time(STREAM_TIMEOUT_MS);
    AWAIT(accepted->closed);
    assert_contains(accepted->error.message, "reset");
}

Test(host_bounds, too_many_or_too_long_proposals_cost_the_stream_or_the_connection)
{
    struct test_host *server = new_host(), *client = test_client_of(server);
    static const char *many[16 + 2], *lengthy[2];
    for (size_t i = 0; i < 16 + 1; i++)
        many[i] = "/unknown";
    lengthy[0] = sandbox_printf("%1024s", "and a newline");
    const char *const *const cases[] = { many, lengthy };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct recorder *stream = test_open(client, &server->id, cases[i]);
        AWAIT(stream->closed);
        assert_contains(stream->error.message, "reset");

        struct buffer opening = { 0 };
        buffer_append_prefixed(&opening, view_of_string("/multistream/1.0.0\n"));
        for (const char *const *protocol = cases[i]; *protocol != NULL; protocol++)
            buffer_append_prefixed(&opening, view_of_string(sandbox_printf("%s\n", *protocol)));
        const int fd = socket_connected_to(server->address, 0);
        AWAIT(server->host->inbound_handshakes.count == 1);
        struct connection *connection =
            LIST_FIRST_OF(&server->host->inbound_handshakes, struct connection, link);
        timer_stop(&connection->timer); // or its deadline would end it too
        cr_assert_eq(send(fd, opening.data, opening.length, 0), (ssize_t)opening.length);
        buffer_fini(&opening);
        AWAIT(was_hung_up_on(fd));
    }
    assert_serves(server, client);
}

Test(host_bounds, overrunning_a_window_costs_the_connection_and_is_called_a_protocol_error)
{
    for (size_t is_bulk = 0; is_bulk < 2; is_bulk++) {
        struct test_host *server = new_host(), *client = test_paired_client_of(server, 64 * KIB);
        server->bulk = is_bulk;
        const struct recorder *stream = test_open(client, &server->id, NULL);
        struct connection *connection = test_connection_of(client);
        AWAIT(stream->opened && table_count(&pipe_muxer_of(connection)->yamux.streams) == 1);
        const uint32_t id =
            TABLE_FIRST(&pipe_muxer_of(connection)->yamux.streams, struct yamux_stream, entry)->id;
        const uint32_t header[] = { 0, htobe32(id), htobe32((is_bulk ? 8 * MIB : 256 * KIB) + 1) };
        buffer_append(&pipe_muxer_of(connection)->yamux.control, view_of(header, sizeof header));
        connection_wake(connection);
        AWAIT(client->disconnects == 1);
        assert_contains(server->last_disconnect.message, "overran");
        assert_contains(client->last_disconnect.message, "with code 0x1");
    }
}

Test(host_bounds, a_stream_whose_protocol_is_never_agreed_is_reset)
{
    struct test_host *server = new_host(), *client = test_client_of(server);
    test_stop_reading(client);
    const struct recorder *unanswered = test_open(server, &client->id, NULL);
    for (uint64_t passed = 0; passed < STREAM_TIMEOUT_MS; passed += KEEP_ALIVE_MS) {
        cr_assert_not(unanswered->closed);
        connection_ping(test_connection_of(client)); // so that the connection stays
        hosts_pass_time(KEEP_ALIVE_MS);
    }
    cr_assert(unanswered->closed);
    assert_contains(unanswered->error.message, "did not answer on the stream in time");
}

static struct recorder *fill_socket(struct test_host *server, struct test_host *stopped)
{
    server->bulk = stopped->bulk = true;
    struct recorder *upload = test_open(server, &stopped->id, NULL);
    AWAIT(upload->opened);
    test_stop_reading(stopped);
    for (uint64_t i = 0; i < 4; i++)
        blob_release(test_send_random(upload, TEST_MAX_MESSAGE_BYTES, i));
    AWAIT(test_muxer_of(server)->backlog != NULL);
    return upload;
}

Test(host_bounds, a_peer_that_stops_holds_one_batch_and_is_dropped)
{
    struct test_host *server = new_host(), *stopped = test_client_of(server);
    struct test_host *other = test_client_of(server);
    const struct recorder *upload = fill_socket(server, stopped);
    cr_assert_leq(test_muxer_of(server)->backlog->length, 257 * KIB);
    blob_release(test_send_random(test_open(server, &other->id, NULL), MIB, 1));
    AWAIT(test_accepted(other, 0)->messages == 1);

    hosts_pass_time((MAX_STALLED_KEEP_ALIVES + 2) * KEEP_ALIVE_MS);
    AWAIT(upload->closed);
    assert_contains(upload->error.message, "the peer stopped");
    cr_assert_eq(other->disconnects, 0);
}

Test(host_bounds, a_peer_that_pings_without_reading_is_dropped)
{
    static const uint8_t ping[YAMUX_HEADER_BYTES] = { 0, 2, 0, 1 };
    struct test_host *server = new_host(), *flooder = test_client_of(server);
    struct test_host *other = test_client_of(server);
    test_stop_reading(flooder);
    while (server->disconnects == 0) {
        struct connection *connection = test_connection_of(flooder);
        for (size_t i = 0; i < 4096; i++)
            buffer_append(&pipe_muxer_of(connection)->yamux.control, view_of(ping, sizeof ping));
        connection_send(connection, 0);
        cr_assert_null(pipe_muxer_of(connection)->backlog);
        hosts_turn();
    }
    assert_contains(server->last_disconnect.message, "does not read");
    assert_serves(server, other);
}

Test(host_bounds, the_upload_limit_is_shared_fairly_and_holds_back_bulk_data_alone)
{
    enum { RATE = 256 * KIB };
    static struct rate_limit limit = { .bytes_per_second = RATE };
    struct test_host *server = test_host_new((struct host_options){ .upload_limit = &limit });
    struct test_host *clients[] = { test_client_of(server), test_client_of(server) };
    struct recorder *uploads[2];
    server->bulk = true;
    const uint64_t start_ms = runtime_now_ms(test_runtime);
    for (size_t i = 0; i < 2; i++) {
        uploads[i] = test_open(server, &clients[i]->id, NULL);
        blob_release(test_send_random(uploads[i], 4 * MIB, i));
    }
    server->bulk = false;
    blob_release(test_send_random(test_open(server, &clients[0]->id, NULL), 4 * MIB, 3));
    AWAIT(test_accepted(clients[0], 1)->messages == 1);

    for (; stream_queued_bytes(uploads[0]->stream) > 3 * MIB; hosts_skip_time(10))
        hosts_turn();
    const size_t other_left = stream_queued_bytes(uploads[1]->stream);
    cr_assert(other_left > 3 * MIB - 64 * KIB && other_left < 3 * MIB + 64 * KIB);
    cr_assert_geq(runtime_now_ms(test_runtime) - start_ms, 2 * MIB / RATE * 950);
}
