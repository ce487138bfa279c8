// "add_jobs": makes a job of each of "pins", and lists its "id" or its error by "index" once it is
// durable. "jobs": lists them. "await_job": waits for one to end, with "cancel" after cancelling
// it.
#include "daemon/core/jobs.h"
#include "daemon/operations/operations.h"
#include "runtime/base/error_json.h"
#include "runtime/base/json_fields.h"

struct adding {
    struct job_watcher watcher;
    struct call *call;
    uint64_t first_id;
    json_t *outcomes; // null until known
    size_t listed_count;
};

static void note_outcome(struct job_watcher *watcher, struct job *job)
{
    struct adding *adding = CONTAINER_OF(watcher, struct adding, watcher);
    const uint64_t index = job->id - adding->first_id;
    if (!json_is_null(json_array_get(adding->outcomes, index)))
        return;
    json_t *outcome = job->is_recorded || job->error == NULL
                          ? json_pack("{sI}", "id", (json_int_t)job->id)
                          : error_to_json(job->error);
    field_set_number(outcome, "index", index);
    json_array_set_new(adding->outcomes, index, outcome);
    task_wake(&adding->call->task);
}

static bool start_adding(struct call *call, const json_t *arguments, struct error *error)
{
    struct adding *adding = call->state;
    struct jobs *jobs = call->core->jobs;
    const json_t *pins = json_object_get(arguments, "pins");
    bool is_valid = jobs_check_room(jobs, json_array_size(pins), error);
    *adding =
        (struct adding){ .watcher.saved = note_outcome, .call = call, .outcomes = json_array() };
    json_t *scope = call_lasting_scope(call);
    for (size_t i = 0; is_valid && i < json_array_size(pins); i++) {
        struct pinner_options options;
        is_valid = pinner_options_of_json(json_array_get(pins, i), &options, error);
        if (is_valid) {
            const uint64_t id =
                jobs_add(jobs, &options, scope, field_number(arguments, "attempts"));
            job_follow(jobs_find(jobs, id), name_follower_of_json(json_array_get(pins, i)));
            adding->first_id = id - i;
        }
        json_array_append_new(adding->outcomes, json_null());
    }
    json_decref(scope);
    jobs_watch(jobs, &adding->watcher);
    return is_valid;
}

static void list_outcomes(struct call *call)
{
    struct adding *adding = call->state;
    for (; adding->listed_count < json_array_size(adding->outcomes); adding->listed_count++) {
        json_t *outcome = json_array_get(adding->outcomes, adding->listed_count);
        if (json_is_null(outcome)) {
            call_await_store(call);
            return;
        }
        if (!call_has_room(call))
            return;
        call_add_item(call, json_incref(outcome));
    }
    call_finish(call, NULL);
}

static void fini_adding(struct call *call)
{
    struct adding *adding = call->state;
    list_remove(&adding->watcher.link);
    json_decref(adding->outcomes);
}

const struct operation operation_add_jobs = { "add_jobs", sizeof(struct adding), start_adding,
                                              list_outcomes, fini_adding };

static void list_jobs(struct call *call)
{
    uint64_t *last_id = call->state;
    for (struct job *job; (job = jobs_next(call->core->jobs, *last_id)) != NULL;) {
        if (!call_has_room(call))
            return;
        if (!job->is_forgotten)
            call_add_item(call, job_describe(job));
        *last_id = job->id;
    }
    call_finish(call, json_pack("{sb}", "daemon", call->core->is_daemon));
}

const struct operation operation_jobs = { "jobs", sizeof(uint64_t), NULL, list_jobs, NULL };

struct awaiting {
    struct job_watcher watcher;
    struct call *call;
    uint64_t id;
    json_t *result;
};

static void note_end(struct job_watcher *watcher, struct job *job)
{
    struct awaiting *awaiting = CONTAINER_OF(watcher, struct awaiting, watcher);
    if (job->id != awaiting->id || !job_end_is_recorded(job))
        return;
    awaiting->result = job_describe(job);
    list_remove(&watcher->link);
    task_wake(&awaiting->call->task);
}

static bool start_awaiting(struct call *call, const json_t *arguments, struct error *error)
{
    struct awaiting *awaiting = call->state;
    *awaiting = (struct awaiting){ .watcher.saved = note_end,
                                   .call = call,
                                   .id = field_number(arguments, "id") };
    struct job *job = jobs_find(call->core->jobs, awaiting->id);
    if (job == NULL || job->is_forgotten)
        return FAIL(error, STATUS_NOT_FOUND, "there is no such job");
    if (field_is_true(arguments, "cancel"))
        job_cancel(job);
    if (!job_has_ended(job) && !call->core->is_daemon)
        return FAIL(error, STATUS_USAGE, "only a daemon can finish it: start `blockfetch daemon`");
    jobs_watch(call->core->jobs, &awaiting->watcher);
    note_end(&awaiting->watcher, job);
    return true;
}

static void await_job(struct call *call)
{
    struct awaiting *awaiting = call->state;
    if (awaiting->result != NULL) {
        call_finish(call, json_incref(awaiting->result));
        return;
    }
    struct job *job = jobs_find(call->core->jobs, awaiting->id);
    call_set_progress(call, job_describe(job));
    if (job_has_ended(job))
        call_await_store(call);
}

static void fini_awaiting(struct call *call)
{
    struct awaiting *awaiting = call->state;
    list_remove(&awaiting->watcher.link);
    json_decref(awaiting->result);
}

const struct operation operation_await_job = { "await_job", sizeof(struct awaiting), start_awaiting,
                                               await_job, fini_awaiting };
