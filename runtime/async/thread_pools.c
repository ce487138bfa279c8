#include "runtime/async/thread_pools.h"

#include "runtime/base/parallel_for.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <uv.h>

enum {
    MAX_THREADS = 32,
    WRITE_THREADS = 3, // the store writes, commits and frees side by side
    READ_THREADS = 8,  // enough to keep a disk's queue full
    STACK_BYTES = 1 << 20,
};

struct submitted_job {
    struct link link;
    struct pool_job *job;
};

struct thread_pool {
    struct thread_pools *pools;
    pthread_cond_t has_jobs;
    struct list jobs;
    pthread_t threads[MAX_THREADS];
    size_t thread_count, max_threads, idle_threads;
};

struct thread_pools {
    uv_async_t has_finished;
    size_t unfinished_jobs; // the loop's alone
    pthread_mutex_t lock;
    struct thread_pool pools[POOL_COUNT];
    struct list finished;
    bool is_closing;
};

// With the lock held.
static void run_jobs(struct thread_pool *pool)
{
    struct thread_pools *pools = pool->pools;
    for (struct link *link; (link = list_pop(&pool->jobs)) != NULL;) {
        struct pool_job *job = CONTAINER_OF(link, struct submitted_job, link)->job;
        pthread_mutex_unlock(&pools->lock);
        job->work(job);
        pthread_mutex_lock(&pools->lock);
        list_append(&pools->finished, link);
        pthread_mutex_unlock(&pools->lock);
        uv_async_send(&pools->has_finished);
        pthread_mutex_lock(&pools->lock);
    }
}

static void *serve(void *argument)
{
    struct thread_pool *pool = argument;
    // It gets its full share of the processor, but does not push the loop aside on waking.
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
    pthread_mutex_lock(&pool->pools->lock);
    for (run_jobs(pool); !pool->pools->is_closing; run_jobs(pool)) {
        pool->idle_threads++;
        pthread_cond_wait(&pool->has_jobs, &pool->pools->lock);
        pool->idle_threads--;
    }
    pthread_mutex_unlock(&pool->pools->lock);
    return NULL;
}

static void add_thread(struct thread_pool *pool)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pool->thread_count +=
        pthread_create(&pool->threads[pool->thread_count], &attributes, serve, pool) == 0;
    pthread_attr_destroy(&attributes);
}

void thread_pools_submit(struct thread_pools *pools, enum pool kind, struct pool_job *job)
{
    struct thread_pool *pool = &pools->pools[kind];
    struct submitted_job *submitted = NEW(struct submitted_job);
    submitted->job = job;
    if (pools->unfinished_jobs++ == 0)
        uv_ref((uv_handle_t *)&pools->has_finished);
    pthread_mutex_lock(&pools->lock);
    list_append(&pool->jobs, &submitted->link);
    if (pool->jobs.count > pool->idle_threads && pool->thread_count < pool->max_threads)
        add_thread(pool);
    if (pool->thread_count == 0) // the system refuses threads
        run_jobs(pool);
    pthread_mutex_unlock(&pools->lock);
    pthread_cond_signal(&pool->has_jobs);
}

static void finish_jobs(uv_async_t *handle)
{
    struct thread_pools *pools = CONTAINER_OF(handle, struct thread_pools, has_finished);
    struct list finished = { 0 };
    pthread_mutex_lock(&pools->lock);
    while (pools->finished.head != NULL)
        list_append(&finished, pools->finished.head);
    pthread_mutex_unlock(&pools->lock);
    for (struct link *link; (link = list_pop(&finished)) != NULL;) {
        struct submitted_job *submitted = CONTAINER_OF(link, struct submitted_job, link);
        if (--pools->unfinished_jobs == 0)
            uv_unref((uv_handle_t *)handle);
        submitted->job->done(submitted->job);
        free(submitted);
    }
}

struct thread_pools *thread_pools_open(struct uv_loop_s *loop)
{
    struct thread_pools *pools = NEW(struct thread_pools);
    // It shares a descriptor that the loop has had from its start, so it cannot fail.
    uv_async_init(loop, &pools->has_finished, finish_jobs);
    uv_unref((uv_handle_t *)&pools->has_finished);
    const size_t cores = usable_cores();
    const size_t threads[POOL_COUNT] = {
        [POOL_COMPUTE] = cores,
        [POOL_STORE_WRITES] = WRITE_THREADS,
        [POOL_STORE_READS] = MAX(cores, READ_THREADS),
        [POOL_USER_FILES] = MAX(cores, READ_THREADS),
    };
    pthread_mutex_init(&pools->lock, NULL);
    for (size_t i = 0; i < POOL_COUNT; i++) {
        pools->pools[i].pools = pools;
        pools->pools[i].max_threads = MIN(threads[i], MAX_THREADS);
        pthread_cond_init(&pools->pools[i].has_jobs, NULL);
    }
    return pools;
}

static void free_pools(uv_handle_t *handle)
{
    free(CONTAINER_OF((uv_async_t *)handle, struct thread_pools, has_finished));
}

void thread_pools_close(struct thread_pools *pools)
{
    pthread_mutex_lock(&pools->lock);
    pools->is_closing = true;
    pthread_mutex_unlock(&pools->lock);
    for (struct thread_pool *pool = pools->pools; pool < pools->pools + POOL_COUNT; pool++) {
        pthread_cond_broadcast(&pool->has_jobs);
        for (size_t i = 0; i < pool->thread_count; i++)
            pthread_join(pool->threads[i], NULL);
        pthread_cond_destroy(&pool->has_jobs);
    }
    pthread_mutex_destroy(&pools->lock);
    uv_close((uv_handle_t *)&pools->has_finished, free_pools);
}
