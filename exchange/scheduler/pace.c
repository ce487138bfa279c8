#include "exchange/scheduler/pace.h"

#include <sys/param.h>

enum {
    INITIAL_WINDOW_BYTES = 1 << 20,
    MAX_WINDOW_BYTES = 64 << 20,
    SLACK_US = 80000, // covers a peer's disk, its batching delays and our own busy turns
    MIN_STALL_TIMEOUT_US = 1000000,
    MAX_STALL_TIMEOUT_US = 10000000,
};

uint64_t smoothed(uint64_t average, uint64_t sample)
{
    return average == 0 ? sample : (3 * average + sample) / 4;
}

struct pace pace_initial(void)
{
    return (struct pace){ .window_bytes = INITIAL_WINDOW_BYTES };
}

static void note_latency(struct pace *pace, const struct pace_mark *mark, uint64_t now_us)
{
    pace->last_latency_us = MAX(now_us - mark->asked_us, 1);
    pace->last_requests_ahead = mark->requests_ahead;
    pace->measured_us = now_us;
}

void pace_delivered(struct pace *pace, const struct pace_mark *mark, uint64_t bytes,
                    uint64_t now_us)
{
    note_latency(pace, mark, now_us);
    const uint64_t latency_us = pace->last_latency_us;
    pace->delivered_bytes += bytes;
    pace->latency_us = smoothed(pace->latency_us, latency_us);
    // The base also rises, or a source that has slowed would be left with the smallest window.
    if (pace->base_us == 0 || latency_us < pace->base_us || mark->requests_ahead <= 1)
        pace->base_us = smoothed(pace->base_us, latency_us);

    // Delivering little is a sign of a slow source only if it also took long: we may have had
    // little to ask. Until the link is full, the window more than doubles with each round trip.
    const uint64_t target_us = 2 * pace->base_us + SLACK_US;
    const uint64_t fitting =
        (pace->delivered_bytes - mark->delivered_bytes) * target_us / latency_us;
    if (fitting > pace->window_bytes)
        pace->window_bytes = MIN(fitting, MIN(pace->window_bytes + 4 * bytes, MAX_WINDOW_BYTES));
    else if (latency_us > target_us)
        pace->window_bytes = smoothed(pace->window_bytes, fitting);
}

void pace_overdue(struct pace *pace, const struct pace_mark *mark, uint64_t now_us)
{
    note_latency(pace, mark, now_us);
    pace->latency_us = MAX(pace->latency_us, pace->last_latency_us);
    pace->window_bytes -= pace->window_bytes / 4;
}

uint64_t pace_forecast_us(const struct pace *pace, size_t requests_ahead)
{
    return MAX(pace->last_latency_us * (requests_ahead + 1) / (pace->last_requests_ahead + 1),
               MAX(pace->last_latency_us, pace->latency_us));
}

uint64_t pace_stall_timeout_us(const struct pace *pace)
{
    return MIN(MAX(3 * pace->latency_us, MIN_STALL_TIMEOUT_US), MAX_STALL_TIMEOUT_US);
}
