// "fsck": checks the store, and lists the incomplete pins. With "repair" it fetches the held blocks
// that were dropped, by their hashes alone, and then checks the pins once more.
#include "daemon/core/store_wait.h"
#include "daemon/operations/operations.h"
#include "daemon/operations/pin_list.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

// When this many in a row were not found, the rest would only cost more timeouts.
enum { MAX_WANTS = SOURCE_MAX_WANTS, MAX_MISSES_IN_A_ROW = MAX_WANTS };

struct check {
    enum { CHECKING, FETCHING, RECHECKING, LISTING } stage;
    bool repairs;
    struct store_wait wait;
    json_t *result;
    uint64_t lasting_faults;

    struct fetcher *fetcher;
    struct store_cursor cursor;
    bool has_asked_all;
    uint64_t fetched_blocks, misses_in_a_row;
    size_t listed_count;
};

static bool start(struct session *session, const json_t *arguments, struct error *error)
{
    (void)error;
    ((struct check *)session->state)->repairs = field_is_true(arguments, "repair");
    return true;
}

static json_t *lines_of(struct view text)
{
    json_t *lines = json_array();
    for (size_t start_at = 0, at = 0; at < text.length; at++) {
        if (text.data[at] != '\n')
            continue;
        json_array_append_new(lines, text_to_json(view_of(text.data + start_at, at - start_at)));
        start_at = at + 1;
    }
    return lines;
}

static void take_findings(struct session *session, struct check *check)
{
    const struct store_report *report = store_op_report(check->wait.op);
    check->result = json_pack("{sI sI sI so}", "blocks", (json_int_t)report->blocks, "bytes",
                              (json_int_t)report->bytes, "faults", (json_int_t)report->faults,
                              "details", lines_of(buffer_view(&report->details)));
    check->stage = LISTING;
    if (!check->repairs || report->faults == 0)
        return;
    check->stage = FETCHING;
    check->lasting_faults = report->lasting_faults;
    store_op_drop(check->wait.op);
    check->wait = (struct store_wait){ 0 };
    check->fetcher = fetcher_open(
        session->core, &(struct fetcher_options){ .scope = &session->scope }, &session->task);
}

static void show_progress(struct session *session, const struct store_op *op)
{
    const struct store_usage usage = store_usage(session->core->store);
    const uint64_t total = usage.pinned_bytes + usage.claimed_bytes + usage.cached_bytes;
    session_set_progress(session,
                         json_pack("{sI sI}", "bytes", (json_int_t)store_op_report(op)->bytes,
                                   "total", (json_int_t)total));
}

// Each stage is true if the next can begin at once.

static bool check_all(struct session *session, struct check *check)
{
    if (check->wait.op == NULL)
        store_fsck(session->core->store, &session->task, check->repairs, &check->wait.op);
    const enum store_result result = store_wait_poll(&check->wait, session);
    if (result == STORE_DONE)
        take_findings(session, check);
    else if (result == STORE_STARTED && check->wait.op != NULL)
        show_progress(session, check->wait.op);
    return result == STORE_DONE;
}

static bool fetch_lost(struct session *session, struct check *check)
{
    struct block_source *source = fetcher_source(check->fetcher);
    for (struct delivery delivery; source->take(source, &delivery);) {
        check->fetched_blocks += delivery.error == NULL;
        check->misses_in_a_row = delivery.error == NULL ? 0 : check->misses_in_a_row + 1;
        if (delivery.error != NULL && json_object_get(check->result, "fetch_error") == NULL)
            json_object_set_new(check->result, "fetch_error",
                                text_to_json(view_of_string(delivery.error->message)));
        block_release(delivery.block);
    }
    while (!check->has_asked_all && fetcher_want_count(check->fetcher) < MAX_WANTS) {
        struct want want = { 0 };
        const enum store_result result =
            store_next_lost_block(session->core->store, &session->task, &check->cursor, &want.cid);
        if (result == STORE_LATER)
            return false;
        check->has_asked_all = result != STORE_DONE;
        if (result == STORE_DONE)
            source->want(source, &want);
    }
    if (fetcher_want_count(check->fetcher) > 0 && check->misses_in_a_row < MAX_MISSES_IN_A_ROW)
        return false;
    source->cancel(source);
    check->stage = RECHECKING;
    return true;
}

static bool check_pins(struct session *session, struct check *check)
{
    if (check->wait.op == NULL)
        store_check_pins(session->core->store, &session->task, &check->wait.op);
    if (store_wait_poll(&check->wait, session) != STORE_DONE)
        return false;
    check->stage = LISTING;
    return true;
}

static bool list_incomplete(struct session *session, struct check *check)
{
    const struct store_report *report = store_op_report(check->wait.op);
    while (check->listed_count < report->incomplete_pin_count) {
        if (!session_has_room(session))
            return false;
        session_add_item(session, pin_describe(&report->incomplete_pins[check->listed_count++]));
    }
    field_set_number(check->result, "fetched_blocks", check->fetched_blocks);
    field_set_number(check->result, "remaining_faults", check->lasting_faults + report->faults);
    session_finish(session, json_incref(check->result));
    return false;
}

static void step(struct session *session)
{
    static bool (*const stages[])(struct session *, struct check *) = {
        [CHECKING] = check_all,
        [FETCHING] = fetch_lost,
        [RECHECKING] = check_pins,
        [LISTING] = list_incomplete,
    };
    struct check *check = session->state;
    for (bool goes_on = true; goes_on;)
        goes_on = stages[check->stage](session, check);
}

static void fini(struct session *session)
{
    const struct check *check = session->state;
    store_op_drop(check->wait.op);
    fetcher_close(check->fetcher);
    json_decref(check->result);
}

const struct operation operation_fsck = { "fsck", sizeof(struct check), start, step, fini };
