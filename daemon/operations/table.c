#include "daemon/operations/operations.h"

#include <string.h>

static const struct operation *const operations[] = {
    &operation_put,         &operation_sync,         &operation_pin,
    &operation_status,      &operation_peers,        &operation_connect,
    &operation_providers,   &operation_resolve_name, &operation_pin_many,
    &operation_pins,        &operation_unpin,        &operation_gc,
    &operation_fsck,        &operation_add_jobs,     &operation_jobs,
    &operation_await_job,   &operation_publish_name, &operation_watch_name,
    &operation_seed,        &operation_end_fetch,    &operation_stay_in_swarms,
    &operation_open_share,  &operation_start_share,  &operation_share_news,
    &operation_tell_sender,
};

const struct operation *operation_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (strcmp(operations[i]->name, name) == 0)
            return operations[i];
    }
    return NULL;
}
