#include "daemon/api/endpoints.h"

static const struct rpc_endpoint *const endpoints[] = {
    &endpoint_version,     &endpoint_id,           &endpoint_repo_stat,
    &endpoint_repo_gc,     &endpoint_swarm_peers,  &endpoint_swarm_connect,
    &endpoint_add,         &endpoint_cat,          &endpoint_get,
    &endpoint_ls,          &endpoint_files_stat,   &endpoint_block_get,
    &endpoint_block_stat,  &endpoint_block_put,    &endpoint_dag_put,
    &endpoint_dag_get,     &endpoint_dag_import,   &endpoint_dag_export,
    &endpoint_dag_stat,    &endpoint_refs,         &endpoint_resolve,
    &endpoint_dag_resolve, &endpoint_name_resolve, &endpoint_name_publish,
    &endpoint_pin_add,     &endpoint_pin_rm,       &endpoint_pin_update,
    &endpoint_pin_ls,
};

const struct rpc_endpoint *endpoint_find(struct view path, struct view *argument)
{
    if (view_equal(path, view_of_string("refs/local"))) // a command of its own
        return NULL;
    for (size_t i = 0; i < COUNT_OF(endpoints); i++) {
        *argument = path;
        if (view_take_literal(argument, endpoints[i]->name) &&
            (argument->length == 0 || view_take_literal(argument, "/")))
            return endpoints[i];
    }
    return NULL;
}
