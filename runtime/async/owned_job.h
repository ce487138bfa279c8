// A job of POOL_COMPUTE that may outlive whoever started it. A job cannot be cancelled, so it holds
// all that it works on, and an owner that goes only tells its jobs that nobody is left to report
// to.
#pragma once

#include "runtime/async/runtime.h"

struct owned_job {
    struct pool_job pool;
    void *owner;
    struct link link;
    enum pool runs_on; // POOL_COMPUTE unless set
};

// Set `pool` and `owner` first. `running` is the owner's, and holds the jobs that have not ended.
void owned_job_start(struct owned_job *job, struct runtime *runtime, struct list *running);
// For the job's `done`: returns the owner, or NULL if that has gone.
void *owned_job_end(struct owned_job *job);
void owned_jobs_abandon(struct list *running);
