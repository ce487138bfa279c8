// How fast a source answers, and so how many bytes to keep asked of it: enough to fill the link
// twice over, and no more, so that work stays free to go to whichever source is ready for it.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct pace {
    uint64_t window_bytes;
    uint64_t delivered_bytes;
    uint64_t base_us;    // the latency of a request with none ahead of it; 0 until measured
    uint64_t latency_us; // smoothed, queueing included
    uint64_t last_latency_us;
    uint32_t last_requests_ahead;
    uint64_t measured_us;
};

// The state of things when a request left.
struct pace_mark {
    uint64_t asked_us;
    uint64_t delivered_bytes;
    uint32_t requests_ahead;
};

struct pace pace_initial(void);
void pace_delivered(struct pace *pace, const struct pace_mark *mark, uint64_t bytes,
                    uint64_t now_us);
// The request was still unanswered when another source had to stand in.
void pace_overdue(struct pace *pace, const struct pace_mark *mark, uint64_t now_us);
// The latency of a request with that many ahead of it, if the source is as fast as it last was.
uint64_t pace_forecast_us(const struct pace *pace, size_t requests_ahead);
// How long a silence is too long.
uint64_t pace_stall_timeout_us(const struct pace *pace);

// Moves an average a quarter of the way to the sample. An average of 0 has no samples yet.
uint64_t smoothed(uint64_t average, uint64_t sample);
