// "set_pin_request": with a "pin" (the client's object) and its "root", records a request "created"
// then and starts its job. Deletes the request "removed", whose "first" time it takes over.
#include "daemon/core/jobs.h"
#include "daemon/core/pin_requests.h"
#include "daemon/operations/operations.h"
#include "runtime/base/json_fields.h"

struct request_change {
    struct pinning_request added, removed;
    size_t written_count;
    struct store_op *write; // the last, which is awaited once the job's own record is durable
    struct job_watcher watcher;
    struct task *task;
};

static void on_saved(struct job_watcher *watcher, struct job *job)
{
    const struct request_change *change = CONTAINER_OF(watcher, struct request_change, watcher);
    if (job->id == change->added.job_id)
        task_wake(change->task);
}

static bool start(struct call *call, const json_t *arguments, struct error *error)
{
    struct request_change *change = call->state;
    struct pinning_request *added = &change->added;
    change->removed.created_ms = field_number(arguments, "removed");
    *added = (struct pinning_request){ .created_ms = field_number(arguments, "created"),
                                       .first_created_ms = field_number(arguments, "first"),
                                       .json = view_of_string(field_text(arguments, "pin")) };
    change->written_count = added->created_ms == 0;
    if (added->created_ms == 0)
        return true;
    struct pinner_options options;
    if (!jobs_check_room(call->core->jobs, 1, error) ||
        !pinner_options_of_json(arguments, &options, error))
        return false;
    memcpy(options.pin.name, pin_request_name(added).text, sizeof(struct pin_name));
    options.replace = true;
    json_t *scope = call_lasting_scope(call);
    added->root = options.pin.root;
    added->job_id = jobs_add(call->core->jobs, &options, scope, 0);
    json_decref(scope);
    change->watcher.saved = on_saved;
    change->task = &call->task;
    jobs_watch(call->core->jobs, &change->watcher);
    return true;
}

// The old record goes no sooner than the new one comes.
static void step(struct call *call)
{
    struct request_change *change = call->state;
    const size_t count = change->removed.created_ms != 0 ? 2 : 1;
    while (change->written_count < count &&
           pin_request_write(call->core, &call->task,
                             change->written_count == 0 ? &change->added : &change->removed,
                             change->written_count + 1 == count ? &change->write : NULL) !=
               STORE_LATER)
        change->written_count++;
    const struct job *job = pin_request_job(call->core, &change->added);
    if (change->write != NULL && (job == NULL || job->is_recorded || job_has_ended(job))) {
        call->store_op = change->write;
        change->write = NULL;
    }
    if (call_await_store(call) == STORE_DONE)
        call_finish(call, NULL);
}

// A job without its record would make a pin that no client can remove.
static void fini(struct call *call)
{
    struct request_change *change = call->state;
    struct store_op *write = change->write != NULL ? change->write : call->store_op;
    struct job *job = pin_request_job(call->core, &change->added);
    struct error error;
    if (job != NULL && (change->written_count == 0 ||
                        (write != NULL && store_op_poll(write, &error) == STORE_FAILED)))
        job_cancel(job);
    store_op_drop(change->write);
    list_remove(&change->watcher.link);
}

const struct operation operation_set_pin_request = { "set_pin_request",
                                                     sizeof(struct request_change), start, step,
                                                     fini };
