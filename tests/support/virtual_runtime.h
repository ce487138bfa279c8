// The executor on a virtual clock and one thread: time jumps to the next timer, and a pool job runs
// in the turn after it was offloaded.
#pragma once

#include "runtime/async/runtime.h"

struct runtime *virtual_runtime_new(void);
// Fails the test if a task, timer or job is left over.
void virtual_runtime_free(struct runtime *runtime);

// Runs whatever falls due in that time, and leaves the clock at its end.
void virtual_runtime_advance(struct runtime *runtime, uint64_t duration_ms);
// One turn of jobs, tasks and timers, first moving the clock if need be. False if nothing is left.
bool virtual_runtime_step(struct runtime *runtime);
// Moves the clock and runs nothing, as when a job takes that long.
void virtual_runtime_pass_time(struct runtime *runtime, uint64_t duration_ms);
