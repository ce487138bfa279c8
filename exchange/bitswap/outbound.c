#include "exchange/bitswap/outbound.h"

#include "exchange/bitswap/server.h"

enum {
    CHECK_MS = 1000,
    IDLE_MS = 3000, // Helia resets a stream that is quiet for 5 s, and with it any late message
    STUCK_MS = 30000,
    STUCK_UNDER_PRESSURE_MS = 5000,
};

static void recount(struct partner *partner, enum lane lane)
{
    struct engine *engine = partner->engine;
    struct lane_state *state = &partner->lanes[lane];
    const size_t bytes = engine->transport->queued_bytes(partner, lane);
    if (lane == LANE_BLOCKS)
        engine->queued_bytes += bytes - state->queued_bytes;
    state->queued_bytes = bytes;
}

void partner_lane_drained(struct partner *partner, enum lane lane)
{
    partner->lanes[lane].moved_ms = runtime_now_ms(partner->engine->runtime);
    recount(partner, lane);
    server_resume(partner);
}

static void close_lane(struct partner *partner, enum lane lane)
{
    partner->engine->transport->close(partner, lane);
    partner->lanes[lane].is_open = false;
    partner_lane_drained(partner, lane);
}

static void check_lanes(struct timer *timer)
{
    struct partner *partner = CONTAINER_OF(timer, struct partner, lane_check);
    const struct engine *engine = partner->engine;
    const uint64_t stuck_ms = engine->starved.count > 0 ? STUCK_UNDER_PRESSURE_MS : STUCK_MS;
    for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
        const struct lane_state *state = &partner->lanes[lane];
        if (!state->is_open)
            continue;
        const bool is_empty = state->queued_bytes == 0;
        if (runtime_now_ms(engine->runtime) - state->moved_ms < (is_empty ? IDLE_MS : stuck_ms)) {
            timer_start(timer, CHECK_MS);
            continue;
        }
        if (!is_empty)
            server_forget_wants(partner);
        close_lane(partner, lane);
    }
}

void lanes_init(struct partner *partner)
{
    timer_init(&partner->lane_check, partner->engine->runtime, check_lanes);
}

void lanes_close(struct partner *partner)
{
    for (enum lane lane = 0; lane < LANE_COUNT; lane++)
        close_lane(partner, lane);
    timer_stop(&partner->lane_check);
}

void lane_send(struct partner *partner, enum lane lane, struct buffer *message,
               const struct block *tail_or_null)
{
    if (message->length == 0)
        return;
    const struct engine *engine = partner->engine;
    struct lane_state *state = &partner->lanes[lane];
    const size_t tail_bytes = tail_or_null != NULL ? tail_or_null->data.length : 0;
    uint8_t prefix[VARINT_MAX_BYTES];
    const size_t prefix_length = varint_encode(message->length + tail_bytes, prefix);
    engine->transport->write(partner, lane, view_of(prefix, prefix_length), NULL);
    engine->transport->write(partner, lane, buffer_view(message), NULL);
    if (tail_or_null != NULL)
        engine->transport->write(partner, lane, tail_or_null->data, tail_or_null->backing);
    message->length = 0;

    if (state->queued_bytes == 0)
        state->moved_ms = runtime_now_ms(engine->runtime);
    state->is_open = true;
    recount(partner, lane);
    if (!timer_is_running(&partner->lane_check))
        timer_start(&partner->lane_check, CHECK_MS);
}
