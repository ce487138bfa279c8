// The threads of the product's driver: a queue for each `enum pool`, whose threads start as they
// are needed. libuv's own pool has one queue and a size fixed for the process, so a few slow reads
// would hold up hashing and commits.
#pragma once

#include "runtime/async/runtime.h"

struct thread_pools;

struct thread_pools *thread_pools_open(struct uv_loop_s *loop);
// For when no job is left. The loop must then run once more.
void thread_pools_close(struct thread_pools *pools);
// The loop stays alive until the job is done.
void thread_pools_submit(struct thread_pools *pools, enum pool kind, struct pool_job *job);
