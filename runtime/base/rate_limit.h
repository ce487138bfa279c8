// A token bucket that may go into debt, so that an item larger than the burst still passes.
#pragma once

#include <stdint.h>

struct rate_limit {
    uint64_t bytes_per_second; // 0 for no limit
    uint64_t paid_until_us;
};

// How long to wait before spending more; 0 if that is allowed now.
uint64_t rate_limit_wait_ms(const struct rate_limit *limit, uint64_t now_us);
void rate_limit_spend(struct rate_limit *limit, uint64_t bytes, uint64_t now_us);
