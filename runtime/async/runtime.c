#include "runtime/async/runtime.h"

#include "runtime/async/mutex.h"

// Per thread, not per runtime: driving a second executor from inside the first is the known hang.
static _Thread_local bool executor_is_running;

void task_init(struct task *task, struct runtime *runtime, void (*step)(struct task *task))
{
    *task = (struct task){ .runtime = runtime, .step = step };
}

void task_wake(struct task *task)
{
    struct runtime *runtime = task->runtime;
    if (task->ready.list != NULL)
        return;
    list_append(&runtime->ready, &task->ready);
    if (runtime->ready.count == 1)
        runtime->driver->schedule_changed(runtime);
}

void task_yield(struct task *task)
{
    task_wake(task);
}

static bool is_turn_over(const struct runtime *runtime)
{
    return runtime_now_us(runtime) > runtime->turn_ends_us;
}

void task_spend_budget_if_late(struct task *task)
{
    if (task->budget < TASK_BUDGET && task == task->runtime->running && is_turn_over(task->runtime))
        task->budget = 0;
}

void task_cancel(struct task *task)
{
    list_remove(&task->ready);
    async_mutex_abandon(task);
    if (task->runtime->running == task)
        task->runtime->running = NULL;
}

void task_resume(struct task *task)
{
    struct runtime *runtime = task->runtime;
    list_remove(&task->ready);
    runtime->running = task;
    task->step(task);
    if (runtime->running == task)
        async_mutex_pass_unclaimed(task);
    runtime->running = NULL;
}

void runtime_run_ready_tasks(struct runtime *runtime)
{
    runtime->turn_ends_us = runtime_now_us(runtime) + TURN_MAX_US;
    for (size_t left = runtime->ready.count; left > 0 && runtime->ready.head != NULL; left--) {
        struct task *task = LIST_FIRST_OF(&runtime->ready, struct task, ready);
        task->budget = TASK_BUDGET;
        task_resume(task);
        if (is_turn_over(runtime))
            break;
    }
}

void runtime_offload(struct runtime *runtime, enum pool pool, struct pool_job *job)
{
    runtime->driver->offload(runtime, pool, job);
}

uint64_t runtime_now_us(const struct runtime *runtime)
{
    return runtime->driver->now_us(runtime);
}

uint64_t runtime_now_ms(const struct runtime *runtime)
{
    return runtime_now_us(runtime) / 1000;
}

bool runtime_run(struct runtime *runtime, struct error *error)
{
    if (executor_is_running)
        return FAIL(error, STATUS_FAILED, "refusing to run an executor from inside a task");
    executor_is_running = true;
    runtime->driver->run(runtime);
    executor_is_running = false;
    return true;
}

void runtime_stop(struct runtime *runtime)
{
    runtime->driver->stop(runtime);
}

void runtime_fini(struct runtime *runtime)
{
    heap_fini(&runtime->timers);
}
