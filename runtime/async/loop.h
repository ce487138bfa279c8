// The product's driver: the executor on a libuv loop, with thread_pools.h for blocking jobs.
#pragma once

#include "runtime/async/runtime.h"

struct uv_loop_s;

// Also makes the process ignore SIGPIPE.
MUST_CHECK struct runtime *loop_new(struct error *error);
// Waits for jobs and closing handles. Every other handle must be closed and every timer stopped.
void loop_free(struct runtime *runtime);

// For the adapters that own sockets.
struct uv_loop_s *loop_handle(struct runtime *runtime);
