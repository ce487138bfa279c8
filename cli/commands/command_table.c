#include "cli/commands/command.h"

extern const struct command command_get, command_cat, command_put, command_share, command_ls,
    command_stat, command_resolve, command_verify, command_mount, command_car_export,
    command_car_import, command_block_get, command_block_put, command_block_stat, command_pin_add,
    command_pin_rm, command_pin_ls, command_jobs, command_jobs_wait, command_jobs_cancel,
    command_gc, command_fsck, command_daemon, command_id, command_status, command_peers,
    command_connect, command_providers, command_config, command_complete, command_name_publish,
    command_name_ls, command_name_watch, command_key_import, command_key_export;

// In the order of the help.
const struct command *const commands[] = {
    &command_get,        &command_cat,        &command_put,          &command_share,
    &command_ls,         &command_stat,       &command_resolve,      &command_verify,
    &command_mount,      &command_car_export, &command_car_import,   &command_block_get,
    &command_block_put,  &command_block_stat, &command_pin_add,      &command_pin_rm,
    &command_pin_ls,     &command_jobs,       &command_jobs_wait,    &command_jobs_cancel,
    &command_gc,         &command_fsck,       &command_name_publish, &command_name_ls,
    &command_name_watch, &command_key_import, &command_key_export,   &command_daemon,
    &command_id,         &command_status,     &command_peers,        &command_connect,
    &command_providers,  &command_config,     &command_complete,     NULL,
};
