// Turns each version of "/ipns/NAME[/path]" into the root that a job is to pin.
#pragma once

#include "daemon/core/core.h"

struct name_follower;

// Reads "follow", and the "records" that an earlier one saved. NULL if there is nothing to follow.
struct name_follower *name_follower_of_json(const json_t *json);
// Sets those two. The records are those of the last version taken.
void name_follower_save(const struct name_follower *follower, json_t *json);
const char *name_follower_ref(const struct name_follower *follower);
bool name_follower_has_version(const struct name_follower *follower);
// Accepts NULL.
void name_follower_free(struct name_follower *follower);

struct followed_version {
    struct cid root, origin; // the path leads from the origin to the root
};

enum follow_step {
    FOLLOW_WAITING,
    FOLLOW_VERSION,
    FOLLOW_SETBACK, // the error says what failed; it goes on
    FOLLOW_FAILED,
};

// For the task's step, which it wakes. The first call starts it.
MUST_CHECK enum follow_step name_follower_step(struct name_follower *follower, struct core *core,
                                               const json_t *scope, struct task *task,
                                               struct followed_version *version,
                                               struct error *error);
