// The 128-block hang: the budget is spent by acquires and refilled by the executor alone.
#include "runtime/async/loop.h"
#include "runtime/async/mutex.h"
#include "tests/support/virtual_runtime.h"

#include <criterion/criterion.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

TestSuite(budget, .timeout = 60);

enum { ACQUIRES = 100000 };

static struct async_mutex mutex;
static uint64_t acquired, turns;

static void acquire_greedily(struct task *task)
{
    const uint64_t before = acquired;
    turns++;
    while (acquired < ACQUIRES && async_mutex_acquire(&mutex, task)) {
        acquired++;
        async_mutex_release(&mutex);
    }
    cr_assert_leq(acquired - before, TASK_BUDGET);
}

static uint64_t socket_reads, timer_fires;
static struct timer ticker;
static uv_poll_t readable;

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    socket_reads++;
    if (acquired == ACQUIRES)
        uv_close((uv_handle_t *)handle, NULL);
}

static void on_tick(struct timer *timer)
{
    if (acquired < ACQUIRES) {
        timer_fires++;
        timer_start(timer, 0);
    }
}

// Each turn lasts until the ticker is due, so that the count does not depend on the machine.
static void acquire_until_tick_is_due(struct task *task)
{
    acquire_greedily(task);
    while (turns % 100 == 0 && runtime_now_us(task->runtime) < ticker.due_us + 3000) {
    }
}

Test(budget, a_greedy_task_yields_every_128_and_io_is_served_between)
{
    struct error error;
    struct runtime *runtime = loop_new(&error);
    int sockets[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    cr_assert_eq(write(sockets[0], "x", 1), 1); // never read, so readable at every poll
    uv_poll_init(loop_handle(runtime), &readable, sockets[1]);
    uv_poll_start(&readable, UV_READABLE, on_readable);
    timer_init(&ticker, runtime, on_tick);
    timer_start(&ticker, 0);
    struct task task;
    task_init(&task, runtime, acquire_until_tick_is_due);
    task_wake(&task);

    cr_assert(runtime_run(runtime, &error));

    cr_assert_eq(runtime->stats.acquires, ACQUIRES);
    cr_assert_eq(runtime->stats.budget_yields, ACQUIRES / TASK_BUDGET);
    cr_assert_eq(turns, ACQUIRES / TASK_BUDGET + 1);
    cr_assert_geq(socket_reads, turns);
    cr_assert_geq(timer_fires, turns / 100);
    loop_free(runtime);
}

static bool deadline_fired;

static void on_deadline(struct timer *timer)
{
    (void)timer;
    deadline_fired = true;
}

Test(budget, without_refills_a_task_stops_at_128_and_the_deadline_still_fires)
{
    struct error error;
    struct runtime *runtime = loop_new(&error);
    struct task task;
    struct timer deadline;
    task_init(&task, runtime, acquire_greedily);
    timer_init(&deadline, runtime, on_deadline);
    timer_start(&deadline, 20);

    // The foreign executor: it resumes what is ready, but hands out a budget only once.
    task.budget = TASK_BUDGET;
    task_wake(&task);
    while (!deadline_fired || turns < 10) {
        cr_assert_eq(runtime->ready.count, 1);
        task_resume(&task);
        runtime_fire_due_timers(runtime);
    }

    cr_assert_eq(acquired, 128);
    task_cancel(&task);
    loop_free(runtime);
}

static void drive_another_executor(struct task *task)
{
    struct error error;
    struct runtime *inner = virtual_runtime_new();
    cr_assert_not(runtime_run(inner, &error));
    cr_assert_str_eq(error.message, "refusing to run an executor from inside a task");
    cr_assert_not(runtime_run(task->runtime, &error));
    virtual_runtime_free(inner);
    turns++;
}

Test(budget, a_nested_executor_is_refused)
{
    struct error error;
    struct runtime *runtime = loop_new(&error);
    struct task task;
    task_init(&task, runtime, drive_another_executor);
    task_wake(&task);
    cr_assert(runtime_run(runtime, &error));
    cr_assert_eq(turns, 1);
    loop_free(runtime);
}

struct contender {
    struct task task;
    bool interested;
    uint64_t place; // in the order of acquiring, from 1
};

static void contend(struct task *task)
{
    struct contender *self = CONTAINER_OF(task, struct contender, task);
    if (!self->interested)
        return;
    if (async_mutex_acquire(&mutex, task))
        self->place = ++acquired;
    cr_assert_eq(task->budget, TASK_BUDGET - (self->place > 0), "only progress costs budget");
}

Test(budget, waiters_are_served_in_order_past_those_that_left)
{
    struct runtime *runtime = virtual_runtime_new();
    struct contender all[5];
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        all[i] = (struct contender){ .interested = true };
        task_init(&all[i].task, runtime, contend);
        task_wake(&all[i].task);
    }
    virtual_runtime_advance(runtime, 1);
    cr_assert_eq(acquired, 1);

    task_cancel(&all[1].task);
    all[2].interested = false;
    async_mutex_release(&mutex);
    virtual_runtime_advance(runtime, 1);
    cr_assert_eq(all[3].place, 2);
    cr_assert_eq(all[4].place, 0);

    task_cancel(&all[3].task);
    virtual_runtime_advance(runtime, 1);
    cr_assert_eq(all[4].place, 3);
    virtual_runtime_free(runtime);
}

// As when each lookup waits for a page of a cold index.
static void acquire_slowly(struct task *task)
{
    const uint64_t before = acquired;
    while (acquired < 6 && async_mutex_acquire(&mutex, task)) {
        const uint64_t until_us = runtime_now_us(task->runtime) + TURN_MAX_US;
        while (runtime_now_us(task->runtime) <= until_us) {
        }
        acquired++;
        async_mutex_release(&mutex);
        task_spend_budget_if_late(task);
    }
    cr_assert_leq(acquired - before, 1);
}

static void count_tick(struct timer *timer)
{
    timer_fires++;
    if (acquired < 6)
        timer_start(timer, 0);
}

Test(budget, slow_acquires_end_the_turn_for_every_task_so_that_timers_fire)
{
    struct error error;
    struct runtime *runtime = loop_new(&error);
    struct task tasks[3];
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        task_init(&tasks[i], runtime, acquire_slowly);
        task_wake(&tasks[i]);
    }
    timer_init(&ticker, runtime, count_tick);
    timer_start(&ticker, 0);
    cr_assert(runtime_run(runtime, &error));
    cr_assert_eq(acquired, 6);
    cr_assert_geq(timer_fires, 6);
    loop_free(runtime);
}
