#include "exchange/bitswap/outbound.h"

#include "exchange/bitswap/server.h"

enum {
    CHECK_MS = 1000,
    IDLE_MS = 3000, // Helia resets a stream that is quiet for 5 s, and with it any late message
    STUCK_MS = 30000,
    STUCK_UNDER_PRESSURE_MS = 5000,
};

static void recount(struct bitswap_peer *peer, enum outbound outbound)
{
    struct engine *engine = peer->engine;
    struct outbound_state *state = &peer->outbounds[outbound];
    const size_t bytes = engine->transport->queued_bytes(peer, outbound);
    if (outbound == OUTBOUND_BLOCKS)
        engine->queued_bytes += bytes - state->queued_bytes;
    state->queued_bytes = bytes;
}

void bitswap_peer_drained(struct bitswap_peer *peer, enum outbound outbound)
{
    peer->outbounds[outbound].moved_ms = runtime_now_ms(peer->engine->runtime);
    recount(peer, outbound);
    server_resume(peer);
}

static void close_outbound(struct bitswap_peer *peer, enum outbound outbound)
{
    peer->engine->transport->close(peer, outbound);
    peer->outbounds[outbound].is_open = false;
    bitswap_peer_drained(peer, outbound);
}

static void check_outbounds(struct timer *timer)
{
    struct bitswap_peer *peer = CONTAINER_OF(timer, struct bitswap_peer, outbound_check);
    const struct engine *engine = peer->engine;
    const uint64_t stuck_ms = engine->waiting.count > 0 ? STUCK_UNDER_PRESSURE_MS : STUCK_MS;
    for (enum outbound outbound = 0; outbound < OUTBOUND_COUNT; outbound++) {
        const struct outbound_state *state = &peer->outbounds[outbound];
        if (!state->is_open)
            continue;
        const bool is_empty = state->queued_bytes == 0;
        if (runtime_now_ms(engine->runtime) - state->moved_ms < (is_empty ? IDLE_MS : stuck_ms)) {
            timer_start(timer, CHECK_MS);
            continue;
        }
        if (!is_empty)
            server_forget_wants(peer);
        close_outbound(peer, outbound);
    }
}

void outbounds_init(struct bitswap_peer *peer)
{
    timer_init(&peer->outbound_check, peer->engine->runtime, check_outbounds);
}

void outbounds_close(struct bitswap_peer *peer)
{
    for (enum outbound outbound = 0; outbound < OUTBOUND_COUNT; outbound++)
        close_outbound(peer, outbound);
    timer_stop(&peer->outbound_check);
}

void outbound_send(struct bitswap_peer *peer, enum outbound outbound, struct buffer *message,
                   const struct block *tail_or_null)
{
    if (message->length == 0)
        return;
    const struct engine *engine = peer->engine;
    struct outbound_state *state = &peer->outbounds[outbound];
    const size_t tail_bytes = tail_or_null != NULL ? tail_or_null->data.length : 0;
    uint8_t prefix[VARINT_MAX_BYTES];
    const size_t prefix_length = varint_encode(message->length + tail_bytes, prefix);
    engine->transport->write(peer, outbound, view_of(prefix, prefix_length), NULL);
    engine->transport->write(peer, outbound, buffer_view(message), NULL);
    if (tail_or_null != NULL)
        engine->transport->write(peer, outbound, tail_or_null->data, tail_or_null->backing);
    message->length = 0;

    if (state->queued_bytes == 0)
        state->moved_ms = runtime_now_ms(engine->runtime);
    state->is_open = true;
    recount(peer, outbound);
    if (!timer_is_running(&peer->outbound_check))
        timer_start(&peer->outbound_check, CHECK_MS);
}
