#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <sys/param.h>

struct virtual_runtime {
    struct runtime runtime;
    uint64_t now_us;
    struct list jobs;
    bool stopped;
};

struct queued_job {
    struct link link;
    struct pool_job *job;
};

static struct virtual_runtime *virtual_of(const struct runtime *runtime)
{
    return CONTAINER_OF(runtime, struct virtual_runtime, runtime);
}

static uint64_t now_us(const struct runtime *runtime)
{
    return virtual_of(runtime)->now_us;
}

static void offload(struct runtime *runtime, enum pool pool, struct pool_job *job)
{
    (void)pool;
    struct queued_job *queued = NEW(struct queued_job);
    queued->job = job;
    list_append(&virtual_of(runtime)->jobs, &queued->link);
}

static void schedule_changed(struct runtime *runtime)
{
    (void)runtime;
}

static bool step_until(struct virtual_runtime *self, uint64_t end_us)
{
    struct runtime *runtime = &self->runtime;
    if (self->jobs.count == 0 && runtime->ready.count == 0) {
        if (runtime_next_due_us(runtime) > end_us)
            return false;
        self->now_us = MAX(self->now_us, runtime_next_due_us(runtime));
    }
    for (size_t left = self->jobs.count; left > 0; left--) {
        struct queued_job *queued = LIST_POP(&self->jobs, struct queued_job, link);
        struct pool_job *job = queued->job;
        free(queued);
        job->work(job);
        job->done(job);
    }
    runtime_run_ready_tasks(runtime);
    runtime_fire_due_timers(runtime);
    return true;
}

bool virtual_runtime_step(struct runtime *runtime)
{
    return step_until(virtual_of(runtime), UINT64_MAX - 1);
}

void virtual_runtime_advance(struct runtime *runtime, uint64_t duration_ms)
{
    struct virtual_runtime *self = virtual_of(runtime);
    const uint64_t end_us = self->now_us + duration_ms * 1000;
    while (step_until(self, end_us)) {
    }
    self->now_us = end_us;
}

void virtual_runtime_pass_time(struct runtime *runtime, uint64_t duration_ms)
{
    virtual_of(runtime)->now_us += duration_ms * 1000;
}

static void run(struct runtime *runtime)
{
    struct virtual_runtime *self = virtual_of(runtime);
    for (self->stopped = false; !self->stopped && virtual_runtime_step(runtime);) {
    }
}

static void stop(struct runtime *runtime)
{
    virtual_of(runtime)->stopped = true;
}

struct runtime *virtual_runtime_new(void)
{
    static const struct runtime_driver driver = { now_us, offload, schedule_changed, run, stop };
    struct virtual_runtime *self = NEW(struct virtual_runtime);
    self->runtime.driver = &driver;
    self->now_us = 1000000; // as on a real clock, zero is in the past
    return &self->runtime;
}

void virtual_runtime_free(struct runtime *runtime)
{
    struct virtual_runtime *self = virtual_of(runtime);
    cr_assert_eq(runtime->ready.count, 0, "a task is left over");
    cr_assert_null(heap_first(&runtime->timers), "a timer is left over");
    cr_assert_eq(self->jobs.count, 0, "a job is left over");
    runtime_fini(runtime);
    free(self);
}
