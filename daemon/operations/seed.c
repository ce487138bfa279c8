// "seed": the call's fetcher reuses what is in "files" until "end_fetch".
// Each has "path" in base 64, "device" and "inode". For commands alone: see seen_file.h.
#include "daemon/config/repository_layout.h"
#include "daemon/core/seen_file.h"
#include "daemon/operations/operations.h"
#include "exchange/delta/old_files.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <stdlib.h>

struct seed_check {
    struct owned_job job;
    struct string_list paths;
    struct seen_file *files;
    bool is_refused;
    struct error refusal;
};

static void check_files(struct pool_job *job)
{
    struct seed_check *check = CONTAINER_OF(job, struct seed_check, job.pool);
    for (size_t i = 0; i < check->paths.count && !check->is_refused; i++)
        check->is_refused = !seen_file_check(&check->files[i], &check->refusal);
}

static void use_files(struct pool_job *job)
{
    struct seed_check *check = CONTAINER_OF(job, struct seed_check, job.pool);
    struct call *call = owned_job_end(&check->job);
    if (call != NULL && check->is_refused) {
        call_fail(call, &check->refusal);
    } else if (call != NULL) {
        struct old_data *old = old_files_new(call->core->runtime, &check->paths, repository_is_at);
        old->is_small = field_is_true(call->arguments, "small");
        call_seed(call, old, field_is_true(call->arguments, "related"));
        call_finish(call, NULL);
    }
    string_list_fini(&check->paths);
    free(check->files);
    free(check);
}

static bool start(struct call *call, const json_t *arguments, struct error *error)
{
    const json_t *files = json_object_get(arguments, "files");
    if (!seen_file_check_user(call->core, field_number(arguments, "user"), error))
        return false;
    struct seed_check *check = NEW(struct seed_check);
    check->job = (struct owned_job){ .pool = { check_files, use_files },
                                     .owner = call,
                                     .runs_on = POOL_USER_FILES };
    check->files = memory_zeroed(json_array_size(files) + 1, sizeof *check->files);
    struct buffer path = { 0 };
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        path.length = 0;
        if (!text_from_base64(field_text(file, "path"), &path))
            path.length = 0; // which is refused
        string_list_add(&check->paths, buffer_view(&path));
        check->files[i] =
            (struct seen_file){ check->paths.items[i],
                                (uint64_t)json_integer_value(json_object_get(file, "device")),
                                (uint64_t)json_integer_value(json_object_get(file, "inode")) };
    }
    buffer_fini(&path);
    owned_job_start(&check->job, call->core->runtime, call->state);
    return true;
}

static void fini(struct call *call)
{
    owned_jobs_abandon(call->state);
}

const struct operation operation_seed = { "seed", sizeof(struct list), start, NULL, fini };

// "end_fetch": lets go of the seeds, and gives what the fetcher has moved since the last time.
static bool end_fetch(struct call *call, const json_t *arguments, struct error *error)
{
    (void)arguments, (void)error;
    call_seed(call, NULL, false);
    const struct fetch_totals totals =
        call->fetcher != NULL ? fetcher_take_totals(call->fetcher) : (struct fetch_totals){ 0 };
    call_finish(call, json_pack("{sI sI}", "wire_bytes", (json_int_t)totals.wire_bytes,
                                "reused_bytes", (json_int_t)totals.reused_bytes));
    return true;
}

const struct operation operation_end_fetch = { .name = "end_fetch", .start = end_fetch };
