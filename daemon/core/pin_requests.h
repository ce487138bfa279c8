// The requests made to the pinning service. Each is a record that never changes, a job, and in the
// end a pin that has a name of the request's own; its status follows from the last two.
#pragma once

#include "daemon/core/core.h"

enum request_status { REQUEST_QUEUED, REQUEST_PINNING, REQUEST_PINNED, REQUEST_FAILED };

// All zeroes is none.
struct pinning_request {
    uint64_t created_ms; // since 1970; unique, and so its id
    struct buffer record;
    uint64_t job_id;
    uint64_t first_created_ms; // of the first that it replaces, whose pin it takes over; or its own
    struct cid root;
    struct view json; // the client's Pin object, in `record`
};

struct pin_name {
    char text[32];
};

struct pin_name pin_request_name(const struct pinning_request *request);
// Later than any before, for a new request.
uint64_t pin_requests_new_time(struct core *core);
// Call it before the loop runs.
void pin_requests_load(struct core *core);

// These are as the store's calls.

// The newest that is older than `before_ms`.
enum store_result pin_request_next(const struct core *core, struct task *task, uint64_t before_ms,
                                   struct pinning_request *request);
// With empty `json`, it deletes.
enum store_result pin_request_write(const struct core *core, struct task *task,
                                    const struct pinning_request *request, struct store_op **op);
// DONE or LATER. `details` is NULL, or valid within this turn.
enum store_result pin_request_status(const struct core *core, struct task *task,
                                     const struct pinning_request *request,
                                     enum request_status *status, const char **details);
// NULL once that has been forgotten.
struct job *pin_request_job(const struct core *core, const struct pinning_request *request);
