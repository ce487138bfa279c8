// pin/ls. The store knows the roots alone, so indirect pins are found by walking the stored DAGs.
#include "blockstore/ipld/dag_walk.h"
#include "blockstore/ipld/fingerprint_set.h"
#include "daemon/api/endpoints.h"
#include "runtime/base/text.h"

#include <stdlib.h>

struct pin_search {
    bool wants_direct, wants_recursive, wants_indirect;
    const char *name; // a part of it, or ""
    bool has_names, is_streamed;
    size_t listed_count;

    struct store_cursor cursor;
    struct pin best; // of the pins of one root, which lie together
    bool has_best;
    struct fetcher *stored;
    struct dag_walk *walk;
    struct cid reached; // by the walk, and yet to be looked up
    bool has_reached;
    struct fingerprint_set seen;
};

static void end_walk(struct pin_search *search)
{
    dag_walk_free(search->walk);
    search->walk = NULL;
}

static void fini(struct rpc *rpc)
{
    struct pin_search *search = rpc->state;
    end_walk(search);
    fetcher_close(search->stored);
    fingerprint_set_fini(&search->seen);
}

// It is written by hand, since there may be millions.
static void add_pin(struct rpc *rpc, const struct cid *cid, const char *type, const char *name)
{
    struct pin_search *search = rpc->state;
    if (search->is_streamed)
        buffer_printf(&rpc->out, "{\"Cid\":\"%s\",\"Type\":\"%s\"", cid_format(cid).text, type);
    else
        buffer_printf(&rpc->out, "%s\"%s\":{\"Type\":\"%s\"",
                      search->listed_count > 0 ? "," : "{\"Keys\":{", cid_format(cid).text, type);
    search->listed_count++;
    if (search->has_names && name[0] != '\0') {
        buffer_append(&rpc->out, view_of_string(",\"Name\":"));
        buffer_append_json(&rpc->out, string_to_json(name));
    } else if (!search->is_streamed) {
        buffer_append(&rpc->out, view_of_string(",\"Name\":\"\""));
    }
    buffer_append(&rpc->out, view_of_string(search->is_streamed ? "}\n" : "}"));
}

static enum walk_step end_list(struct rpc *rpc)
{
    const struct pin_search *search = rpc->state;
    if (!search->is_streamed)
        buffer_append(&rpc->out, view_of_string(search->listed_count > 0 ? "}}\n" : "{}\n"));
    return rpc_go_to(rpc, NULL);
}

static rpc_stage next_argument, next_dag;

static bool is_for_arguments(const struct rpc *rpc)
{
    return rpc->arguments.values.count > 0;
}

static enum walk_step list_reached(struct rpc *rpc)
{
    struct pin_search *search = rpc->state;
    struct store_cursor cursor;
    cursor.length = 0;
    struct pin own;
    const enum store_result result = rpc_next_pin(rpc, &search->reached, &cursor, &own);
    if (result == STORE_LATER)
        return WALK_WAITING;
    search->has_reached = false;
    if (result != STORE_DONE || (own.is_direct && !search->wants_direct))
        add_pin(rpc, &search->reached, "indirect", "");
    return WALK_DONE;
}

static enum walk_step walk_dag(struct rpc *rpc, struct error *error)
{
    struct pin_search *search = rpc->state;
    if (search->has_reached)
        return list_reached(rpc);
    struct dag_item item;
    const enum walk_step step = dag_walk_next(search->walk, &item, error);
    if (step != WALK_ITEM)
        return step == WALK_DONE ? rpc_go_to(rpc, next_dag) : step;
    if (cid_equal(item.cid, &search->best.root))
        return WALK_DONE;
    if (!is_for_arguments(rpc)) {
        search->reached = *item.cid;
        search->has_reached = fingerprint_set_add(&search->seen, cid_bytes(item.cid));
    } else if (cid_names_same_node(item.cid, &rpc->cid)) {
        char *type = memory_printf("indirect through %s", cid_format(&search->best.root).text);
        add_pin(rpc, &rpc->cid, type, "");
        free(type);
        return rpc_go_to(rpc, next_argument);
    }
    return WALK_DONE;
}

static enum walk_step next_dag(struct rpc *rpc, struct error *error)
{
    struct pin_search *search = rpc->state;
    end_walk(search);
    const enum store_result result = search->wants_indirect
                                         ? rpc_next_pin(rpc, NULL, &search->cursor, &search->best)
                                         : STORE_MISSING;
    if (result == STORE_LATER)
        return WALK_WAITING;
    if (result != STORE_DONE) // IPFS Cluster looks for the last two words
        return is_for_arguments(rpc)
                   ? RPC_FAIL(error, STATUS_NOT_FOUND, "path '%s' is not pinned",
                              rpc->arguments.values.items[rpc->taken_arguments - 1])
                   : end_list(rpc);
    if (search->best.is_direct ||
        search->best.blocks <= (search->best.root.hash == HASH_IDENTITY ? 0U : 1U))
        return WALK_DONE;
    if (search->stored == NULL)
        search->stored = fetcher_open(
            rpc->core,
            &(struct fetcher_options){ .scope = &(struct fetch_scope){ .offline = true } },
            rpc->task);
    search->walk = dag_walk_new(fetcher_source(search->stored), &search->best.root,
                                (struct dag_walk_options){ .links_only = true });
    return rpc_go_to(rpc, walk_dag);
}

// A root is listed once: as recursive if it can be, and then with a name if it has one.
static void consider(struct pin_search *search, const struct pin *pin)
{
    if (!(pin->is_direct ? search->wants_direct : search->wants_recursive) ||
        strstr(pin->name, search->name) == NULL)
        return;
    if (!search->has_best ||
        (pin->is_direct == search->best.is_direct ? search->best.name[0] == '\0' : !pin->is_direct))
        search->best = *pin;
    search->has_best = true;
}

static enum walk_step list_roots(struct rpc *rpc, struct error *error)
{
    (void)error;
    struct pin_search *search = rpc->state;
    const struct cid *asked = is_for_arguments(rpc) ? &rpc->cid : NULL;
    struct pin pin;
    const enum store_result result = rpc_next_pin(rpc, asked, &search->cursor, &pin);
    if (result == STORE_LATER)
        return WALK_WAITING;
    const bool lists = search->has_best && (result != STORE_DONE ||
                                            !cid_names_same_node(&pin.root, &search->best.root));
    if (lists) {
        // Both versions of a CID are one root here, so it is listed as it was asked for.
        add_pin(rpc, asked != NULL ? asked : &search->best.root,
                search->best.is_direct ? "direct" : "recursive", search->best.name);
        search->has_best = false;
    }
    if (result == STORE_DONE) {
        consider(search, &pin);
        return WALK_DONE;
    }
    search->cursor.length = 0;
    return rpc_go_to(rpc, lists && asked != NULL ? next_argument : next_dag);
}

static enum walk_step next_argument(struct rpc *rpc, struct error *error)
{
    struct pin_search *search = rpc->state;
    end_walk(search);
    search->cursor.length = 0;
    const char *path = rpc_take_argument(rpc);
    return path != NULL ? rpc_resolve(rpc, path, list_roots, error) : end_list(rpc);
}

static enum walk_step start(struct rpc *rpc, struct error *error)
{
    struct pin_search *search = rpc->state;
    const char *type = option_text(&rpc->arguments, "type");
    const char *name = option_text(&rpc->arguments, "name");
    const bool is_all = type == NULL || strcmp(type, "all") == 0;
    search->wants_direct = is_all || strcmp(type, "direct") == 0;
    search->wants_recursive = is_all || strcmp(type, "recursive") == 0;
    search->wants_indirect = is_all || strcmp(type, "indirect") == 0;
    if (!search->wants_direct && !search->wants_recursive && !search->wants_indirect)
        return RPC_FAIL(error, STATUS_USAGE,
                        "invalid type '%s', must be one of {direct, indirect, recursive, all}",
                        type);
    search->name = name != NULL && !is_for_arguments(rpc) ? name : "";
    search->wants_indirect &= search->name[0] == '\0';
    search->has_names = option_flag(&rpc->arguments, "names", false) || name != NULL;
    search->is_streamed = option_flag(&rpc->arguments, "stream", false);
    return rpc_go_to(rpc, is_for_arguments(rpc) ? next_argument : list_roots);
}

const struct rpc_endpoint endpoint_pin_ls = { .name = "pin/ls",
                                              .start = start,
                                              .max_arguments = SIZE_MAX,
                                              .options.flags = "stream names",
                                              .state_bytes = sizeof(struct pin_search),
                                              .fini = fini };
