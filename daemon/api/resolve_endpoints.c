// resolve, dag/resolve and name/*: what a path or a name stands for, and making a name stand for
// it.
#include "daemon/api/endpoints.h"
#include "daemon/config/keystore.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

static enum walk_step report_path(struct rpc *rpc, struct error *error)
{
    (void)error;
    char *path = memory_printf("/ipfs/%s%s%s", cid_format(&rpc->cid).text,
                               rpc->rest.length > 0 ? "/" : "", buffer_string(&rpc->rest));
    json_t *json = json_pack("{so}", "Path", string_to_json(path));
    free(path);
    return rpc_finish(rpc, json);
}

const struct rpc_endpoint endpoint_resolve = { .name = "resolve",
                                               .start = report_path,
                                               .starts_resolved = true,
                                               .min_arguments = 1,
                                               .max_arguments = 1,
                                               .options.unsupported = "recursive=true",
                                               .takes_inner_paths = true };

static enum walk_step report_cid(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc_finish(rpc, json_pack("{so so}", "Cid", rpc_cid_link(&rpc->cid), "RemPath",
                                     string_to_json(buffer_string(&rpc->rest))));
}

const struct rpc_endpoint endpoint_dag_resolve = { .name = "dag/resolve",
                                                   .start = report_cid,
                                                   .starts_resolved = true,
                                                   .min_arguments = 1,
                                                   .max_arguments = 1,
                                                   .takes_inner_paths = true };

static enum walk_step report_target(struct rpc *rpc, struct error *error)
{
    struct ref target = { 0 };
    if (!ref_follow_name(&rpc->ref, field_text(rpc->result, "path"), &target, error))
        return WALK_FAILED;
    struct buffer path = { 0 };
    buffer_printf(&path, "/ipfs/");
    ref_format(&target, &path);
    json_t *json = json_pack("{so}", "Path", text_to_json(buffer_view(&path)));
    buffer_fini(&path);
    ref_fini(&target);
    return rpc_finish(rpc, json);
}

static enum walk_step name_resolve(struct rpc *rpc, struct error *error)
{
    struct identity key = { 0 };
    if (rpc->arguments.values.count == 0 &&
        !keystore_load(rpc->core->repository->path, DEFAULT_KEY_NAME, &key, error))
        return WALK_FAILED;
    const struct peer_id_text own = peer_id_format(&key.id);
    identity_wipe(&key);
    const char *name = rpc->arguments.values.count > 0 ? rpc_take_argument(rpc) : own.text;
    char *path = memory_printf(
        "%s%s", text_starts_with(view_of_string(name), "/ipns/") ? "" : "/ipns/", name);
    const bool is_valid = ref_parse(path, &rpc->ref, error);
    free(path);
    return is_valid ? rpc_run(rpc, &operation_resolve_name,
                              json_pack("{so}", "name", json_string_nocheck(rpc->ref.name)),
                              report_target)
                    : WALK_FAILED;
}

const struct rpc_endpoint endpoint_name_resolve = { .name = "name/resolve",
                                                    .start = name_resolve,
                                                    .max_arguments = 1,
                                                    .options.unsupported = "recursive=true" };

static enum walk_step report_published(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc_finish(rpc, json_pack("{ss so}", "Name", field_text(rpc->result, "name"), "Value",
                                     text_to_json(buffer_view(rpc->state))));
}

static enum walk_step publish(struct rpc *rpc, struct error *error)
{
    const char *key = option_text(&rpc->arguments, "key");
    uint64_t ttl_ms = DEFAULT_TTL_MS;
    uint64_t lifetime_ms = DEFAULT_LIFETIME_MS;
    if (!option_duration(&rpc->arguments, "ttl", &ttl_ms, error) ||
        !option_duration(&rpc->arguments, "lifetime", &lifetime_ms, error))
        return WALK_FAILED;
    return rpc_run(rpc, &operation_publish_name,
                   json_pack("{so so sI sI}", "key",
                             json_string_nocheck(key != NULL ? key : DEFAULT_KEY_NAME), "value",
                             json_string_nocheck(buffer_string(rpc->state)), "ttl_ms",
                             (json_int_t)MIN(ttl_ms, INT64_MAX), "lifetime_ms",
                             (json_int_t)MIN(lifetime_ms, INT64_MAX)),
                   report_published);
}

// Its state is the value.
static enum walk_step name_publish(struct rpc *rpc, struct error *error)
{
    const char *path = rpc_take_argument(rpc);
    if (!ref_parse(path, &rpc->ref, error))
        return WALK_FAILED;
    buffer_printf(rpc->state, "%s", rpc->ref.name == NULL ? "/ipfs/" : "");
    ref_format(&rpc->ref, rpc->state);
    return option_flag(&rpc->arguments, "resolve", true) ? rpc_resolve(rpc, path, publish, error)
                                                         : rpc_go_to(rpc, publish);
}

static void fini_value(struct rpc *rpc)
{
    buffer_fini(rpc->state);
}

const struct rpc_endpoint endpoint_name_publish = {
    .name = "name/publish",
    .start = name_publish,
    .min_arguments = 1,
    .max_arguments = 1,
    .options = { .flags = "resolve", .unsupported = "sequence ipns-base=base36" },
    .state_bytes = sizeof(struct buffer),
    .fini = fini_value
};
