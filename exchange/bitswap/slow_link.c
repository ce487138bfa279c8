#include "exchange/bitswap/slow_link.h"

#include "exchange/bitswap/client.h"

#include <sys/param.h>

enum {
    PERIOD_MS = 3000,
    GRACE_MS = 100,
    SLOW_BYTES = 3 * 56 * KIB, // in a period: 1 MiB would take over 18 s
    FAST_BYTES = 2 * SLOW_BYTES,
    THIN_WANTED_BYTES = 128 * KIB,
};

static uint64_t received_bytes(const struct partner *partner)
{
    return partner->engine->transport->received_bytes(partner);
}

static void start_period(struct partner *partner)
{
    partner->jam.seen_bytes = received_bytes(partner);
    partner->jam.has_had_grace = false;
    timer_start(&partner->jam.period, PERIOD_MS);
}

bool partner_is_thin(const struct partner *partner)
{
    return partner->source.limits.max_bytes == THIN_WANTED_BYTES;
}

// One message is enough to go by: the others are not seen until most of the first has come.
static bool is_jammed(const struct partner *partner, uint64_t period_bytes)
{
    return partner->jam.under_way > 0 && period_bytes > CHATTER_BYTES &&
           period_bytes < SLOW_BYTES &&
           runtime_now_ms(partner->engine->runtime) - partner->asking.message_ms >= PERIOD_MS;
}

static void end_period(struct timer *timer)
{
    struct partner *partner = CONTAINER_OF(timer, struct partner, jam.period);
    if (!partner_is_source(partner))
        return;
    const uint64_t received = received_bytes(partner); // counted afresh for each connection
    const uint64_t bytes = received - MIN(partner->jam.seen_bytes, received);
    uint64_t *max_bytes = &partner->source.limits.max_bytes;
    if (bytes >= FAST_BYTES) {
        *max_bytes = MAX_WANTED_BYTES;
    } else if (!partner_is_thin(partner) && is_jammed(partner, bytes)) {
        // If it is we who stood still, the rest is waiting in the socket.
        if (!partner->jam.has_had_grace) {
            partner->jam.has_had_grace = true;
            timer_start(timer, GRACE_MS);
            return;
        }
        *max_bytes = THIN_WANTED_BYTES;
        partner->asking.trickle_ms = runtime_now_ms(partner->engine->runtime);
        if (!partner->jam.sends_in_order)
            partner->engine->transport->hang_up(partner, "too slow to send several blocks at once");
    }
    if (partner->jam.under_way > 0 || partner_is_thin(partner))
        start_period(partner);
}

void partner_message_begun(struct partner *partner, bool sends_in_order)
{
    partner->jam.sends_in_order = sends_in_order;
    if (partner->jam.under_way++ == 0 && !partner_is_thin(partner))
        start_period(partner);
}

void partner_message_ended(struct partner *partner)
{
    partner->jam.under_way--;
}

void slow_link_init(struct partner *partner)
{
    timer_init(&partner->jam.period, partner->engine->runtime, end_period);
}

void slow_link_fini(struct partner *partner)
{
    timer_stop(&partner->jam.period);
}
