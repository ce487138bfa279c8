#include "runtime/async/loop.h"
#include "runtime/base/parallel_for.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/param.h>

TestSuite(thread_pools, .timeout = 60);

enum { STUCK_JOBS = 100 };

static sem_t disk;
static pthread_barrier_t meeting;
static size_t done_jobs;

static void count_done(struct pool_job *job)
{
    (void)job;
    done_jobs++;
}

static void wait_for_disk(struct pool_job *job)
{
    (void)job;
    sem_wait(&disk);
}

static void meet(struct pool_job *job)
{
    (void)job;
    pthread_barrier_wait(&meeting);
}

static void meet_and_free_disk(struct pool_job *job)
{
    meet(job);
    for (size_t i = 0; i < 2 * STUCK_JOBS; i++)
        sem_post(&disk);
}

Test(thread_pools, stuck_reads_hold_up_neither_commits_nor_a_hasher_for_each_core)
{
    struct error error;
    struct runtime *runtime = loop_new(&error);
    const unsigned hashers = (unsigned)MIN(usable_cores(), 32);
    struct pool_job read = { wait_for_disk, count_done };
    struct pool_job hash = { meet, count_done };
    struct pool_job commit = { meet_and_free_disk, count_done };
    sem_init(&disk, 0, 0);
    pthread_barrier_init(&meeting, NULL, hashers + 1);
    for (size_t i = 0; i < STUCK_JOBS; i++) {
        runtime_offload(runtime, POOL_STORE_READS, &read);
        runtime_offload(runtime, POOL_USER_FILES, &read);
    }
    for (size_t i = 0; i < hashers; i++)
        runtime_offload(runtime, POOL_COMPUTE, &hash);
    runtime_offload(runtime, POOL_STORE_WRITES, &commit);
    cr_assert(runtime_run(runtime, &error));
    cr_assert_eq(done_jobs, 2 * STUCK_JOBS + hashers + 1);
    loop_free(runtime);
}
