#include "runtime/base/parallel_for.h"

#include <sched.h>
#include <sys/param.h>

enum { MIN_SHARED_BYTES = 128 << 10 };

size_t usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : 1;
}

// With the lock held.
static void work_on_items(struct parallel_for *threads)
{
    while (threads->started < threads->item_count) {
        const size_t item = threads->started++;
        pthread_mutex_unlock(&threads->lock);
        threads->work(threads->context, item);
        pthread_mutex_lock(&threads->lock);
        if (++threads->finished == threads->item_count)
            pthread_cond_signal(&threads->is_done);
    }
}

static void *serve(void *argument)
{
    struct parallel_for *threads = argument;
    pthread_mutex_lock(&threads->lock);
    for (work_on_items(threads); !threads->is_stopping; work_on_items(threads))
        pthread_cond_wait(&threads->has_items, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

// With fewer threads, or none, the caller does more of the work.
static void start_threads(struct parallel_for *threads)
{
    const size_t wanted = MIN(usable_cores() - 1, PARALLEL_FOR_MAX_THREADS);
    while (threads->thread_count < wanted &&
           pthread_create(&threads->ids[threads->thread_count], NULL, serve, threads) == 0)
        threads->thread_count++;
    threads->has_started = true;
}

void parallel_for_start(struct parallel_for *threads, void (*work)(void *context, size_t item),
                        void *context, size_t count, size_t bytes)
{
    if (bytes >= MIN_SHARED_BYTES && !threads->has_started)
        start_threads(threads);
    pthread_mutex_lock(&threads->lock);
    threads->work = work;
    threads->context = context;
    threads->item_count = count;
    threads->started = threads->finished = 0;
    pthread_mutex_unlock(&threads->lock);
    if (bytes >= MIN_SHARED_BYTES)
        pthread_cond_broadcast(&threads->has_items);
}

void parallel_for_finish(struct parallel_for *threads)
{
    pthread_mutex_lock(&threads->lock);
    work_on_items(threads);
    while (threads->finished < threads->item_count)
        pthread_cond_wait(&threads->is_done, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
}

void parallel_for_fini(struct parallel_for *threads)
{
    pthread_mutex_lock(&threads->lock);
    threads->is_stopping = true;
    pthread_cond_broadcast(&threads->has_items);
    pthread_mutex_unlock(&threads->lock);
    for (size_t i = 0; i < threads->thread_count; i++)
        pthread_join(threads->ids[i], NULL);
}
