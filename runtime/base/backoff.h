#pragma once

#include <stdint.h>

// `first`, doubled for each try so far, but no more than `longest`. All in one unit of time.
static inline uint64_t backoff_delay(uint64_t first, uint64_t tries, uint64_t longest)
{
    return tries < 64 && first <= longest >> tries ? first << tries : longest;
}
