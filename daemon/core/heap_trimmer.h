// Returns free heap to the system once the process has gone quiet. Busy, it does so seldom, since
// every page returned costs a fault when the next block needs it; but never would leave a daemon
// that is always busy at its highest peak.
#pragma once

#include "runtime/async/runtime.h"

struct heap_trimmer {
    struct timer timer;
    uint64_t checked_cpu_us, trimmed_cpu_us; // the process's CPU time at those moments
};

void heap_trimmer_start(struct heap_trimmer *trimmer, struct runtime *runtime);
void heap_trimmer_stop(struct heap_trimmer *trimmer);
