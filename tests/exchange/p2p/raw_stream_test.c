// Streams without framing, and a whole connection inside one.
#include "exchange/p2p/host/connection.h"
#include "exchange/p2p/transport/stream_pipe.h"
#include "tests/exchange/p2p/test_hosts.h"
#include "tests/support/random.h"

TestSuite(raw_stream, .init = hosts_enter, .fini = hosts_leave, .timeout = 60);

static struct test_host *new_host(unsigned security)
{
    return test_host_new((struct host_options){ .security = security });
}

static void record_data(void *recorder, struct stream *stream, struct view bytes)
{
    (void)stream;
    buffer_append(&((struct recorder *)recorder)->received, bytes);
}

static void make_raw(void *context, struct stream *stream, struct blob *message)
{
    (void)message;
    struct recorder *recorder = context;
    recorder->messages++;
    recorder->events.message = NULL;
    recorder->events.data = record_data;
    stream_attach(stream, &recorder->events, recorder);
}

// Returns once all that the peer could send before it has arrived.
static void await_round_trip(const struct test_host *host)
{
    for (size_t i = 0; i < 2; i++) {
        connection_ping(test_connection_of(host));
        AWAIT(!test_muxer_of(host)->yamux.ping_pending);
    }
}

Test(raw_stream, follows_a_message_and_holds_the_sender_to_one_window_of_unconsumed_bytes)
{
    static uint8_t sent[3 * MIB];
    random_fill(&(struct random){ 1 }, sent, sizeof sent);
    struct test_host *server = new_host(0), *client = test_client_of(server);
    struct recorder *writer = test_open(client, &server->id, NULL);
    struct recorder *reader = test_accepted(server, 0);
    reader->events.message = make_raw;
    test_send(writer, view_of_string("header"));
    stream_write(writer->stream, view_of(sent, sizeof sent));
    stream_finish(writer->stream);

    for (size_t consumed = 0; !reader->finished;) {
        await_round_trip(server);
        const size_t held = reader->received.length - consumed;
        cr_assert_leq(held, YAMUX_INITIAL_WINDOW + SECURE_SCRATCH_BYTES);
        stream_consume(reader->stream, held / 4);
        consumed += held / 4;
    }
    cr_assert_eq(reader->messages, 1);
    cr_assert(view_equal(buffer_view(&reader->received), view_of(sent, sizeof sent)));
}

// Each end of the outer stream belongs to the same host as the inner connection on it, so the two
// share their buffers. Afterwards, new streams use the inner one.
static void nest(struct test_host *client, struct test_host *server)
{
    struct recorder *ends[] = { test_open(client, &server->id, NULL), NULL };
    ends[1] = test_accepted(server, server->accepted.count);
    AWAIT(ends[0]->opened);
    const size_t before = client->host->connections.count;
    connection_over_pipe(client->host, stream_pipe_new(test_runtime, ends[0]->stream),
                         &server->address, &server->id);
    connection_over_pipe(server->host, stream_pipe_new(test_runtime, ends[1]->stream),
                         &client->address, NULL);
    ends[0]->stream = ends[1]->stream = NULL;
    AWAIT(client->host->connections.count > before && server->host->connections.count > before);
}

Test(raw_stream, carries_connections_two_deep_both_ways_at_once)
{
    for (unsigned security = SECURITY_TLS; security <= SECURITY_NOISE; security++) {
        struct test_host *server = new_host(security), *client = test_client_of(server);
        nest(client, server);
        nest(client, server);
        client->bulk = server->bulk = true;
        struct recorder *ends[] = { test_open(client, &server->id, NULL), NULL };
        ends[1] = test_accepted(server, 2);
        struct blob *sent[] = { test_send_random(ends[0], 3 * MIB, 1),
                                test_send_random(ends[1], 3 * MIB, 2) };
        for (size_t i = 0; i < 2; i++) {
            AWAIT(ends[1 - i]->messages == 1);
            cr_assert(view_equal(buffer_view(&ends[1 - i]->received), blob_view(sent[i])));
            blob_release(sent[i]);
        }
        LIST_EACH (struct connection, connection, &server->host->connections, link)
            cr_assert_gt(connection->muxer->bytes_received, 3 * MIB);
    }
}

Test(raw_stream, an_inner_connection_ends_with_the_outer_but_not_the_reverse)
{
    struct test_host *server = new_host(0), *client = test_client_of(server);
    nest(client, server);
    connection_fail(CONTAINER_OF(list_last(&client->host->connections), struct connection, link),
                    "enough");
    AWAIT(server->host->connections.count == 1 && test_connection_of(server)->streams.count == 0);
    cr_assert_eq(server->disconnects + client->disconnects, 0);

    nest(client, server);
    const struct recorder *stream = test_open(client, &server->id, NULL);
    AWAIT(stream->opened);
    connection_fail(test_connection_of(client), "the outer one is lost");
    AWAIT(client->disconnects == 1 && server->disconnects == 1);
    assert_contains(stream->error.message, "the outer one is lost");
}
