#include "runtime/base/rate_limit.h"

#include <sys/param.h>

// Unused time is saved up to this much, which makes up for late timers.
enum { BURST_US = 50000 };

uint64_t rate_limit_wait_ms(const struct rate_limit *limit, uint64_t now_us)
{
    return limit->paid_until_us > now_us ? (limit->paid_until_us - now_us + 999) / 1000 : 0;
}

void rate_limit_spend(struct rate_limit *limit, uint64_t bytes, uint64_t now_us)
{
    if (limit->bytes_per_second == 0)
        return;
    const uint64_t from_us = MAX(limit->paid_until_us, now_us - MIN(now_us, BURST_US));
    limit->paid_until_us = from_us + bytes * 1000000 / limit->bytes_per_second;
}
