// Waiting, outside the loop, for what gives no notice, such as another process's file lock. Time is
// counted in slices and not by the clock, so that time spent suspended does not count.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct poll_wait {
    uint32_t slice_us;
    uint64_t limit_ms;
    uint64_t waited_us;
};

// Sleeps for one slice; or returns false at once if the limit has been reached.
bool poll_wait_sleep(struct poll_wait *wait);
