// A FIFO mutex for tasks, whose acquire spends the task's budget. All zeroes is unlocked.
#pragma once

#include "runtime/async/runtime.h"

struct async_mutex {
    struct task *owner;
    bool claimed; // false while it is only promised to a woken waiter
    struct list waiters;
};

// True: the task holds the mutex, for one unit of budget. False, at no cost: the mutex is taken or
// the budget is spent. The task then returns from its step, and is run again when it may retry.
MUST_CHECK bool async_mutex_acquire(struct async_mutex *mutex, struct task *task);
void async_mutex_release(struct async_mutex *mutex);

// For the executor: a cancelled task gives up its place in the queue, or the mutex itself.
void async_mutex_abandon(struct task *task);
// For the executor: a waiter that was woken and did not ask again must not block those behind it.
void async_mutex_pass_unclaimed(struct task *task);
