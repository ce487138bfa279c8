#include "cli/commands/command.h"
#include "cli/commands/failures.h"
#include "cli/ui/output.h"
#include "runtime/base/json_fields.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool is_in_state(const json_t *job, const char *state)
{
    return strcmp(field_text(job, "state"), state) == 0;
}

static void print_job(json_t *job)
{
    const uint64_t total = field_number(job, "total");
    const char *name = field_text(job, "name");
    output_result(json_incref(job), "%-4" PRIu64 " %-9s %10s of %-10s %10s/s  %s%s%s",
                  field_number(job, "id"), field_text(job, "state"),
                  text_of_size(field_number(job, "bytes")).text,
                  total > 0 ? text_of_size(total).text : "?",
                  text_of_size(field_number(job, "rate")).text, field_text(job, "cid"),
                  name[0] != '\0' ? "  " : "", name);
}

static void list_job(void *has_queued, json_t *job)
{
    *(bool *)has_queued |= is_in_state(job, "queued");
    print_job(job);
    if (json_object_get(job, "error") != NULL)
        output_result(NULL, "     last error: %s", field_text(job, "error"));
    if (json_object_get(job, "retry_in_ms") != NULL)
        output_result(NULL, "     attempt %" PRIu64 " is in %s", field_number(job, "attempts") + 1,
                      text_of_duration(field_number(job, "retry_in_ms")).text);
}

static bool run_list(struct invocation *invocation, struct error *error)
{
    bool has_queued = false;
    const struct call_observer observer = { .item = list_job, .context = &has_queued };
    json_t *result = invocation_call(invocation, "jobs", &observer, error);
    if (result == NULL)
        return false;
    if (has_queued && !field_is_true(result, "daemon"))
        output_note(NULL, "no daemon is running: queued jobs go on when one starts");
    json_decref(result);
    return true;
}

static bool judge(const json_t *job, bool cancels, struct error *error)
{
    if (is_in_state(job, cancels ? "cancelled" : "done"))
        return true;
    if (cancels)
        return FAIL(error, STATUS_FAILED, "it had already ended: %s", field_text(job, "state"));
    if (is_in_state(job, "cancelled"))
        return FAIL(error, STATUS_FAILED, "it was cancelled");
    error_of_json(job, error);
    return false;
}

static bool await_job(struct client *client, const char *text, bool cancels, struct error *error)
{
    uint64_t id = 0;
    if (!text_to_count(text, &id, error) || !output_flush(error))
        return false;
    const struct call_observer observer = { .shows_progress = !cancels };
    json_t *job =
        client_call(client, "await_job",
                    json_pack("{sI sb}", "id", (json_int_t)MIN(id, INT64_MAX), "cancel", cancels),
                    &observer, error);
    if (job == NULL)
        return false;
    print_job(job);
    const bool is_as_asked = judge(job, cancels, error);
    json_decref(job);
    return is_as_asked;
}

static bool await_each(struct invocation *invocation, bool cancels, struct error *error)
{
    struct client *client = invocation_client(invocation, error);
    if (client == NULL)
        return false;
    struct failures failures = { .total = invocation->arguments.count };
    for (size_t i = 0; i < failures.total; i++) {
        char *subject = memory_printf("job %s", invocation->arguments.items[i]);
        if (!await_job(client, invocation->arguments.items[i], cancels, error))
            failures_add(&failures, subject, error);
        free(subject);
    }
    return failures_finish(&failures, cancels ? "jobs were not cancelled" : "jobs did not succeed",
                           error);
}

static bool run_wait(struct invocation *invocation, struct error *error)
{
    return await_each(invocation, false, error);
}

static bool run_cancel(struct invocation *invocation, struct error *error)
{
    return await_each(invocation, true, error);
}

const struct command command_jobs = {
    .name = "jobs",
    .arguments = "",
    .summary = "List the background pins",
    .details = "Shows each job's id, state, bytes, total, rate, root, name and last error.",
    .examples = "blockfetch jobs\nblockfetch jobs wait 7\nblockfetch jobs cancel 7",
    .needs = NEEDS_REPOSITORY,
    .run = run_list,
};

const struct command command_jobs_wait = {
    .name = "jobs wait",
    .arguments = "ID...",
    .summary = "Wait for jobs to end, and exit as they did",
    .details = "A job goes on if this command is interrupted, or its --deadline passes.",
    .examples = "blockfetch jobs wait $(blockfetch pin add CID --background)",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .needs = NEEDS_REPOSITORY,
    .run = run_wait,
};

const struct command command_jobs_cancel = {
    .name = "jobs cancel",
    .arguments = "ID...",
    .summary = "Cancel jobs",
    .details = "What they have fetched becomes cache.",
    .examples = "blockfetch jobs cancel 7",
    .min_arguments = 1,
    .max_arguments = SIZE_MAX,
    .needs = NEEDS_REPOSITORY,
    .run = run_cancel,
};
