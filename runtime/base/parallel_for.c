#include "runtime/base/parallel_for.h"

#include <sched.h>
#include <sys/param.h>

enum { MIN_SHARED_BYTES = 128 << 10 };

// With the lock held.
static void work_on_items(struct parallel_for *crew)
{
    while (crew->started < crew->item_count) {
        const size_t item = crew->started++;
        pthread_mutex_unlock(&crew->lock);
        crew->work(crew->context, item);
        pthread_mutex_lock(&crew->lock);
        if (++crew->finished == crew->item_count)
            pthread_cond_signal(&crew->is_done);
    }
}

static void *serve(void *argument)
{
    struct parallel_for *crew = argument;
    pthread_mutex_lock(&crew->lock);
    for (work_on_items(crew); !crew->is_stopping; work_on_items(crew))
        pthread_cond_wait(&crew->has_items, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

// With fewer threads, or none, the caller does more of the work.
static void hire(struct parallel_for *crew)
{
    cpu_set_t cores;
    const int spare_cores =
        sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) - 1 : 0;
    while (crew->thread_count < (size_t)MIN(spare_cores, PARALLEL_FOR_MAX_THREADS) &&
           pthread_create(&crew->threads[crew->thread_count], NULL, serve, crew) == 0)
        crew->thread_count++;
    crew->has_started = true;
}

void parallel_for_start(struct parallel_for *crew, void (*work)(void *context, size_t item),
                        void *context, size_t count, size_t bytes)
{
    if (bytes >= MIN_SHARED_BYTES && !crew->has_started)
        hire(crew);
    pthread_mutex_lock(&crew->lock);
    crew->work = work;
    crew->context = context;
    crew->item_count = count;
    crew->started = crew->finished = 0;
    pthread_mutex_unlock(&crew->lock);
    if (bytes >= MIN_SHARED_BYTES)
        pthread_cond_broadcast(&crew->has_items);
}

void parallel_for_finish(struct parallel_for *crew)
{
    pthread_mutex_lock(&crew->lock);
    work_on_items(crew);
    while (crew->finished < crew->item_count)
        pthread_cond_wait(&crew->is_done, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
}

void parallel_for_fini(struct parallel_for *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->is_stopping = true;
    pthread_cond_broadcast(&crew->has_items);
    pthread_mutex_unlock(&crew->lock);
    for (size_t i = 0; i < crew->thread_count; i++)
        pthread_join(crew->threads[i], NULL);
}
