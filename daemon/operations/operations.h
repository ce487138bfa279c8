// Everything that a caller can ask of the node.
#pragma once

#include "daemon/operations/call.h"

extern const struct operation operation_put, operation_sync;
extern const struct operation operation_pin, operation_pin_many, operation_pins, operation_unpin;
extern const struct operation operation_gc, operation_fsck;
extern const struct operation operation_seed, operation_end_fetch, operation_stay_in_swarms;
extern const struct operation operation_add_jobs, operation_jobs, operation_await_job;
extern const struct operation operation_status, operation_peers;
extern const struct operation operation_connect, operation_providers, operation_resolve_name;
extern const struct operation operation_open_share, operation_start_share, operation_share_news;
extern const struct operation operation_tell_sender;

extern const struct operation operation_publish_name, operation_watch_name;
// For the pinning service alone, and so not to be found by name.
extern const struct operation operation_set_pin_request;

const struct operation *operation_find(const char *name);
