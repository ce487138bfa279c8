// block/* and dag/get: reading one block.
#include "blockstore/ipld/dag_convert.h"
#include "daemon/api/endpoints.h"

static enum walk_step send_block(struct rpc *rpc, struct error *error)
{
    (void)error;
    rpc->piece = rpc->block->data;
    rpc->content_bytes = rpc->piece.length;
    rpc_go_to(rpc, rpc_end);
    return WALK_ITEM;
}

static enum walk_step describe_block(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc_finish(rpc, json_pack("{so sI}", "Key", rpc_cid_text(&rpc->cid), "Size",
                                     (json_int_t)rpc->block->data.length));
}

static enum walk_step convert_block(struct rpc *rpc, struct error *error)
{
    const char *name = option_text(&rpc->arguments, "output-codec");
    uint64_t codec = CODEC_DAG_JSON;
    if ((name == NULL || codec_parse(name, &codec, error)) &&
        dag_convert(rpc->cid.codec, rpc->block->data, buffer_view(&rpc->rest), codec, &rpc->out,
                    error))
        return rpc_go_to(rpc, NULL);
    return WALK_FAILED;
}

static enum walk_step fetch(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc_fetch_block(rpc, rpc->endpoint == &endpoint_block_get    ? send_block
                                : rpc->endpoint == &endpoint_block_stat ? describe_block
                                                                        : convert_block);
}

const struct rpc_endpoint endpoint_block_get = { .name = "block/get",
                                                 .start = fetch,
                                                 .starts_resolved = true,
                                                 .min_arguments = 1,
                                                 .max_arguments = 1,
                                                 .content_type = "application/vnd.ipld.raw" };
const struct rpc_endpoint endpoint_block_stat = { .name = "block/stat",
                                                  .start = fetch,
                                                  .starts_resolved = true,
                                                  .min_arguments = 1,
                                                  .max_arguments = 1 };
const struct rpc_endpoint endpoint_dag_get = { .name = "dag/get",
                                               .start = fetch,
                                               .starts_resolved = true,
                                               .min_arguments = 1,
                                               .max_arguments = 1,
                                               .takes_inner_paths = true,
                                               .content_type = "text/plain" };
