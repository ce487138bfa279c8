// The state machines under every stream: multistream-select, the cutting of messages, and yamux.
#include "exchange/p2p/host/message_reader.h"
#include "exchange/p2p/mux/yamux.h"
#include "exchange/p2p/security/multistream.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

enum { MAX_MESSAGE_BYTES = 300 };

static const char *const protocols[] = { "/first", "/second", NULL };

static const char *know_second(void *context, struct view protocol)
{
    (void)context;
    return view_equal(protocol, view_of_string(protocols[1])) ? protocols[1] : NULL;
}

// Negotiates, then reads messages. The transcript has its replies, the outcome and those messages.
static bool negotiate(struct view input, uint8_t role, size_t piece_bytes,
                      struct buffer *transcript)
{
    struct multistream select = { 0 };
    struct message_reader reader = { 0 };
    struct error error;
    if (role > 0)
        multistream_propose(&select, protocols, role == 2, transcript);
    bool ok = true;
    while (ok && input.length > 0) {
        struct view piece = take_up_to(&input, piece_bytes);
        ok = multistream_receive(&select, &piece, know_second, NULL, transcript, &error);
        REQUIRE(select.partial.length <= MULTISTREAM_MAX_TOKEN_BYTES + VARINT_MAX_BYTES);
        REQUIRE(select.refusals <= MULTISTREAM_MAX_PROPOSALS);
        while (ok && piece.length > 0) {
            REQUIRE(select.agreed == protocols[1] || (role > 0 && select.agreed == protocols[0]));
            struct blob *message = NULL;
            ok = message_reader_take(&reader, &piece, MAX_MESSAGE_BYTES, &message, &error);
            REQUIRE(message == NULL || message->length <= MAX_MESSAGE_BYTES);
            if (message != NULL)
                buffer_append_prefixed(transcript, blob_view(message));
            blob_release(message);
        }
    }
    buffer_printf(transcript, "%s", ok ? "" : error.message);
    message_reader_fini(&reader);
    multistream_fini(&select);
    return ok && select.agreed != NULL;
}

// The role, the size of the pieces, then the peer's bytes. How they are cut must make no
// difference.
static bool run_multistream(struct view input)
{
    const uint8_t role = take_byte(&input) % 3;
    const size_t piece_bytes = 1U + take_byte(&input);
    struct buffer whole = { 0 }, pieces = { 0 };
    const bool agreed = negotiate(input, role, SIZE_MAX, &whole);
    REQUIRE(negotiate(input, role, piece_bytes, &pieces) == agreed);
    REQUIRE(view_equal(buffer_view(&whole), buffer_view(&pieces)));
    buffer_fini(&whole);
    buffer_fini(&pieces);
    return agreed;
}

static void seed_multistream(struct seeds *seeds)
{
    // An acceptance is the same bytes as its proposal.
    for (uint8_t role = 0; role < 3; role++) {
        buffer_append_big_endian(&seeds->draft, 2, role * 256U + 2);
        multistream_propose(&(struct multistream){ 0 }, protocols, false, &seeds->draft);
        buffer_append_prefixed(&seeds->draft, LITERAL("/second\n"));
        buffer_append_prefixed(&seeds->draft, LITERAL("message"));
        seeds_add_draft(seeds);
    }
}

const struct fuzz_target multistream_target = { "multistream", run_multistream, seed_multistream };

// Two yamux sessions talk to each other as the input says, and it may add bytes of its own. Until
// it does, neither may find fault with the other. Each step is three bytes: what, where and how
// much.
enum step {
    STEP_OPEN,
    STEP_WRITE,
    STEP_FINISH,
    STEP_REMOVE,
    STEP_PAUSE,
    STEP_HOLD,
    STEP_WIDEN,
    STEP_PING,
    STEP_DELIVER,
    STEP_FORGE,
    STEP_KINDS,
};

enum { MAX_STEPS = 128, MAX_STREAMS = 4, WRITE_UNIT_BYTES = 2 * KIB };

struct tracked_stream {
    struct yamux_stream stream;
    uint64_t written, received;
    bool saw_end;
};

struct end {
    struct yamux session;
    struct end *other;
    struct tracked_stream *streams[MAX_STREAMS];
    struct buffer wire; // produced, and not yet delivered
    bool was_lied_to;
};

static struct end *end_of(struct yamux *session)
{
    return CONTAINER_OF(session, struct end, session);
}

static struct yamux_stream *on_accept(struct yamux *session)
{
    struct tracked_stream **streams = end_of(session)->streams;
    for (size_t i = 0; i < MAX_STREAMS; i++)
        if (streams[i] == NULL)
            return &(streams[i] = NEW(struct tracked_stream))->stream;
    return NULL;
}

// NULL if it is gone, or if what was sent is no guide to what arrives.
static const struct tracked_stream *far_side_of(const struct yamux_stream *stream)
{
    const struct end *end = end_of(stream->session);
    for (size_t i = 0; i < MAX_STREAMS && !end->was_lied_to; i++)
        if (end->other->streams[i] != NULL && end->other->streams[i]->stream.id == stream->id)
            return end->other->streams[i];
    return NULL;
}

static void on_data(struct yamux_stream *stream, struct view bytes)
{
    struct tracked_stream *tracked = CONTAINER_OF(stream, struct tracked_stream, stream);
    const struct tracked_stream *sender = far_side_of(stream);
    tracked->received += bytes.length;
    REQUIRE(!tracked->saw_end && (sender == NULL || tracked->received <= sender->written));
    REQUIRE(stream->receive_window <= stream->window_size);
    REQUIRE(stream->window_size <= YAMUX_MAX_WINDOW);
}

static void on_finished(struct yamux_stream *stream)
{
    struct tracked_stream *tracked = CONTAINER_OF(stream, struct tracked_stream, stream);
    const struct tracked_stream *sender = far_side_of(stream);
    REQUIRE(!tracked->saw_end && (sender == NULL || tracked->received == sender->written));
    tracked->saw_end = true;
}

static void on_reset(struct yamux_stream *stream, uint32_t code)
{
    (void)code;
    REQUIRE(stream->session == NULL && stream->base.queue.length == 0);
}

static void on_write(struct yamux *session, struct view bytes)
{
    buffer_append(&end_of(session)->wire, bytes);
}

static void remove_stream(struct tracked_stream **tracked)
{
    if (*tracked != NULL)
        yamux_remove(&(*tracked)->stream, MUXER_NO_REASON);
    free(*tracked);
    *tracked = NULL;
}

static void change_stream(struct tracked_stream *tracked, enum step step, uint8_t amount,
                          struct blob *zeroes)
{
    struct yamux_stream *stream = &tracked->stream;
    if (step == STEP_WRITE && !stream->base.finishing && amount > 0) {
        const size_t length = amount % 2 ? amount : (size_t)amount * WRITE_UNIT_BYTES;
        send_queue_share(&stream->base.queue, view_of(zeroes->data, length), zeroes);
        tracked->written += length;
    }
    stream->base.finishing |= step == STEP_FINISH;
    stream->base.paused ^= step == STEP_PAUSE;
    stream->base.held ^= step == STEP_HOLD;
    if (step == STEP_WIDEN) {
        stream->base.rank = MUXER_BULK;
        yamux_widen(stream);
    }
    yamux_update(stream);
}

static bool deliver(struct end *end, uint8_t amount, uint64_t now_us)
{
    const size_t max_bytes = (size_t)amount * WRITE_UNIT_BYTES;
    for (enum muxer_rank rank = MUXER_ORDINARY; rank < MUXER_RANKS; rank++)
        REQUIRE(yamux_produce(&end->session, rank, max_bytes) <= max_bytes);
    struct view rest = buffer_view(&end->wire);
    const struct view piece = take_up_to(&rest, amount % 2 ? amount : SIZE_MAX);
    struct error error;
    const bool ok = yamux_receive(&end->other->session, piece, now_us, &error);
    REQUIRE(ok || end->was_lied_to);
    buffer_drop_front(&end->wire, piece.length);
    return ok;
}

static bool take_step(struct end ends[static 2], struct view *input, uint64_t now_us,
                      struct blob *zeroes)
{
    const enum step step = take_byte(input) % STEP_KINDS;
    const uint8_t where = take_byte(input), amount = take_byte(input);
    struct end *end = &ends[where % 2];
    struct tracked_stream **tracked = &end->streams[where / 2 % MAX_STREAMS];
    if (step == STEP_DELIVER)
        return deliver(end, amount, now_us);
    if (step == STEP_FORGE) {
        buffer_append(&end->wire, take_up_to(input, amount));
        ends[0].was_lied_to = ends[1].was_lied_to = true;
    } else if (step == STEP_PING) {
        yamux_ping(&end->session, now_us);
    } else if (step == STEP_REMOVE) {
        remove_stream(tracked);
    } else if (step == STEP_OPEN && *tracked == NULL) {
        *tracked = NEW(struct tracked_stream);
        REQUIRE(yamux_open(&end->session, &(*tracked)->stream));
    } else if (*tracked != NULL && (*tracked)->stream.session != NULL) {
        change_stream(*tracked, step, amount, zeroes);
    }
    return true;
}

static bool run_yamux(struct view input)
{
    static const struct yamux_events events = { on_accept, on_data, on_finished, on_reset,
                                                on_write };
    static struct blob *zeroes;
    const size_t most_bytes = UINT8_MAX * WRITE_UNIT_BYTES;
    if (zeroes == NULL)
        zeroes = blob_adopt(memory_zeroed(most_bytes, 1), most_bytes, free);
    struct end ends[2] = { { .other = &ends[1] }, { .other = &ends[0] } };
    yamux_init(&ends[0].session, &events, true);
    yamux_init(&ends[1].session, &events, false);
    bool ok = true;
    for (uint64_t now_us = 1; ok && input.length > 0 && now_us <= MAX_STEPS; now_us++)
        ok = take_step(ends, &input, now_us, zeroes);
    for (struct end *end = ends; end < ends + 2; end++) {
        for (size_t i = 0; i < MAX_STREAMS; i++)
            remove_stream(&end->streams[i]);
        REQUIRE(table_count(&end->session.streams) == 0 && end->session.progressed.count == 0);
        yamux_fini(&end->session);
        buffer_fini(&end->wire);
    }
    return ok;
}

static void seed_yamux(struct seeds *seeds)
{
    static const uint8_t honest[][3] = {
        { STEP_OPEN, 0, 0 },      { STEP_WRITE, 0, 200 },  { STEP_PING, 0, 0 },
        { STEP_DELIVER, 0, 254 }, { STEP_WIDEN, 1, 0 },    { STEP_FINISH, 0, 0 },
        { STEP_DELIVER, 1, 2 },   { STEP_DELIVER, 0, 17 }, { STEP_DELIVER, 0, 254 },
        { STEP_REMOVE, 1, 0 },    { STEP_DELIVER, 1, 2 },
    };
    seeds->add(seeds, view_of(honest, sizeof honest));
    struct yamux session;
    yamux_init(&session, NULL, true);
    yamux_ping(&session, 1);
    buffer_append(&seeds->draft, view_of(honest, 5 * sizeof honest[0]));
    buffer_append(&seeds->draft, view_of((uint8_t[]){ STEP_FORGE, 0, YAMUX_HEADER_BYTES }, 3));
    buffer_append(&seeds->draft, buffer_view(&session.control));
    buffer_append(&seeds->draft, view_of((uint8_t[]){ STEP_DELIVER, 0, 2 }, 3));
    seeds_add_draft(seeds);
    yamux_fini(&session);
}

const struct fuzz_target yamux_target = { "yamux", run_yamux, seed_yamux };
