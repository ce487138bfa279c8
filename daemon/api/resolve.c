// The stages that lead from an argument to a CID and its block.
#include "daemon/api/rpc.h"

#include "runtime/base/json_fields.h"

#include <sys/param.h>

enum { READ_AHEAD_BYTES = 128 << 20, MIN_WINDOW_BYTES = 256 << 10 }; // of all requests, and of one

bool rpc_open_source(struct rpc *rpc, struct error *error)
{
    if (!call_open_fetcher(&rpc->call, KEEP_CACHED, rpc->task, error))
        return false;
    const size_t share = READ_AHEAD_BYTES / rpc->service->requests.count;
    rpc_source(rpc)->window_bytes = MAX(MIN(share, SOURCE_WINDOW_BYTES), MIN_WINDOW_BYTES);
    return true;
}

struct block_source *rpc_source(const struct rpc *rpc)
{
    return fetcher_source(rpc->call.fetcher);
}

static enum walk_step follow_path(struct rpc *rpc, struct error *error)
{
    struct block *passed = NULL;
    const enum walk_step step = resolver_next(rpc->resolver, &passed, error);
    if (step != WALK_DONE)
        return step == WALK_ITEM ? WALK_DONE : step;
    rpc->cid = resolver_result(rpc->resolver)->cid;
    buffer_append(&rpc->rest, view_of_string(resolver_result(rpc->resolver)->rest));
    resolver_free(rpc->resolver);
    rpc->resolver = NULL;
    if (rpc->rest.length > 0 && !rpc->endpoint->takes_inner_paths)
        return RPC_FAIL(error, STATUS_INVALID, "the path ends inside the block %s",
                        cid_format(&rpc->cid).text);
    return rpc_go_to(rpc, rpc->after_resolving);
}

static enum walk_step start_path(struct rpc *rpc, struct error *error)
{
    if (!rpc_open_source(rpc, error))
        return WALK_FAILED;
    rpc->cid = rpc->ref.root;
    rpc->rest.length = 0;
    if (rpc->ref.path.count == 0)
        return rpc_go_to(rpc, rpc->after_resolving);
    rpc->resolver = resolver_new(rpc_source(rpc), &rpc->ref.root, &rpc->ref.path);
    return rpc_go_to(rpc, follow_path);
}

static enum walk_step follow_name(struct rpc *rpc, struct error *error)
{
    struct ref followed = { 0 };
    if (!ref_follow_name(&rpc->ref, field_text(rpc->result, "path"), &followed, error))
        return WALK_FAILED;
    ref_fini(&rpc->ref);
    rpc->ref = followed;
    return rpc_go_to(rpc, start_path);
}

enum walk_step rpc_resolve(struct rpc *rpc, const char *text, rpc_stage *next, struct error *error)
{
    struct ref ref;
    if (!ref_parse(text, &ref, error))
        return WALK_FAILED;
    ref_fini(&rpc->ref);
    rpc->ref = ref;
    rpc->after_resolving = next;
    return ref.name == NULL
               ? rpc_go_to(rpc, start_path)
               : rpc_run(rpc, &operation_resolve_name,
                         json_pack("{so}", "name", json_string_nocheck(ref.name)), follow_name);
}

static enum walk_step await_block(struct rpc *rpc, struct error *error)
{
    struct delivery delivery;
    if (!rpc_source(rpc)->take(rpc_source(rpc), &delivery))
        return WALK_WAITING;
    if (delivery.error != NULL) {
        *error = *delivery.error;
        return WALK_FAILED;
    }
    block_release(rpc->block);
    rpc->block = delivery.block;
    return rpc_go_to(rpc, rpc->next);
}

enum walk_step rpc_fetch_block(struct rpc *rpc, rpc_stage *next)
{
    rpc_source(rpc)->want(rpc_source(rpc), &(struct want){ .cid = rpc->cid });
    rpc->next = next;
    return rpc_go_to(rpc, await_block);
}

enum store_result rpc_next_pin(struct rpc *rpc, const struct cid *root_or_null,
                               struct store_cursor *cursor, struct pin *pin)
{
    return store_next_pin(rpc->core->store, rpc->task, root_or_null, AUDIENCE_OWNER, cursor, pin);
}
