#include "runtime/async/owned_job.h"

void owned_job_start(struct owned_job *job, struct runtime *runtime, struct list *running)
{
    list_append(running, &job->link);
    runtime_offload(runtime, job->runs_on, &job->pool);
}

void *owned_job_end(struct owned_job *job)
{
    list_remove(&job->link);
    return job->owner;
}

void owned_jobs_abandon(struct list *running)
{
    for (struct owned_job *job; (job = LIST_POP(running, struct owned_job, link)) != NULL;)
        job->owner = NULL;
}
