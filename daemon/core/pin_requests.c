// A key is the complement of the time, so that the newest comes first. A record is the job's id and
// the first time as varints, the root, and the JSON.
#include "daemon/core/pin_requests.h"

#include "daemon/core/jobs.h"
#include "runtime/base/calendar.h"

#include <endian.h>
#include <inttypes.h>
#include <sys/param.h>

struct pin_name pin_request_name(const struct pinning_request *request)
{
    struct pin_name name;
    snprintf(name.text, sizeof name.text, "request-%" PRIu64, request->first_created_ms);
    return name;
}

static uint64_t time_of(const struct store_cursor *cursor)
{
    uint64_t key = 0;
    memcpy(&key, cursor->key, sizeof key);
    return ~be64toh(key);
}

void pin_requests_load(struct core *core)
{
    struct store_cursor cursor = { 0 };
    struct buffer record = { 0 };
    if (store_load_record(core->store, STORE_TABLE_PIN_REQUESTS, &cursor, &record))
        core->last_request_ms = time_of(&cursor);
    buffer_fini(&record);
}

uint64_t pin_requests_new_time(struct core *core)
{
    const uint64_t now_ms = calendar_ms(calendar_now());
    return core->last_request_ms = MAX(now_ms, core->last_request_ms + 1);
}

static bool decode(struct pinning_request *request)
{
    struct error damage;
    request->json = buffer_view(&request->record);
    return view_take_varint(&request->json, &request->job_id) &&
           view_take_varint(&request->json, &request->first_created_ms) &&
           cid_take(&request->json, &request->root, &damage);
}

enum store_result pin_request_next(const struct core *core, struct task *task, uint64_t before_ms,
                                   struct pinning_request *request)
{
    const uint64_t key = htobe64(~before_ms);
    struct store_cursor cursor = { .length = sizeof key };
    memcpy(cursor.key, &key, sizeof key);
    enum store_result result = STORE_DONE;
    do
        result = store_next_record(core->store, task, STORE_TABLE_PIN_REQUESTS, &cursor,
                                   &request->record);
    while (result == STORE_DONE && !decode(request));
    request->created_ms = time_of(&cursor);
    return result;
}

enum store_result pin_request_write(const struct core *core, struct task *task,
                                    const struct pinning_request *request, struct store_op **op)
{
    const uint64_t key = htobe64(~request->created_ms);
    struct buffer record = { 0 };
    if (request->json.length > 0) {
        buffer_append_varint(&record, request->job_id);
        buffer_append_varint(&record, request->first_created_ms);
        buffer_append(&record, cid_bytes(&request->root));
        buffer_append(&record, request->json);
    }
    const enum store_result result =
        store_set_record(core->store, task, STORE_TABLE_PIN_REQUESTS, view_of(&key, sizeof key),
                         buffer_view(&record), op);
    buffer_fini(&record);
    return result;
}

// The id of a job that a crash kept from being recorded is given out again.
struct job *pin_request_job(const struct core *core, const struct pinning_request *request)
{
    struct job *job = jobs_find(core->jobs, request->job_id);
    return job != NULL && !job->is_forgotten &&
                   strcmp(job->options.pin.name, pin_request_name(request).text) == 0
               ? job
               : NULL;
}

enum store_result pin_request_status(const struct core *core, struct task *task,
                                     const struct pinning_request *request,
                                     enum request_status *status, const char **details)
{
    struct pin pin;
    const enum store_result result =
        store_find_pin(core->store, task, pin_request_name(request).text, &pin);
    *status = REQUEST_PINNED;
    *details = NULL;
    if (result == STORE_LATER ||
        (result == STORE_DONE && cid_names_same_node(&pin.root, &request->root)))
        return result;
    const struct job *job = pin_request_job(core, request);
    *status = job == NULL || job_has_ended(job) ? REQUEST_FAILED
              : job->state == JOB_RUNNING       ? REQUEST_PINNING
                                                : REQUEST_QUEUED;
    if (job != NULL && job->error != NULL)
        *details = job->error->message;
    else if (*status == REQUEST_FAILED)
        *details = "its job has ended, or its pin was removed, on the node";
    return STORE_DONE;
}
