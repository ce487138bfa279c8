// "pins": lists all pins, those of a "root", or the one with a "name". "unpin": removes one.
#include "daemon/operations/pin_list.h"

#include "daemon/core/pinner.h"
#include "daemon/operations/operations.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

json_t *pin_describe(const struct pin *pin)
{
    return json_pack("{ss so sI sI ss so* so*}", "cid", cid_format(&pin->root).text, "name",
                     pin->name[0] != '\0' ? string_to_json(pin->name) : json_null(), "blocks",
                     (json_int_t)pin->blocks, "bytes", (json_int_t)pin->bytes, "audience",
                     pin->audience == AUDIENCE_PUBLIC ? "public" : "private", "direct",
                     pin->is_direct ? json_true() : NULL, "referenced_blocks",
                     pin->referenced_blocks > 0 ? json_integer((json_int_t)pin->referenced_blocks)
                                                : NULL);
}

struct pin_listing {
    const char *name;
    bool has_root;
    struct cid root;
    struct store_cursor cursor;
};

static bool start_listing(struct call *call, const json_t *arguments, struct error *error)
{
    struct pin_listing *listing = call->state;
    const char *root = field_text(arguments, "root");
    listing->name = field_text(arguments, "name");
    listing->has_root = root[0] != '\0';
    return (listing->name[0] == '\0' || pin_name_check(listing->name, error)) &&
           (!listing->has_root || cid_parse(view_of_string(root), &listing->root, error));
}

static void list_pins(struct call *call)
{
    struct pin_listing *listing = call->state;
    struct store *store = call->core->store;
    const bool is_by_name = listing->name[0] != '\0';
    while (call_has_room(call)) {
        struct pin pin;
        const enum store_result result =
            is_by_name
                ? store_find_pin(store, &call->task, listing->name, &pin)
                : store_next_pin(store, &call->task, listing->has_root ? &listing->root : NULL,
                                 AUDIENCE_OWNER, &listing->cursor, &pin);
        if (result == STORE_LATER)
            return;
        if (result == STORE_DONE)
            call_add_item(call, pin_describe(&pin));
        if (result != STORE_DONE || is_by_name) {
            call_finish(call, NULL);
            return;
        }
    }
}

const struct operation operation_pins = { "pins", sizeof(struct pin_listing), start_listing,
                                          list_pins, NULL };

static bool start_unpinning(struct call *call, const json_t *arguments, struct error *error)
{
    return pinner_options_of_json(arguments, call->state, error);
}

static void unpin(struct call *call)
{
    const struct pinner_options *options = call->state;
    enum store_result result = STORE_STARTED;
    if (call->store_op == NULL)
        result = store_unpin(call->core->store, &call->task, &options->pin, &call->store_op);
    if (result != STORE_MISSING)
        result = call_await_store(call);
    if (result == STORE_DONE) {
        call_finish(call, NULL);
    } else if (result == STORE_MISSING) {
        struct error error;
        error_set(&error, STATUS_NOT_FOUND, "the pin has just been removed or replaced");
        call_fail(call, &error);
    }
}

const struct operation operation_unpin = { "unpin", sizeof(struct pinner_options), start_unpinning,
                                           unpin, NULL };
