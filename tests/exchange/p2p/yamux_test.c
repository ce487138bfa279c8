#include "exchange/p2p/mux/yamux.h"

#include "tests/support/random.h"
#include "tests/support/shell.h"

#include <sys/param.h>

#define FRAME(type, flags, id, length) 0, type, 0, flags, 0, 0, 0, id, 0, 0, 0, length
enum { DATA, WINDOW, PING, GO_AWAY };
enum { SYN = 1, ACK = 2, FIN = 4, RST = 8 };

struct end {
    struct yamux session;
    struct yamux_stream streams[4];
    size_t stream_count;
    struct buffer wire, log;
    bool counts_only;
    size_t received;
};

static struct end ends[2]; // the dialer, the listener
static struct error error;

static struct end *end_of(struct yamux *session)
{
    return CONTAINER_OF(session, struct end, session);
}

static struct yamux_stream *on_accept(struct yamux *session)
{
    struct end *end = end_of(session);
    return end->stream_count < COUNT_OF(end->streams) ? &end->streams[end->stream_count++] : NULL;
}

static void on_data(struct yamux_stream *stream, struct view bytes)
{
    struct end *end = end_of(stream->session);
    end->received += bytes.length;
    if (!end->counts_only)
        buffer_append(&end->log, bytes);
}

static void on_finished(struct yamux_stream *stream)
{
    buffer_printf(&end_of(stream->session)->log, "[fin %u]", stream->id);
}

static void on_reset(struct yamux_stream *stream, uint32_t code)
{
    buffer_printf(&ends[1].log, "[reset %u: %u]", stream->id, code);
}

static void on_write(struct yamux *session, struct view bytes)
{
    buffer_append(&end_of(session)->wire, bytes);
}

static void start_over(void)
{
    static const struct yamux_events events = { on_accept, on_data, on_finished, on_reset,
                                                on_write };
    for (size_t i = 0; i < 2; i++) {
        for (size_t j = 0; j < ends[i].stream_count; j++)
            yamux_remove(&ends[i].streams[j], MUXER_NO_REASON);
        yamux_fini(&ends[i].session);
        buffer_fini(&ends[i].wire);
        buffer_fini(&ends[i].log);
        ends[i] = (struct end){ 0 };
        yamux_init(&ends[i].session, &events, i == 0);
    }
}

TestSuite(yamux, .init = start_over, .fini = start_over, .timeout = 60);

static bool feed(const uint8_t *bytes, size_t length)
{
    return yamux_receive(&ends[1].session, view_of(bytes, length), 1, &error);
}

static void transfer(size_t from, size_t max_bytes, uint64_t now_us)
{
    yamux_produce(&ends[from].session, MUXER_ORDINARY, max_bytes);
    yamux_produce(&ends[from].session, MUXER_BULK, max_bytes);
    cr_assert(
        yamux_receive(&ends[1 - from].session, buffer_view(&ends[from].wire), now_us, &error));
    ends[from].wire.length = 0;
}

static struct yamux_stream *open_stream(enum muxer_rank rank, const char *text)
{
    struct yamux_stream *stream = on_accept(&ends[0].session);
    cr_assert(yamux_open(&ends[0].session, stream));
    stream->base.rank = rank;
    send_queue_copy(&stream->base.queue, view_of_string(text));
    yamux_update(stream);
    return stream;
}

Test(yamux, reads_the_same_wherever_the_input_is_cut)
{
    // clang-format off
    static const uint8_t input[] = {
        FRAME(WINDOW, SYN, 1, 0),
        FRAME(DATA, 0, 1, 2), 'a', 'b',
        FRAME(PING, SYN, 0, 77),
        FRAME(DATA, SYN | FIN, 3, 1), 'c',
        FRAME(DATA, 0, 3, 1), '!', // after its FIN
        FRAME(DATA, 0, 9, 1), '!', // never opened
        FRAME(WINDOW, RST, 1, 5),
        FRAME(DATA, FIN, 1, 1), '!',
    };
    // clang-format on
    static const uint8_t pong[] = { FRAME(PING, ACK, 0, 77) };
    for (size_t cut = 0; cut <= sizeof input; cut++) {
        start_over();
        cr_assert(feed(input, cut) && feed(input + cut, sizeof input - cut));
        cr_assert_str_eq(buffer_string(&ends[1].log), "abc[fin 3][reset 1: 5]");
        cr_assert(view_equal(buffer_view(&ends[1].session.control), view_of(pong, sizeof pong)));
    }
}

Test(yamux, the_ack_the_echo_and_a_bulk_window_leave_together)
{
    static const uint8_t syn[] = { FRAME(WINDOW, SYN, 1, 0) };
    // clang-format off
    static const uint8_t reply[] = {
        FRAME(WINDOW, ACK, 1, 0),
        FRAME(DATA, 0, 1, 1), 'e',
        0, WINDOW, 0, 0, 0, 0, 0, 1, 0, 0x7c, 0, 0,
    };
    // clang-format on
    cr_assert(feed(syn, sizeof syn));
    cr_assert_eq(ends[1].session.control.length, 0);
    yamux_write_ahead(ends[1].streams, view_of_string("e"));
    yamux_widen(ends[1].streams);
    yamux_produce(&ends[1].session, MUXER_ORDINARY, 0);
    cr_assert(view_equal(buffer_view(&ends[1].wire), view_of(reply, sizeof reply)));
}

Test(yamux, breaking_the_protocol_ends_the_session)
{
    static const struct {
        uint8_t input[2 * YAMUX_HEADER_BYTES];
        const char *reason;
        uint8_t go_away_code;
    } cases[] = {
        { { 1 }, "malformed", 1 },
        { { FRAME(4, 0, 0, 0) }, "malformed", 1 },
        { { FRAME(WINDOW, SYN, 2, 0) }, "may not open stream 2", 1 },
        { { FRAME(WINDOW, SYN, 1, 0), FRAME(WINDOW, SYN, 1, 0) }, "may not open stream 1", 1 },
        { { 0, DATA, 0, SYN, 0, 0, 0, 1, 0, 4, 0, 1 }, "overran", 1 },
        { { FRAME(GO_AWAY, 0, 0, 2) }, "closed the connection with code 0x2", 0 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start_over();
        cr_assert_not(feed(cases[i].input, sizeof cases[i].input));
        assert_contains(error.message, cases[i].reason);
        const uint8_t go_away[] = { FRAME(GO_AWAY, 0, 0, cases[i].go_away_code) };
        yamux_go_away(&ends[1].session);
        cr_assert(
            view_equal(buffer_view(&ends[1].session.control), view_of(go_away, sizeof go_away)));
    }
}

Test(yamux, random_frames_are_survived)
{
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct random random = { seed };
        start_over();
        bool alive = true;
        for (size_t i = 0; i < 200 && alive; i++) {
            const uint8_t type = (uint8_t)random_below(&random, 3);
            const uint8_t flags = random_next(&random) & (random_chance(&random, 30) ? 15 : 6);
            const uint8_t id = (uint8_t)(1 + 2 * random_below(&random, 8));
            const uint8_t length = (uint8_t)random_below(&random, 4);
            const uint8_t frame[YAMUX_HEADER_BYTES + 4] = { FRAME(type, flags, id, length) };
            alive = feed(frame, YAMUX_HEADER_BYTES + (type == DATA ? length : 0));
            cr_assert_leq(table_count(&ends[1].session.streams), COUNT_OF(ends[1].streams));
        }
    }
}

Test(yamux, streams_of_a_rank_take_turns_and_fin_follows_the_data)
{
    open_stream(MUXER_BULK, "aaaa")->base.finishing = true;
    open_stream(MUXER_BULK, "bbbb");
    struct yamux_stream *held = open_stream(MUXER_ORDINARY, "held");
    held->base.held = held->base.finishing = true;
    yamux_update(held);
    transfer(0, 2, 1);
    open_stream(MUXER_ORDINARY, "!");
    for (size_t i = 0; i < 4; i++)
        transfer(0, 2, 1);
    cr_assert_str_eq(buffer_string(&ends[1].log), "aa!bbaa[fin 1]bb");
}

// Each round is one round trip, in which the sender uses all its window.
static size_t bytes_in_last_round(bool widened, bool paused, uint64_t round_trip_us,
                                  uint64_t us_per_mib)
{
    struct blob *data = blob_new(MIB);
    memset(data->data, 0, MIB);
    start_over();
    ends[1].counts_only = true;
    struct yamux_stream *stream = open_stream(MUXER_BULK, "");
    for (size_t i = 0; i < 200; i++)
        send_queue_share(&stream->base.queue, blob_view(data), data);
    blob_release(data);
    uint64_t now_us = 1;
    yamux_ping(&ends[1].session, now_us);
    transfer(1, 0, now_us);
    transfer(0, 0, now_us += round_trip_us);
    cr_assert_eq(ends[1].session.round_trip_us, round_trip_us);
    if (widened)
        yamux_widen(ends[1].streams);
    ends[1].streams->base.paused = paused;
    for (size_t round = 0; round < 3; round++) {
        ends[1].received = 0;
        transfer(1, 0, now_us += round_trip_us);
        yamux_update(stream);
        while (stream->send_window > 0)
            transfer(0, MIB / 4, now_us += us_per_mib / 4);
    }
    return ends[1].received;
}

Test(yamux, a_bulk_window_grows_only_while_it_limits_the_sender)
{
    cr_assert_geq(bytes_in_last_round(true, false, 50000, 3000), 24 * MIB);
    cr_assert_eq(ends[1].streams->window_size, YAMUX_MAX_WINDOW);
    cr_assert_eq(bytes_in_last_round(true, false, 1000, 3000), YAMUX_BULK_WINDOW);
    cr_assert_eq(bytes_in_last_round(false, false, 50000, 3000), YAMUX_INITIAL_WINDOW);
    cr_assert_eq(bytes_in_last_round(true, true, 50000, 3000), 0);
}
