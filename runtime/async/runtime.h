// The executor: tasks, timers and blocking jobs on one thread. A driver supplies time and threads:
// libuv in the product (loop.h), a virtual clock in tests. Everything here is for that one thread.
#pragma once

#include "runtime/base/error.h"
#include "runtime/base/heap.h"
#include "runtime/base/list.h"

#include <stdint.h>

struct runtime;

enum {
    TASK_BUDGET = 128,
    TASK_YIELD_EVERY_ITEMS = 256,
    // A store call can wait for a page of a cold index, so time ends a turn as well as the budget.
    TURN_MAX_US = 20000,
};

// A stackless step function, run once for any number of wakes. It keeps its place in the struct
// that embeds it, does what it can, and returns. It may be woken with nothing to do.
struct task {
    struct runtime *runtime;
    void (*step)(struct task *task);
    uint32_t budget; // acquires left in this turn; the executor alone refills it
    struct link ready;
    struct link waiting;
    struct async_mutex *awaited;
};

void task_init(struct task *task, struct runtime *runtime, void (*step)(struct task *task));
// Queues the task behind the others. It runs after I/O and timers have had a turn.
void task_wake(struct task *task);
// Gives up the turn: the caller returns from its step at once, and is run again.
void task_yield(struct task *task);
// Spends the rest of a budget once the turn has run out of time. One that is untouched is left, so
// that each turn gets somewhere.
void task_spend_budget_if_late(struct task *task);
// Leaves the run queue and any mutex, so that it can be freed, also from within its own step.
void task_cancel(struct task *task);

// One-shot. A stopped or fired timer can simply be freed.
struct timer {
    struct runtime *runtime;
    void (*fire)(struct timer *timer);
    uint64_t due_us;
    uint64_t sequence;
    struct heap_link in_heap;
};

void timer_init(struct timer *timer, struct runtime *runtime, void (*fire)(struct timer *timer));
// Replaces any earlier setting.
void timer_start(struct timer *timer, uint64_t delay_ms);
void timer_stop(struct timer *timer);
bool timer_is_running(const struct timer *timer);

// Work that cannot be sliced. `work` runs on the blocking pool, on data that the job owns; `done`
// then runs on the loop, exactly once and never inside runtime_offload. There is no cancelling.
struct pool_job {
    void (*work)(struct pool_job *job);
    void (*done)(struct pool_job *job);
};

// Each has threads of its own, so that work of one kind never waits behind another's.
enum pool {
    POOL_COMPUTE, // never waits for a disk; a thread for each core
    POOL_STORE_WRITES,
    POOL_STORE_READS,
    POOL_USER_FILES, // these may lie on a disk that is far slower than the store's
    POOL_COUNT,
};

void runtime_offload(struct runtime *runtime, enum pool pool, struct pool_job *job);

// Monotonic.
uint64_t runtime_now_us(const struct runtime *runtime);
uint64_t runtime_now_ms(const struct runtime *runtime);

// Runs until nothing is left to wait for, or runtime_stop. Refused inside a task, timer or other
// callback: a nested executor would never refill the budget of the task that it interrupts.
MUST_CHECK bool runtime_run(struct runtime *runtime, struct error *error);
void runtime_stop(struct runtime *runtime);

struct runtime_stats {
    uint64_t acquires;
    uint64_t budget_yields;
    uint64_t loop_lag_us; // how late the last timer fired
};

// The rest is for drivers.

struct runtime_driver {
    uint64_t (*now_us)(const struct runtime *runtime);
    void (*offload)(struct runtime *runtime, enum pool pool, struct pool_job *job);
    void (*schedule_changed)(struct runtime *runtime); // a first ready task, or another first timer
    void (*run)(struct runtime *runtime);
    void (*stop)(struct runtime *runtime);
};

struct runtime {
    const struct runtime_driver *driver;
    struct uv_loop_s *uv; // where sockets are watched; NULL if there can be none
    struct list ready;
    struct task *running;
    uint64_t turn_ends_us;
    struct heap timers;
    uint64_t timers_started;
    struct runtime_stats stats;
};

void runtime_fini(struct runtime *runtime);
// One turn: refills and resumes each task that is ready now, or as many as its time allows.
void runtime_run_ready_tasks(struct runtime *runtime);
// Runs one step on whatever budget the task has left.
void task_resume(struct task *task);
void runtime_fire_due_timers(struct runtime *runtime);
// UINT64_MAX if no timer is running.
uint64_t runtime_next_due_us(const struct runtime *runtime);
