#include "runtime/async/mutex.h"

#include <assert.h>

bool async_mutex_acquire(struct async_mutex *mutex, struct task *task)
{
    assert(task->awaited == NULL || task->awaited == mutex);
    assert(mutex->owner != task || !mutex->claimed);

    if (task->budget == 0) {
        task->runtime->stats.budget_yields += task->ready.list == NULL;
        task_yield(task);
        return false;
    }
    task->awaited = mutex;
    if (mutex->owner != NULL && mutex->owner != task) {
        if (task->waiting.list == NULL)
            list_append(&mutex->waiters, &task->waiting);
        return false;
    }
    mutex->owner = task;
    mutex->claimed = true;
    task->budget--;
    task->runtime->stats.acquires++;
    return true;
}

void async_mutex_release(struct async_mutex *mutex)
{
    mutex->owner->awaited = NULL;
    mutex->owner = LIST_POP(&mutex->waiters, struct task, waiting);
    mutex->claimed = false;
    if (mutex->owner != NULL)
        task_wake(mutex->owner);
}

void async_mutex_abandon(struct task *task)
{
    if (task->awaited != NULL && task->awaited->owner == task)
        async_mutex_release(task->awaited);
    list_remove(&task->waiting);
    task->awaited = NULL;
}

void async_mutex_pass_unclaimed(struct task *task)
{
    struct async_mutex *mutex = task->awaited;
    if (mutex != NULL && mutex->owner == task && !mutex->claimed)
        async_mutex_release(mutex);
}
