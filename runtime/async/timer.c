// Timers in a binary heap of our own, so that they need no closing and run on any driver's clock.
#include "runtime/async/runtime.h"

static bool fires_before(const struct timer *a, const struct timer *b)
{
    return a->due_us != b->due_us ? a->due_us < b->due_us : a->sequence < b->sequence;
}

static void put_at(struct timer *timer, size_t place)
{
    timer->runtime->timer_heap[place] = timer;
    timer->heap_place = place;
}

// Moves the timer from `place`, whose slot is free, to where it belongs.
static void settle(struct timer *timer, size_t place)
{
    struct timer *const *heap = timer->runtime->timer_heap;
    const size_t count = timer->runtime->timer_count;
    for (; place > 1 && fires_before(timer, heap[place / 2]); place /= 2)
        put_at(heap[place / 2], place);
    for (size_t child = 2 * place; child <= count; child = 2 * place) {
        if (child < count && fires_before(heap[child + 1], heap[child]))
            child++;
        if (!fires_before(heap[child], timer))
            break;
        put_at(heap[child], place);
        place = child;
    }
    put_at(timer, place);
}

void timer_init(struct timer *timer, struct runtime *runtime, void (*fire)(struct timer *timer))
{
    *timer = (struct timer){ .runtime = runtime, .fire = fire };
}

bool timer_is_running(const struct timer *timer)
{
    return timer->heap_place != 0;
}

void timer_start(struct timer *timer, uint64_t delay_ms)
{
    struct runtime *runtime = timer->runtime;
    if (runtime->timer_count + 2 > runtime->timer_capacity) {
        runtime->timer_capacity = 2 * runtime->timer_capacity + 64;
        runtime->timer_heap =
            memory_resize(runtime->timer_heap, runtime->timer_capacity, sizeof(struct timer *));
    }
    const size_t place = timer_is_running(timer) ? timer->heap_place : ++runtime->timer_count;
    timer->due_us = runtime_now_us(runtime) + delay_ms * 1000;
    timer->sequence = runtime->timers_started++;
    settle(timer, place);
    if (place == 1 || timer->heap_place == 1)
        runtime->driver->schedule_changed(runtime);
}

void timer_stop(struct timer *timer)
{
    struct runtime *runtime = timer->runtime;
    const size_t place = timer->heap_place;
    if (place == 0)
        return;
    struct timer *last = runtime->timer_heap[runtime->timer_count--];
    if (last != timer)
        settle(last, place);
    timer->heap_place = 0;
    if (place == 1)
        runtime->driver->schedule_changed(runtime);
}

uint64_t runtime_next_due_us(const struct runtime *runtime)
{
    return runtime->timer_count > 0 ? runtime->timer_heap[1]->due_us : UINT64_MAX;
}

void runtime_fire_due_timers(struct runtime *runtime)
{
    // A timer started meanwhile waits for the next pass, or one that re-arms itself starves I/O.
    const uint64_t started_before = runtime->timers_started;
    const uint64_t now_us = runtime_now_us(runtime);
    while (runtime_next_due_us(runtime) <= now_us &&
           runtime->timer_heap[1]->sequence < started_before) {
        struct timer *timer = runtime->timer_heap[1];
        runtime->stats.loop_lag_us = now_us - timer->due_us;
        timer_stop(timer);
        timer->fire(timer);
    }
}
