// The node's counters and gauges: one table, for `status` and /metrics.
#pragma once

#include "daemon/core/core.h"

struct figure {
    const char *field; // in `status --json`
    uint64_t value;
    // For Prometheus, or NULL. A name that ends in _total is a counter. One that ends in _seconds
    // is converted from the field's _ms or _us.
    const char *metric, *help;
};

void figures_each(const struct core *core,
                  void (*visit)(void *context, const struct figure *figure), void *context);
