// pin/add, pin/rm and pin/update. To Kubo's clients a root is pinned or not, however many pins it
// has here.
#include "daemon/api/endpoints.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

enum { PROGRESS_EVERY_MS = 500 };

struct pin_change {
    json_t *roots; // for the answer
    uint64_t earlier_blocks, earlier_bytes, reported_ms;
    struct store_cursor cursor;
    size_t removed_count; // of the present root's pins
    struct pin old;       // of pin/update
};

static void fini(struct rpc *rpc)
{
    json_decref(((struct pin_change *)rpc->state)->roots);
}

static void note_root(struct rpc *rpc)
{
    struct pin_change *change = rpc->state;
    if (change->roots == NULL)
        change->roots = json_array();
    json_array_append_new(change->roots, rpc_cid_text(&rpc->cid));
}

static enum walk_step report_roots(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc_finish(rpc, json_pack("{sO}", "Pins", ((struct pin_change *)rpc->state)->roots));
}

static void add_progress(struct rpc *rpc, uint64_t blocks, uint64_t bytes)
{
    struct pin_change *change = rpc->state;
    blocks += change->earlier_blocks;
    bytes += change->earlier_bytes;
    change->reported_ms = runtime_now_ms(rpc->core->runtime);
    rpc_add_line(rpc,
                 json_pack("{sI sI}", "Progress", (json_int_t)blocks, "Bytes", (json_int_t)bytes));
}

static void on_progress(struct rpc *rpc, const json_t *progress)
{
    const struct pin_change *change = rpc->state;
    if (rpc->out.length == 0 &&
        runtime_now_ms(rpc->core->runtime) - change->reported_ms >= PROGRESS_EVERY_MS)
        add_progress(rpc, field_number(progress, "blocks"), field_number(progress, "bytes"));
}

static json_t *describe_pin(const struct rpc *rpc, const char *name, bool is_direct)
{
    return json_pack("{so so so sb}", "root", rpc_cid_text(&rpc->cid), "origin",
                     rpc_cid_text(&rpc->ref.root), "name",
                     json_string_nocheck(name != NULL ? name : ""), "direct", is_direct);
}

static rpc_stage add_next;

static enum walk_step count_added(struct rpc *rpc, struct error *error)
{
    (void)error;
    struct pin_change *change = rpc->state;
    change->earlier_blocks += field_number(rpc->result, "blocks");
    change->earlier_bytes += field_number(rpc->result, "bytes");
    return rpc_go_to(rpc, add_next);
}

static enum walk_step add_root(struct rpc *rpc, struct error *error)
{
    (void)error;
    note_root(rpc);
    return rpc_run(rpc, &operation_pin,
                   describe_pin(rpc, option_text(&rpc->arguments, "name"),
                                !option_flag(&rpc->arguments, "recursive", true)),
                   count_added);
}

static enum walk_step add_next(struct rpc *rpc, struct error *error)
{
    const char *path = rpc_take_argument(rpc);
    if (path != NULL)
        return rpc_resolve(rpc, path, add_root, error);
    if (rpc->on_progress != NULL)
        add_progress(rpc, 0, 0);
    return report_roots(rpc, error);
}

static enum walk_step pin_add(struct rpc *rpc, struct error *error)
{
    (void)error;
    ((struct pin_change *)rpc->state)->reported_ms = runtime_now_ms(rpc->core->runtime);
    if (option_flag(&rpc->arguments, "progress", false))
        rpc->on_progress = on_progress;
    return rpc_go_to(rpc, add_next);
}

const struct rpc_endpoint endpoint_pin_add = { .name = "pin/add",
                                               .start = pin_add,
                                               .min_arguments = 1,
                                               .max_arguments = SIZE_MAX,
                                               .options.flags = "recursive progress",
                                               .state_bytes = sizeof(struct pin_change),
                                               .fini = fini };

static rpc_stage remove_next;

static enum walk_step remove_pins(struct rpc *rpc, struct error *error)
{
    struct pin_change *change = rpc->state;
    const bool is_update = rpc->endpoint == &endpoint_pin_update;
    struct pin pin;
    const enum store_result result = rpc_next_pin(rpc, &rpc->cid, &change->cursor, &pin);
    if (result == STORE_LATER)
        return WALK_WAITING;
    if (result != STORE_DONE) // IPFS Cluster forgives exactly this message
        return is_update || change->removed_count > 0
                   ? rpc_go_to(rpc, remove_next)
                   : RPC_FAIL(error, STATUS_NOT_FOUND, "not pinned or pinned indirectly");
    if (!pin.is_direct && !option_flag(&rpc->arguments, "recursive", true))
        return RPC_FAIL(error, STATUS_USAGE, "%s is pinned recursively",
                        cid_format(&rpc->cid).text);
    change->removed_count++;
    return rpc_run(rpc, &operation_unpin, describe_pin(rpc, pin.name, pin.is_direct), remove_pins);
}

static enum walk_step remove_root(struct rpc *rpc, struct error *error)
{
    (void)error;
    struct pin_change *change = rpc->state;
    note_root(rpc);
    change->cursor.length = change->removed_count = 0;
    return rpc_go_to(rpc, remove_pins);
}

static enum walk_step remove_next(struct rpc *rpc, struct error *error)
{
    const char *path = rpc_take_argument(rpc);
    return path != NULL ? rpc_resolve(rpc, path, remove_root, error) : report_roots(rpc, error);
}

const struct rpc_endpoint endpoint_pin_rm = { .name = "pin/rm",
                                              .start = remove_next,
                                              .min_arguments = 1,
                                              .max_arguments = SIZE_MAX,
                                              .options.flags = "recursive",
                                              .state_bytes = sizeof(struct pin_change),
                                              .fini = fini };

static enum walk_step remove_old(struct rpc *rpc, struct error *error)
{
    (void)error;
    struct pin_change *change = rpc->state;
    rpc->cid = change->old.root;
    change->cursor.length = 0;
    return rpc_go_to(rpc, remove_pins);
}

// A name belongs to one root, so it moves only if the old pin goes.
static enum walk_step pin_new(struct rpc *rpc, struct error *error)
{
    const struct pin *old = &((struct pin_change *)rpc->state)->old;
    const bool unpins = option_flag(&rpc->arguments, "unpin", true);
    note_root(rpc);
    if (cid_names_same_node(&old->root, &rpc->cid))
        return report_roots(rpc, error);
    json_t *pin = describe_pin(rpc, unpins ? old->name : NULL, false);
    json_object_set_new(pin, "replace", json_boolean(unpins));
    return rpc_run(rpc, &operation_pin, pin, unpins ? remove_old : report_roots);
}

static enum walk_step find_old(struct rpc *rpc, struct error *error)
{
    struct pin_change *change = rpc->state;
    const enum store_result result = rpc_next_pin(rpc, &rpc->cid, &change->cursor, &change->old);
    if (result == STORE_LATER)
        return WALK_WAITING;
    if (result != STORE_DONE)
        return RPC_FAIL(error, STATUS_NOT_FOUND, "'from' cid was not recursively pinned already");
    if (change->old.is_direct)
        return WALK_DONE;
    note_root(rpc);
    return rpc_resolve(rpc, rpc_take_argument(rpc), pin_new, error);
}

const struct rpc_endpoint endpoint_pin_update = { .name = "pin/update",
                                                  .start = find_old,
                                                  .starts_resolved = true,
                                                  .min_arguments = 2,
                                                  .max_arguments = 2,
                                                  .options.flags = "unpin",
                                                  .state_bytes = sizeof(struct pin_change),
                                                  .fini = fini };
