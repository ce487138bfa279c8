// The node's background pins. Only a daemon runs them; a helper lists and cancels them, and keeps
// what they have fetched.
#pragma once

#include "daemon/core/job.h"

struct jobs;

// Loads the records. Call it before the loop runs.
struct jobs *jobs_open(struct core *core);
// Jobs that have not ended go on at the next start. Every watcher must have left.
void jobs_close(struct jobs *jobs);

MUST_CHECK bool jobs_check_room(const struct jobs *jobs, size_t count, struct error *error);
// Ids are consecutive. The job starts once its record is durable, and fails if that cannot be. It
// shares `scope`. `max_attempts` of 0 is the default.
uint64_t jobs_add(struct jobs *jobs, const struct pinner_options *options, json_t *scope,
                  uint64_t max_attempts);

// For a job that was just added. Takes the follower, whose versions then replace the job's root.
void job_follow(struct job *job, struct name_follower *follower_or_null);

// A job is valid within one turn. Both give NULL if there is none.
struct job *jobs_find(const struct jobs *jobs, uint64_t id);
struct job *jobs_next(const struct jobs *jobs, uint64_t after_id);
// Does nothing to a job that has ended, or whose pin is being committed.
void job_cancel(struct job *job);
bool job_end_is_recorded(const struct job *job);

struct job_watcher {
    struct link link; // leave with list_remove
    // After each write of a job's record; `is_recorded` says whether any has succeeded.
    void (*saved)(struct job_watcher *watcher, struct job *job);
};

void jobs_watch(struct jobs *jobs, struct job_watcher *watcher);
