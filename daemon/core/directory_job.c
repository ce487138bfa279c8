#include "daemon/core/directory_job.h"

#include <stdlib.h>

enum { INLINE_ENTRIES = 256 };

static bool keep_block(struct block_sink *sink, const struct cid *cid, struct view data,
                       struct error *error)
{
    (void)error;
    struct buffer *blocks = &CONTAINER_OF(sink, struct directory_job, sink)->blocks;
    buffer_append(blocks, cid_bytes(cid));
    buffer_append_prefixed(blocks, data);
    return true;
}

static void import(struct pool_job *pool)
{
    struct directory_job *job = CONTAINER_OF(pool, struct directory_job, job.pool);
    job->is_imported =
        import_directory(&job->importer, &job->builder, job->metadata, &job->root, &job->error);
    directory_builder_fini(&job->builder);
    job->untaken = buffer_view(&job->blocks);
}

static void on_imported(struct pool_job *pool)
{
    struct directory_job *job = CONTAINER_OF(pool, struct directory_job, job.pool);
    struct task *task = owned_job_end(&job->job);
    if (task != NULL)
        task_wake(task);
    else
        directory_job_drop(job);
}

struct directory_job *directory_job_start(const struct import_profile *profile,
                                          struct directory_builder *builder,
                                          struct unixfs_metadata metadata, struct task *task)
{
    struct directory_job *job = NEW(struct directory_job);
    *job = (struct directory_job){ .importer = { .profile = *profile, .sink = &job->sink },
                                   .builder = *builder,
                                   .metadata = metadata,
                                   .sink.put = keep_block,
                                   .job = { .pool = { import, on_imported }, .owner = task } };
    *builder = (struct directory_builder){ 0 };
    if (job->builder.entry_count <= INLINE_ENTRIES)
        import(&job->job.pool);
    else
        owned_job_start(&job->job, task->runtime, &job->running);
    return job;
}

bool directory_job_has_ended(const struct directory_job *job)
{
    return job->running.count == 0;
}

bool directory_job_take_block(struct directory_job *job, struct cid *cid, struct view *data)
{
    return job->untaken.length > 0 && cid_take(&job->untaken, cid, &job->error) &&
           view_take_prefixed(&job->untaken, data);
}

void directory_job_drop(struct directory_job *job)
{
    if (job == NULL)
        return;
    if (!directory_job_has_ended(job)) {
        owned_jobs_abandon(&job->running);
        return;
    }
    buffer_fini(&job->blocks);
    free(job);
}
