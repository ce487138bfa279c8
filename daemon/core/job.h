// One background pin, and the record that carries it across restarts.
#pragma once

#include "daemon/core/name_follower.h"
#include "daemon/core/pinner.h"
#include "runtime/base/table.h"

enum job_state {
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_RETRYING,
    JOB_FOLLOWING,
    JOB_DONE,
    JOB_FAILED,
    JOB_CANCELLED
};

struct job {
    struct jobs *jobs;
    struct table_entry in_all;
    struct link link; // while it is queued, and once its end is recorded
    struct task task;

    uint64_t id;
    struct pinner_options options;  // but for scope and claim
    json_t *scope;                  // until it ends
    struct name_follower *follower; // if it follows a name, until it ends
    enum job_state state;
    uint64_t attempts;
    uint64_t fruitless_attempts, max_fruitless_attempts; // in a row
    uint64_t bytes, total_bytes;
    struct error *error; // the last, or NULL

    struct store_claim *claim; // what it has fetched, kept between attempts and across restarts
    struct store_claim *earlier_claim; // for another audience; it keeps what was fetched
    struct pin_ticket ticket;
    struct pinner *pinner;
    uint64_t bytes_before_attempt;
    struct timer retry;
    uint64_t sampled_ms, sampled_bytes, rate;

    bool is_recorded, has_changed, has_stale_record, is_forgotten;
    struct store_op *saving;
};

static inline bool job_has_ended(const struct job *job)
{
    return job->state >= JOB_DONE;
}

void job_set_error(struct job *job, const struct error *error_or_null);
// Brings the bytes, the total and the rate of a running job up to date.
void job_measure(struct job *job);
// As `jobs --json` prints it.
json_t *job_describe(struct job *job);

void job_encode(struct job *job, struct buffer *record);
// Fills a zeroed job, and resumes its claim. On failure it holds nothing.
MUST_CHECK bool job_decode(struct view record, struct store *store, struct job *job,
                           struct error *error);
