#include "exchange/p2p/mux/yamux.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

enum frame_type { FRAME_DATA, FRAME_WINDOW, FRAME_PING, FRAME_GO_AWAY };
enum frame_flag { FLAG_SYN = 1, FLAG_ACK = 2, FLAG_FIN = 4, FLAG_RST = 8 };
enum { GO_AWAY_PROTOCOL_ERROR = 1 };

// Credit goes back a quarter of the window at a time, so the sender always has most of it.
enum { UPDATES_PER_WINDOW = 4, ROUND_TRIP_SMOOTHING = 8 };

void yamux_init(struct yamux *session, const struct yamux_events *events, bool dialer)
{
    *session = (struct yamux){ .events = events, .next_id = dialer ? 1 : 2 };
}

void yamux_fini(struct yamux *session)
{
    buffer_fini(&session->control);
}

static void put_frame(struct yamux *session, enum frame_type type, unsigned flags, uint32_t id,
                      uint32_t length)
{
    const uint32_t words[] = { htobe32((uint32_t)type << 16 | flags), htobe32(id),
                               htobe32(length) };
    buffer_append(&session->control, view_of(words, sizeof words));
}

static struct yamux_frame parse_frame(const uint8_t header[static YAMUX_HEADER_BYTES])
{
    uint32_t words[3];
    memcpy(words, header, sizeof words);
    return (struct yamux_frame){ header[1], (uint16_t)be32toh(words[0]), be32toh(words[1]),
                                 be32toh(words[2]) };
}

// The ACK waits for our first words on the stream, so that they leave in one write.
static void put_stream_frame(struct yamux_stream *stream, enum frame_type type, unsigned flags,
                             uint32_t length)
{
    if (stream->needs_ack)
        put_frame(stream->session, FRAME_WINDOW, FLAG_ACK, stream->id, 0);
    stream->needs_ack = false;
    put_frame(stream->session, type, flags, stream->id, length);
}

static void add_stream(struct yamux *session, struct yamux_stream *stream, uint32_t id)
{
    stream->session = session;
    stream->id = id;
    stream->send_window = stream->receive_window = stream->window_size = YAMUX_INITIAL_WINDOW;
    table_add(&session->streams, &stream->entry, view_of(&stream->id, sizeof stream->id));
}

static void forget_stream(struct yamux_stream *stream)
{
    struct yamux *session = stream->session;
    table_remove(&session->streams, &stream->entry);
    list_remove(&stream->turn);
    list_remove(&stream->progressed);
    send_queue_drop(&stream->base.queue, stream->base.queue.length);
    if (session->receiving == stream)
        session->receiving = NULL;
    stream->session = NULL;
}

bool yamux_open(struct yamux *session, struct yamux_stream *stream)
{
    add_stream(session, stream, (uint32_t)session->next_id);
    put_frame(session, FRAME_WINDOW, FLAG_SYN, stream->id, 0);
    session->next_id += 2;
    return session->next_id <= UINT32_MAX;
}

void yamux_remove(struct yamux_stream *stream, enum muxer_code code)
{
    if (stream->session == NULL)
        return;
    if (!stream->base.fin_sent || !stream->base.fin_received)
        put_frame(stream->session, FRAME_WINDOW, FLAG_RST, stream->id, code);
    forget_stream(stream);
}

static uint32_t credit_of(const struct yamux_stream *stream)
{
    const uint32_t used = stream->window_size - stream->receive_window;
    return used - (uint32_t)MIN(used, stream->base.unconsumed_bytes);
}

static bool owes_credit(const struct yamux_stream *stream)
{
    return !stream->base.paused && !stream->base.fin_received &&
           credit_of(stream) >= stream->window_size / UPDATES_PER_WINDOW;
}

void yamux_update(struct yamux_stream *stream)
{
    struct yamux *session = stream->session;
    if (owes_credit(stream)) {
        put_stream_frame(stream, FRAME_WINDOW, 0, credit_of(stream));
        stream->receive_window += credit_of(stream);
        stream->filling_since_us = 0;
    }
    struct list *turns = &session->turns[stream->base.rank];
    if (stream->base.held || stream->base.queue.length == 0 || stream->send_window == 0)
        list_remove(&stream->turn);
    else if (stream->turn.list != turns)
        list_append(turns, &stream->turn);
    if (stream->base.finishing && !stream->base.fin_sent && !stream->base.held &&
        stream->base.queue.length == 0) {
        put_stream_frame(stream, FRAME_WINDOW, FLAG_FIN, 0);
        stream->base.fin_sent = true;
        list_append(&session->progressed, &stream->progressed);
    }
}

void yamux_widen(struct yamux_stream *stream)
{
    stream->window_size = MAX(stream->window_size, YAMUX_BULK_WINDOW);
    yamux_update(stream);
}

void yamux_write_ahead(struct yamux_stream *stream, struct view bytes)
{
    if (bytes.length == 0)
        return;
    put_stream_frame(stream, FRAME_DATA, 0, (uint32_t)bytes.length);
    buffer_append(&stream->session->control, bytes);
    stream->send_window -= MIN(stream->send_window, bytes.length);
}

static void write_control(struct yamux *session)
{
    if (session->control.length > 0)
        session->events->write(session, buffer_view(&session->control));
    session->control.length = 0;
}

static size_t write_data_frame(struct yamux_stream *stream, size_t max_bytes)
{
    struct yamux *session = stream->session;
    const size_t length = MIN(MIN(max_bytes, stream->base.queue.length), stream->send_window);
    put_stream_frame(stream, FRAME_DATA, 0, (uint32_t)length);
    write_control(session);
    for (size_t left = length; left > 0;) {
        const struct view piece = send_queue_front(&stream->base.queue, left);
        session->events->write(session, piece);
        send_queue_drop(&stream->base.queue, piece.length);
        left -= piece.length;
    }
    stream->send_window -= length;
    list_append(&session->progressed, &stream->progressed);
    yamux_update(stream);
    return length;
}

size_t yamux_produce(struct yamux *session, enum muxer_rank rank, size_t max_bytes)
{
    size_t written = 0;
    while (written < max_bytes && session->turns[rank].count > 0)
        written += write_data_frame(LIST_POP(&session->turns[rank], struct yamux_stream, turn),
                                    max_bytes - written);
    write_control(session);
    if (session->control.capacity > 4 * KIB)
        buffer_fini(&session->control);
    return written;
}

void yamux_ping(struct yamux *session, uint64_t now_us)
{
    if (session->ping_pending)
        return;
    session->ping_pending = true;
    session->ping_sent_us = now_us;
    put_frame(session, FRAME_PING, FLAG_SYN, 0, ++session->ping_id);
}

void yamux_go_away(struct yamux *session)
{
    put_frame(session, FRAME_GO_AWAY, 0, 0, session->go_away_code);
}

static void on_ping(struct yamux *session, struct yamux_frame frame, uint64_t now_us)
{
    if (frame.flags & FLAG_SYN) {
        put_frame(session, FRAME_PING, FLAG_ACK, 0, frame.length);
    } else if (session->ping_pending && frame.length == session->ping_id) {
        // Queues only ever add to a sample, so a lower one is believed at once.
        const uint64_t sample = MAX(now_us - session->ping_sent_us, 1);
        const uint64_t before = session->round_trip_us;
        session->round_trip_us = before == 0 || sample < before
                                     ? sample
                                     : before + (sample - before) / ROUND_TRIP_SMOOTHING;
        session->ping_pending = false;
    }
}

static bool on_syn(struct yamux *session, uint32_t id, struct error *error)
{
    if (id == 0 || id % 2 == session->next_id % 2 || session->receiving != NULL)
        return FAIL(error, STATUS_INVALID, "yamux: the peer may not open stream %u", id);
    struct yamux_stream *stream = session->events->accept(session);
    if (stream == NULL) {
        put_frame(session, FRAME_WINDOW, FLAG_RST, id, MUXER_OVER_LIMIT);
        return true;
    }
    add_stream(session, stream, id);
    stream->needs_ack = true;
    session->receiving = stream;
    return true;
}

static void end_frame(struct yamux *session)
{
    struct yamux_stream *stream = session->receiving;
    session->receiving = NULL;
    if (stream != NULL && (session->frame.flags & FLAG_FIN) && !stream->base.fin_received) {
        stream->base.fin_received = true;
        session->events->finished(stream);
    }
}

// Frames for streams that we have forgotten are normal, and dropped.
static bool on_stream_frame(struct yamux *session, struct yamux_frame frame, struct error *error)
{
    session->receiving = TABLE_FIND(&session->streams, view_of(&frame.id, sizeof frame.id),
                                    struct yamux_stream, entry);
    if ((frame.flags & FLAG_SYN) && !on_syn(session, frame.id, error))
        return false;
    struct yamux_stream *stream = session->receiving;
    if (frame.type == FRAME_DATA) {
        if (frame.length > (stream != NULL ? stream->receive_window : YAMUX_MAX_WINDOW))
            return FAIL(error, STATUS_INVALID, "yamux: the peer overran a stream's window");
        session->frame.length = frame.length;
    }
    if (stream != NULL && (frame.flags & FLAG_RST)) {
        forget_stream(stream);
        session->events->reset(stream, frame.type == FRAME_WINDOW ? frame.length : 0);
    } else if (stream != NULL && frame.type == FRAME_WINDOW) {
        stream->send_window += frame.length;
        yamux_update(stream);
    }
    if (session->frame.length == 0)
        end_frame(session);
    return true;
}

static bool on_header(struct yamux *session, uint64_t now_us, struct error *error)
{
    const struct yamux_frame frame = parse_frame(session->header);
    if (session->header[0] != 0 || frame.type > FRAME_GO_AWAY)
        return FAIL(error, STATUS_INVALID, "yamux: malformed frame");
    if (frame.type == FRAME_GO_AWAY)
        return frame.length == MUXER_NO_REASON
                   ? FAIL(error, STATUS_NOT_FOUND, "the peer closed the connection")
                   : FAIL(error, STATUS_NOT_FOUND, "the peer closed the connection with code %#x",
                          frame.length);
    if (frame.type == FRAME_PING) {
        on_ping(session, frame, now_us);
        return true;
    }
    session->frame = frame;
    session->frame.length = 0;
    return on_stream_frame(session, frame, error);
}

// A bulk window doubles when a quarter of it arrives within one round trip.
static void account_data(struct yamux_stream *stream, size_t length, uint64_t now_us)
{
    stream->receive_window -= (uint32_t)length;
    if (stream->filling_since_us == 0)
        stream->filling_since_us = now_us;
    if (!owes_credit(stream))
        return;
    if (stream->window_size >= YAMUX_BULK_WINDOW &&
        now_us - stream->filling_since_us < stream->session->round_trip_us)
        stream->window_size = MIN(2 * stream->window_size, YAMUX_MAX_WINDOW);
    yamux_update(stream);
}

static void on_data(struct yamux *session, struct view bytes, uint64_t now_us)
{
    struct yamux_stream *stream = session->receiving;
    session->frame.length -= (uint32_t)bytes.length;
    if (stream != NULL && !stream->base.fin_received) {
        account_data(stream, bytes.length, now_us);
        session->events->data(stream, bytes);
    }
    if (session->frame.length == 0)
        end_frame(session);
}

bool yamux_receive(struct yamux *session, struct view input, uint64_t now_us, struct error *error)
{
    while (input.length > 0) {
        const bool in_data = session->frame.length > 0;
        const size_t wanted =
            in_data ? session->frame.length : YAMUX_HEADER_BYTES - session->header_length;
        const struct view bytes = view_of(input.data, MIN(wanted, input.length));
        input = view_of(input.data + bytes.length, input.length - bytes.length);
        if (in_data) {
            on_data(session, bytes, now_us);
            continue;
        }
        memcpy(session->header + session->header_length, bytes.data, bytes.length);
        session->header_length = (session->header_length + bytes.length) % YAMUX_HEADER_BYTES;
        if (session->header_length == 0 && !on_header(session, now_us, error)) {
            if (error->status == STATUS_INVALID)
                session->go_away_code = GO_AWAY_PROTOCOL_ERROR;
            return false;
        }
    }
    return true;
}

struct yamux_stream *yamux_expected(const struct yamux *session, size_t *length)
{
    *length = session->frame.length;
    return session->receiving;
}
