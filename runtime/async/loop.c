#include "runtime/async/loop.h"

#include "runtime/async/thread_pools.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <uv.h>

struct loop {
    struct runtime runtime;
    uv_loop_t uv;
    uv_idle_t turn; // idle, not a zero timer, so that I/O is polled between turns
    uv_timer_t first_timer;
    struct thread_pools *pools;
};

static struct loop *loop_of(struct runtime *runtime)
{
    return CONTAINER_OF(runtime, struct loop, runtime);
}

static uint64_t now_us(const struct runtime *runtime)
{
    (void)runtime;
    return uv_hrtime() / 1000;
}

static void offload(struct runtime *runtime, enum pool pool, struct pool_job *job)
{
    thread_pools_submit(loop_of(runtime)->pools, pool, job);
}

static void take_turn(uv_idle_t *turn)
{
    struct runtime *runtime = &CONTAINER_OF(turn, struct loop, turn)->runtime;
    runtime_run_ready_tasks(runtime);
    if (runtime->ready.count == 0)
        uv_idle_stop(turn);
}

static void schedule_changed(struct runtime *runtime);

static void fire_timers(uv_timer_t *timer)
{
    struct runtime *runtime = &CONTAINER_OF(timer, struct loop, first_timer)->runtime;
    runtime_fire_due_timers(runtime);
    schedule_changed(runtime);
}

static void schedule_changed(struct runtime *runtime)
{
    struct loop *loop = loop_of(runtime);
    if (runtime->ready.count > 0)
        uv_idle_start(&loop->turn, take_turn);

    const uint64_t due_us = runtime_next_due_us(runtime);
    if (due_us == UINT64_MAX) {
        uv_timer_stop(&loop->first_timer);
        return;
    }
    // Never zero: libuv 1.44 would run a re-armed zero timer again before polling.
    const uint64_t due_ms = (due_us + 999) / 1000;
    const uint64_t now_ms = uv_now(&loop->uv);
    uv_timer_start(&loop->first_timer, fire_timers, due_ms > now_ms ? due_ms - now_ms : 1, 0);
}

static void run(struct runtime *runtime)
{
    uv_run(&loop_of(runtime)->uv, UV_RUN_DEFAULT);
}

static void stop(struct runtime *runtime)
{
    uv_stop(&loop_of(runtime)->uv);
}

struct runtime *loop_new(struct error *error)
{
    static const struct runtime_driver driver = { now_us, offload, schedule_changed, run, stop };
    struct loop *loop = NEW(struct loop);
    const int result = uv_loop_init(&loop->uv);
    if (result != 0) {
        error_set(error, STATUS_FAILED, "start the event loop: %s", uv_strerror(result));
        free(loop);
        return NULL;
    }
    loop->pools = thread_pools_open(&loop->uv);
    signal(SIGPIPE, SIG_IGN);
    loop->runtime.driver = &driver;
    loop->runtime.uv = &loop->uv;
    uv_idle_init(&loop->uv, &loop->turn);
    uv_timer_init(&loop->uv, &loop->first_timer);
    return &loop->runtime;
}

void loop_free(struct runtime *runtime)
{
    struct loop *loop = loop_of(runtime);
    while (uv_run(&loop->uv, UV_RUN_DEFAULT) != 0) {
        // An earlier runtime_stop ends one run early.
    }
    thread_pools_close(loop->pools);
    uv_close((uv_handle_t *)&loop->turn, NULL);
    uv_close((uv_handle_t *)&loop->first_timer, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    const int result = uv_loop_close(&loop->uv);
    assert(result == 0);
    (void)result;
    runtime_fini(runtime);
    free(loop);
}

struct uv_loop_s *loop_handle(struct runtime *runtime)
{
    return runtime->uv;
}
