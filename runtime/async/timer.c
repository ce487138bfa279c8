// Timers in a binary heap of our own, so that they need no closing and run on any driver's clock.
#include "runtime/async/runtime.h"

static bool fires_before(const struct heap_link *a_link, const struct heap_link *b_link)
{
    const struct timer *a = CONTAINER_OF(a_link, struct timer, in_heap);
    const struct timer *b = CONTAINER_OF(b_link, struct timer, in_heap);
    return a->due_us != b->due_us ? a->due_us < b->due_us : a->sequence < b->sequence;
}

static struct timer *first_timer(const struct runtime *runtime)
{
    return OWNER_OF(heap_first(&runtime->timers), struct timer, in_heap);
}

void timer_init(struct timer *timer, struct runtime *runtime, void (*fire)(struct timer *timer))
{
    *timer = (struct timer){ .runtime = runtime, .fire = fire };
}

bool timer_is_running(const struct timer *timer)
{
    return timer->in_heap.place != 0;
}

void timer_start(struct timer *timer, uint64_t delay_ms)
{
    struct runtime *runtime = timer->runtime;
    const bool was_first = timer == first_timer(runtime);
    timer->due_us = runtime_now_us(runtime) + delay_ms * 1000;
    timer->sequence = runtime->timers_started++;
    heap_put(&runtime->timers, &timer->in_heap, fires_before);
    if (was_first || timer == first_timer(runtime))
        runtime->driver->schedule_changed(runtime);
}

void timer_stop(struct timer *timer)
{
    if (!timer_is_running(timer))
        return;
    struct runtime *runtime = timer->runtime;
    const bool was_first = timer == first_timer(runtime);
    heap_remove(&runtime->timers, &timer->in_heap, fires_before);
    if (was_first)
        runtime->driver->schedule_changed(runtime);
}

uint64_t runtime_next_due_us(const struct runtime *runtime)
{
    const struct timer *first = first_timer(runtime);
    return first != NULL ? first->due_us : UINT64_MAX;
}

void runtime_fire_due_timers(struct runtime *runtime)
{
    // A timer started meanwhile waits for the next pass, or one that re-arms itself starves I/O.
    const uint64_t started_before = runtime->timers_started;
    const uint64_t now_us = runtime_now_us(runtime);
    while (runtime_next_due_us(runtime) <= now_us &&
           first_timer(runtime)->sequence < started_before) {
        struct timer *timer = first_timer(runtime);
        runtime->stats.loop_lag_us = now_us - timer->due_us;
        timer_stop(timer);
        timer->fire(timer);
    }
}
