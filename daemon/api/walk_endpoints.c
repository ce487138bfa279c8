// dag/export, dag/stat and refs: every block of a DAG.
#include "blockstore/ipld/dag_walk.h"
#include "blockstore/ipld/fingerprint_set.h"
#include "blockstore/ipld/links.h"
#include "daemon/api/endpoints.h"

static enum walk_step send_car(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc_send(
        rpc, car_stream_new(rpc_source(rpc),
                            &(struct car_plan){ .root = &rpc->cid, .identity_blocks = true }));
}

const struct rpc_endpoint endpoint_dag_export = { .name = "dag/export",
                                                  .start = send_car,
                                                  .starts_resolved = true,
                                                  .min_arguments = 1,
                                                  .max_arguments = 1,
                                                  .options.unsupported = "local-only=false",
                                                  .content_type = "application/vnd.ipld.car" };

struct dag_reading {
    struct dag_walk *walk;
    struct fingerprint_set seen; // in all the DAGs
    uint64_t blocks, bytes;      // of the present one
    uint64_t all_bytes, unique_bytes;
    json_t *dags;
};

static void fini(struct rpc *rpc)
{
    struct dag_reading *reading = rpc->state;
    dag_walk_free(reading->walk);
    fingerprint_set_fini(&reading->seen);
    json_decref(reading->dags);
}

static enum walk_step start_walk(struct rpc *rpc, struct dag_walk_options options, rpc_stage *stage)
{
    struct dag_reading *reading = rpc->state;
    reading->walk = dag_walk_new(rpc_source(rpc), &rpc->cid, options);
    reading->blocks = reading->bytes = 0;
    return rpc_go_to(rpc, stage);
}

static enum walk_step walk_on(struct dag_reading *reading, struct dag_item *item,
                              struct error *error)
{
    const enum walk_step step = dag_walk_next(reading->walk, item, error);
    if (step == WALK_ITEM) {
        reading->blocks++;
        reading->bytes += item->size;
    } else if (step == WALK_DONE) {
        dag_walk_free(reading->walk);
        reading->walk = NULL;
    }
    return step;
}

static rpc_stage stat_next, refs_next;

static enum walk_step count_blocks(struct rpc *rpc, struct error *error)
{
    struct dag_reading *reading = rpc->state;
    struct dag_item item;
    const enum walk_step step = walk_on(reading, &item, error);
    if (step == WALK_ITEM && fingerprint_set_add(&reading->seen, cid_bytes(item.cid)))
        reading->unique_bytes += item.size;
    if (step != WALK_DONE)
        return step == WALK_ITEM ? WALK_DONE : step;
    reading->all_bytes += reading->bytes;
    json_array_append_new(reading->dags, json_pack("{so sI sI}", "Cid", rpc_cid_text(&rpc->cid),
                                                   "Size", (json_int_t)reading->bytes, "NumBlocks",
                                                   (json_int_t)reading->blocks));
    return rpc_go_to(rpc, stat_next);
}

static enum walk_step stat_open(struct rpc *rpc, struct error *error)
{
    (void)error;
    return start_walk(rpc, (struct dag_walk_options){ .links_only = true }, count_blocks);
}

static enum walk_step stat_next(struct rpc *rpc, struct error *error)
{
    struct dag_reading *reading = rpc->state;
    const char *path = rpc_take_argument(rpc);
    if (reading->dags == NULL)
        reading->dags = json_array();
    if (path != NULL)
        return rpc_resolve(rpc, path, stat_open, error);
    const double ratio =
        reading->unique_bytes > 0 ? (double)reading->all_bytes / (double)reading->unique_bytes : 0;
    return rpc_finish(rpc,
                      json_pack("{sI sI sI sf sO}", "UniqueBlocks", (json_int_t)reading->seen.count,
                                "TotalSize", (json_int_t)reading->unique_bytes, "SharedSize",
                                (json_int_t)(reading->all_bytes - reading->unique_bytes), "Ratio",
                                ratio, "DagStats", reading->dags));
}

const struct rpc_endpoint endpoint_dag_stat = { .name = "dag/stat",
                                                .start = stat_next,
                                                .min_arguments = 1,
                                                .max_arguments = SIZE_MAX,
                                                .state_bytes = sizeof(struct dag_reading),
                                                .fini = fini };

static bool add_ref(void *context, const struct cid *cid, uint64_t size_hint, struct error *error)
{
    (void)size_hint, (void)error;
    struct rpc *rpc = context;
    if (!option_flag(&rpc->arguments, "unique", false) ||
        fingerprint_set_add(&((struct dag_reading *)rpc->state)->seen, cid_bytes(cid)))
        rpc_add_line(rpc, json_pack("{so ss}", "Ref", rpc_cid_text(cid), "Err", ""));
    return true;
}

static enum walk_step list_links(struct rpc *rpc, struct error *error)
{
    return links_each(rpc->block, add_ref, rpc, error) ? rpc_go_to(rpc, refs_next) : WALK_FAILED;
}

static enum walk_step list_blocks(struct rpc *rpc, struct error *error)
{
    struct dag_reading *reading = rpc->state;
    struct dag_item item;
    const enum walk_step step = walk_on(reading, &item, error);
    if (step != WALK_ITEM)
        return step == WALK_DONE ? rpc_go_to(rpc, refs_next) : step;
    if (reading->blocks > 1)
        add_ref(rpc, item.cid, 0, error);
    return WALK_DONE;
}

static enum walk_step refs_open(struct rpc *rpc, struct error *error)
{
    const int64_t depth = option_flag(&rpc->arguments, "recursive", false)
                              ? option_number(&rpc->arguments, "max-depth", -1)
                              : 1;
    if (depth > 1)
        return RPC_FAIL(error, STATUS_USAGE, "blockfetch does not support a max-depth over 1");
    if (depth >= 0)
        return depth == 0 ? rpc_go_to(rpc, refs_next) : rpc_fetch_block(rpc, list_links);
    return start_walk(
        rpc,
        (struct dag_walk_options){ .ordered = true,
                                   .links_only = true,
                                   .duplicates = !option_flag(&rpc->arguments, "unique", false) },
        list_blocks);
}

static enum walk_step refs_next(struct rpc *rpc, struct error *error)
{
    const char *path = rpc_take_argument(rpc);
    return path != NULL ? rpc_resolve(rpc, path, refs_open, error) : rpc_go_to(rpc, NULL);
}

const struct rpc_endpoint endpoint_refs = { .name = "refs",
                                            .start = refs_next,
                                            .min_arguments = 1,
                                            .max_arguments = SIZE_MAX,
                                            .options = { .flags = "recursive unique",
                                                         .numbers = "max-depth",
                                                         .unsupported =
                                                             "edges=false format=<dst>" },
                                            .state_bytes = sizeof(struct dag_reading),
                                            .fini = fini };
