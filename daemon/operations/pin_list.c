// "pins": lists all pins, those of a "root", or the one with a "name". "unpin": removes one.
#include "daemon/operations/pin_list.h"

#include "daemon/core/pinner.h"
#include "daemon/core/store_wait.h"
#include "daemon/operations/operations.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

json_t *pin_describe(const struct pin *pin)
{
    return json_pack("{ss so sI sI}", "cid", cid_format(&pin->root).text, "name",
                     pin->name[0] != '\0' ? text_to_json(view_of_string(pin->name)) : json_null(),
                     "blocks", (json_int_t)pin->blocks, "bytes", (json_int_t)pin->bytes);
}

struct pin_listing {
    const char *name;
    bool has_root;
    struct cid root;
    struct store_cursor cursor;
};

static bool start_listing(struct session *session, const json_t *arguments, struct error *error)
{
    struct pin_listing *listing = session->state;
    const char *root = field_text(arguments, "root");
    listing->name = field_text(arguments, "name");
    listing->has_root = root[0] != '\0';
    return (listing->name[0] == '\0' || pin_name_check(listing->name, error)) &&
           (!listing->has_root || cid_parse(view_of_string(root), &listing->root, error));
}

static void list_pins(struct session *session)
{
    struct pin_listing *listing = session->state;
    struct store *store = session->core->store;
    const bool is_by_name = listing->name[0] != '\0';
    while (session_has_room(session)) {
        struct pin pin;
        const enum store_result result =
            is_by_name
                ? store_find_pin(store, &session->task, listing->name, &pin)
                : store_next_pin(store, &session->task, listing->has_root ? &listing->root : NULL,
                                 &listing->cursor, &pin);
        if (result == STORE_LATER)
            return;
        if (result == STORE_DONE)
            session_add_item(session, pin_describe(&pin));
        if (result != STORE_DONE || is_by_name) {
            session_finish(session, NULL);
            return;
        }
    }
}

const struct operation operation_pins = { "pins", sizeof(struct pin_listing), start_listing,
                                          list_pins, NULL };

struct unpinning {
    struct pinner_options options;
    struct store_wait wait;
};

static bool start_unpinning(struct session *session, const json_t *arguments, struct error *error)
{
    return pinner_options_of_json(arguments, &((struct unpinning *)session->state)->options, error);
}

static void unpin(struct session *session)
{
    struct unpinning *unpinning = session->state;
    enum store_result result = STORE_STARTED;
    if (unpinning->wait.op == NULL)
        result = store_unpin(session->core->store, &session->task, &unpinning->options.pin,
                             &unpinning->wait.op);
    if (result != STORE_MISSING)
        result = store_wait_poll(&unpinning->wait, session);
    if (result == STORE_DONE) {
        session_finish(session, NULL);
    } else if (result == STORE_MISSING) {
        struct error error;
        error_set(&error, STATUS_NOT_FOUND, "the pin has just been removed or replaced");
        session_fail(session, &error);
    }
}

static void fini_unpinning(struct session *session)
{
    store_op_drop(((struct unpinning *)session->state)->wait.op);
}

const struct operation operation_unpin = { "unpin", sizeof(struct unpinning), start_unpinning,
                                           unpin, fini_unpinning };
