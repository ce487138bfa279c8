// block/put, dag/put and dag/import: storing blocks that the client has made.
#include "blockstore/ipld/car.h"
#include "blockstore/ipld/dag_convert.h"
#include "daemon/api/endpoints.h"
#include "daemon/api/upload.h"
#include "runtime/base/json_fields.h"

struct putting {
    bool pins;
    struct buffer roots; // binary CIDs, to be pinned
    struct view unpinned;

    struct cid_prefix prefix;
    uint64_t input_codec; // of dag/put
    struct buffer part, converted;

    struct car_reader car;
    uint64_t block_count, block_bytes;
};

static void fini(struct rpc *rpc)
{
    struct putting *putting = rpc->state;
    buffer_fini(&putting->roots);
    buffer_fini(&putting->part);
    buffer_fini(&putting->converted);
    car_reader_fini(&putting->car);
}

static rpc_stage pin_next;

static enum walk_step report_root(struct rpc *rpc, struct error *error)
{
    (void)error;
    rpc_add_line(rpc, json_pack("{s{so ss}}", "Root", "Cid", rpc_cid_link(&rpc->cid), "PinErrorMsg",
                                field_text(rpc->result, "error")));
    return rpc_go_to(rpc, pin_next);
}

static enum walk_step pin_next(struct rpc *rpc, struct error *error)
{
    struct putting *putting = rpc->state;
    const bool is_car = rpc->endpoint == &endpoint_dag_import;
    if (putting->unpinned.length > 0) {
        if (!cid_take(&putting->unpinned, &rpc->cid, error))
            return WALK_FAILED;
        rpc->survives_failure = is_car;
        return rpc_run(rpc, &operation_pin,
                       json_pack("{so sb}", "root", rpc_cid_text(&rpc->cid), "offline", is_car),
                       is_car ? report_root : pin_next);
    }
    if (is_car && option_flag(&rpc->arguments, "stats", false))
        rpc_add_line(rpc, json_pack("{s{sI sI}}", "Stats", "BlockCount",
                                    (json_int_t)putting->block_count, "BlockBytesCount",
                                    (json_int_t)putting->block_bytes));
    return rpc_go_to(rpc, NULL);
}

static enum walk_step sync_and_pin(struct rpc *rpc, struct error *error)
{
    (void)error;
    struct putting *putting = rpc->state;
    putting->unpinned = buffer_view(&putting->roots);
    return rpc_run(rpc, &operation_sync, NULL, pin_next);
}

static enum walk_step begin(struct rpc *rpc, bool pins, rpc_stage *stage)
{
    ((struct putting *)rpc->state)->pins = pins;
    if (!pins)
        upload_hold_blocks(rpc);
    return rpc_go_to(rpc, stage);
}

// block/put does not parse: IPFS Cluster names all the blocks of a request by its first one's
// codec.
static bool put_part(struct rpc *rpc, struct error *error)
{
    struct putting *putting = rpc->state;
    const bool converts = rpc->endpoint == &endpoint_dag_put;
    struct view data = view_of(buffer_string(&putting->part), putting->part.length);
    putting->part.length = putting->converted.length = 0;
    if (converts && !dag_convert(putting->input_codec, data, view_of(NULL, 0),
                                 putting->prefix.codec, &putting->converted, error))
        return false;
    if (converts)
        data = view_of(buffer_string(&putting->converted), putting->converted.length);
    if (!cid_compute(putting->prefix, data, &rpc->cid, error) ||
        !upload_add_block(rpc, &rpc->cid, data, NULL, error))
        return false;
    if (putting->pins)
        buffer_append(&putting->roots, cid_bytes(&rpc->cid));
    rpc_add_line(rpc, converts ? json_pack("{so}", "Cid", rpc_cid_link(&rpc->cid))
                               : json_pack("{so sI}", "Key", rpc_cid_text(&rpc->cid), "Size",
                                           (json_int_t)data.length));
    return true;
}

static enum walk_step put_parts(struct rpc *rpc, struct error *error)
{
    struct putting *putting = rpc->state;
    if (upload_has_batch(rpc))
        return upload_store(rpc, true);
    bool has_part = false;
    const enum walk_step step =
        upload_read_part(rpc, &putting->part, BLOCK_MAX_BYTES, &has_part, error);
    if (step != WALK_ITEM)
        return step;
    if (!has_part)
        return upload_store_rest(rpc, true, sync_and_pin);
    return put_part(rpc, error) ? WALK_DONE : WALK_FAILED;
}

static bool read_prefix(struct rpc *rpc, const char *codec, const char *hash, struct error *error)
{
    struct cid_prefix *prefix = &((struct putting *)rpc->state)->prefix;
    *prefix = (struct cid_prefix){ 1, CODEC_RAW, HASH_SHA2_256, SHA2_256_BYTES };
    return codec_parse(codec, &prefix->codec, error) &&
           (hash == NULL || hash_by_name(hash, &prefix->hash, &prefix->digest_length, error));
}

static const char *text_or(const struct rpc *rpc, const char *name, const char *if_absent)
{
    const char *text = option_text(&rpc->arguments, name);
    return text != NULL && text[0] != '\0' ? text : if_absent;
}

static enum walk_step block_put(struct rpc *rpc, struct error *error)
{
    struct cid_prefix *prefix = &((struct putting *)rpc->state)->prefix;
    const char *codec = text_or(rpc, "cid-codec", "raw");
    const char *format = text_or(rpc, "format", NULL); // the older option, with names of its own
    const bool is_v0 = format != NULL && strcmp(format, "v0") == 0;
    if (format != NULL && strcmp(codec, "raw") != 0)
        return RPC_FAIL(error, STATUS_USAGE, "format and cid-codec cannot both be given");
    if (format != NULL)
        codec = is_v0 || strcmp(format, "protobuf") == 0 ? "dag-pb"
                : strcmp(format, "cbor") == 0            ? "dag-cbor"
                                                         : format;
    if (!read_prefix(rpc, codec, text_or(rpc, "mhtype", NULL), error))
        return WALK_FAILED;
    const int64_t length = option_number(&rpc->arguments, "mhlen", -1);
    prefix->digest_length = length >= 0 ? (size_t)length : prefix->digest_length;
    prefix->version = is_v0 ? 0 : 1;
    return begin(rpc, option_flag(&rpc->arguments, "pin", false), put_parts);
}

const struct rpc_endpoint endpoint_block_put = { .name = "block/put",
                                                 .start = block_put,
                                                 .options = { .flags = "pin", .numbers = "mhlen" },
                                                 .takes_body = true,
                                                 .state_bytes = sizeof(struct putting),
                                                 .fini = fini };

static enum walk_step dag_put(struct rpc *rpc, struct error *error)
{
    struct putting *putting = rpc->state;
    if (!read_prefix(rpc, text_or(rpc, "store-codec", "dag-cbor"), text_or(rpc, "hash", NULL),
                     error) ||
        !codec_parse(text_or(rpc, "input-codec", "dag-json"), &putting->input_codec, error))
        return WALK_FAILED;
    return begin(rpc, option_flag(&rpc->arguments, "pin", false), put_parts);
}

const struct rpc_endpoint endpoint_dag_put = { .name = "dag/put",
                                               .start = dag_put,
                                               .options = { .flags = "pin",
                                                            .unsupported = "format input-enc" },
                                               .takes_body = true,
                                               .state_bytes = sizeof(struct putting),
                                               .fini = fini };

static bool end_car(struct putting *putting, struct error *error)
{
    if (!car_reader_finish(&putting->car, error))
        return false;
    for (size_t i = 0; putting->pins && i < putting->car.root_count; i++)
        buffer_append(&putting->roots, cid_bytes(&putting->car.roots[i]));
    car_reader_fini(&putting->car);
    putting->car = (struct car_reader){ 0 };
    return true;
}

static enum walk_step import_cars(struct rpc *rpc, struct error *error)
{
    struct putting *putting = rpc->state;
    if (upload_has_batch(rpc))
        return upload_store(rpc, false);
    struct car_section section;
    const enum parse parsed = car_reader_next(&putting->car, &section, error);
    if (parsed == PARSE_MALFORMED)
        return WALK_FAILED;
    if (parsed == PARSE_OK) {
        putting->block_count++;
        putting->block_bytes += section.data.length;
        return upload_add_block(rpc, &section.cid, section.data, NULL, error) ? WALK_DONE
                                                                              : WALK_FAILED;
    }
    enum multipart_event event = MULTIPART_END;
    struct view data;
    const enum walk_step step = upload_read(rpc, &event, &data, error);
    if (step != WALK_ITEM)
        return step;
    if (event == MULTIPART_END)
        return upload_store_rest(rpc, false, sync_and_pin);
    if (event == MULTIPART_DATA) {
        memcpy(car_reader_reserve(&putting->car, data.length), data.data, data.length);
        car_reader_commit(&putting->car, data.length);
    }
    return event != MULTIPART_PART_END || end_car(putting, error) ? WALK_DONE : WALK_FAILED;
}

static enum walk_step dag_import(struct rpc *rpc, struct error *error)
{
    (void)error;
    return begin(rpc, option_flag(&rpc->arguments, "pin-roots", true), import_cars);
}

const struct rpc_endpoint endpoint_dag_import = { .name = "dag/import",
                                                  .start = dag_import,
                                                  .options = { .flags = "pin-roots stats",
                                                               .unsupported = "local-only=false" },
                                                  .takes_body = true,
                                                  .state_bytes = sizeof(struct putting),
                                                  .fini = fini };
