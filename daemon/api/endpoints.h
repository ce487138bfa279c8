// Kubo's commands, as its RPC API has them under /api/v0.
#pragma once

#include "daemon/api/rpc.h"

extern const struct rpc_endpoint endpoint_version, endpoint_id, endpoint_repo_stat,
    endpoint_repo_gc;
extern const struct rpc_endpoint endpoint_swarm_peers, endpoint_swarm_connect;
extern const struct rpc_endpoint endpoint_add, endpoint_cat, endpoint_get, endpoint_ls,
    endpoint_files_stat;
extern const struct rpc_endpoint endpoint_block_get, endpoint_block_stat, endpoint_block_put;
extern const struct rpc_endpoint endpoint_dag_put, endpoint_dag_get, endpoint_dag_import,
    endpoint_dag_export;
extern const struct rpc_endpoint endpoint_dag_stat, endpoint_refs;
extern const struct rpc_endpoint endpoint_resolve, endpoint_dag_resolve, endpoint_name_resolve,
    endpoint_name_publish;
extern const struct rpc_endpoint endpoint_pin_add, endpoint_pin_rm, endpoint_pin_update,
    endpoint_pin_ls;

// `path` is a command's name, perhaps followed by a slash and `argument`. NULL if there is none.
const struct rpc_endpoint *endpoint_find(struct view path, struct view *argument);
