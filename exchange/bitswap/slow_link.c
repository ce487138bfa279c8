#include "exchange/bitswap/slow_link.h"

#include "exchange/bitswap/client.h"

#include <sys/param.h>

enum {
    PERIOD_MS = 3000,
    GRACE_MS = 100,
    SLOW_BYTES = 3 * 56 * KIB, // in a period: 1 MiB would take over 18 s
    FAST_BYTES = 2 * SLOW_BYTES,
    SLOW_LINK_WANTED_BYTES = 128 * KIB,
};

static uint64_t received_bytes(const struct bitswap_peer *peer)
{
    return peer->engine->transport->received_bytes(peer);
}

static void start_period(struct bitswap_peer *peer)
{
    peer->slow_link.seen_bytes = received_bytes(peer);
    peer->slow_link.has_had_grace = false;
    timer_start(&peer->slow_link.period, PERIOD_MS);
}

bool slow_link_is_slow(const struct bitswap_peer *peer)
{
    return peer->source.limits.max_bytes == SLOW_LINK_WANTED_BYTES;
}

// One message is enough to go by: the others are not seen until most of the first has come.
static bool is_too_slow(const struct bitswap_peer *peer, uint64_t period_bytes)
{
    return peer->slow_link.under_way > 0 && period_bytes > CONTROL_BYTES &&
           period_bytes < SLOW_BYTES &&
           runtime_now_ms(peer->engine->runtime) - peer->client.message_ms >= PERIOD_MS;
}

static void end_period(struct timer *timer)
{
    struct bitswap_peer *peer = CONTAINER_OF(timer, struct bitswap_peer, slow_link.period);
    if (!bitswap_peer_is_source(peer))
        return;
    const uint64_t received = received_bytes(peer); // counted afresh for each connection
    const uint64_t bytes = received - MIN(peer->slow_link.seen_bytes, received);
    uint64_t *max_bytes = &peer->source.limits.max_bytes;
    if (bytes >= FAST_BYTES) {
        *max_bytes = MAX_WANTED_BYTES;
    } else if (!slow_link_is_slow(peer) && is_too_slow(peer, bytes)) {
        // If it is we who stood still, the rest is waiting in the socket.
        if (!peer->slow_link.has_had_grace) {
            peer->slow_link.has_had_grace = true;
            timer_start(timer, GRACE_MS);
            return;
        }
        *max_bytes = SLOW_LINK_WANTED_BYTES;
        peer->client.received_ms = runtime_now_ms(peer->engine->runtime);
        if (!peer->slow_link.sends_in_order)
            peer->engine->transport->disconnect(peer, "too slow to send several blocks at once");
    }
    if (peer->slow_link.under_way > 0 || slow_link_is_slow(peer))
        start_period(peer);
}

void bitswap_peer_message_begun(struct bitswap_peer *peer, bool sends_in_order)
{
    peer->slow_link.sends_in_order = sends_in_order;
    if (peer->slow_link.under_way++ == 0 && !slow_link_is_slow(peer))
        start_period(peer);
}

void bitswap_peer_message_ended(struct bitswap_peer *peer)
{
    peer->slow_link.under_way--;
}

void slow_link_init(struct bitswap_peer *peer)
{
    timer_init(&peer->slow_link.period, peer->engine->runtime, end_period);
}

void slow_link_fini(struct bitswap_peer *peer)
{
    timer_stop(&peer->slow_link.period);
}
