// "fsck": checks the store or one "pin", and lists the incomplete pins. With "repair" it fetches
// the held blocks that were dropped, by their hashes alone, and then checks the pins once more.
#include "daemon/core/pinner.h"
#include "daemon/operations/operations.h"
#include "daemon/operations/pin_list.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

// When this many in a row were not found, the rest would only cost more timeouts.
enum { MAX_WANTS = SOURCE_MAX_WANTS, MAX_MISSES_IN_A_ROW = MAX_WANTS };

struct store_check {
    enum { CHECKING, FETCHING, RECHECKING, LISTING } stage;
    struct fsck_options options;
    json_t *result;
    uint64_t lasting_faults;

    struct fetcher *fetcher;
    struct store_cursor cursor;
    bool has_asked_all;
    uint64_t fetched_blocks, misses_in_a_row;
    size_t listed_count;
};

static bool start(struct call *call, const json_t *arguments, struct error *error)
{
    struct fsck_options *options = &((struct store_check *)call->state)->options;
    const json_t *pin = json_object_get(arguments, "pin");
    struct pinner_options chosen = { 0 };
    if (pin != NULL && !pinner_options_of_json(pin, &chosen, error))
        return false;
    *options = (struct fsck_options){ pin != NULL ? FSCK_ONE_PIN : FSCK_ALL, chosen.pin,
                                      field_is_true(arguments, "repair") };
    return true;
}

static json_t *lines_of(struct view text)
{
    json_t *lines = json_array();
    while (text.length > 0)
        json_array_append_new(lines, text_to_json(view_take_until(&text, "\n")));
    return lines;
}

static void take_findings(struct call *call, struct store_check *check)
{
    const struct store_report *report = store_op_report(call->store_op);
    check->result = json_pack("{sI sI sI so}", "blocks", (json_int_t)report->blocks, "bytes",
                              (json_int_t)report->bytes, "faults", (json_int_t)report->faults,
                              "details", lines_of(buffer_view(&report->details)));
    field_set_number(check->result, "changed_files", report->changed_files);
    check->stage = LISTING;
    if (!check->options.repairs || report->faults == 0)
        return;
    check->stage = FETCHING;
    check->lasting_faults = report->lasting_faults;
    store_op_drop(call->store_op);
    call->store_op = NULL;
    check->fetcher =
        fetcher_open(call->core, &(struct fetcher_options){ .scope = &call->scope }, &call->task);
}

static void show_progress(struct call *call, const struct store_op *op)
{
    const struct store_usage usage = store_usage(call->core->store);
    const uint64_t total = usage.pinned_bytes + usage.claimed_bytes + usage.cached_bytes;
    call_set_progress(call, json_pack("{sI sI}", "bytes", (json_int_t)store_op_report(op)->bytes,
                                      "total", (json_int_t)total));
}

// Each stage is true if the next can begin at once.

static bool check_all(struct call *call, struct store_check *check)
{
    if (call->store_op == NULL)
        store_fsck(call->core->store, &call->task, &check->options, &call->store_op);
    const enum store_result result = call_await_store(call);
    if (result == STORE_DONE)
        take_findings(call, check);
    else if (result == STORE_STARTED && call->store_op != NULL)
        show_progress(call, call->store_op);
    return result == STORE_DONE;
}

// A search would tell strangers the hash, which is all that it takes to ask for a block.
static bool may_seek(const struct call *call, enum audience audience)
{
    return call->scope.exclusive || call->scope.offline || audience >= call_audience(call);
}

static bool fetch_lost(struct call *call, struct store_check *check)
{
    struct block_source *source = fetcher_source(check->fetcher);
    for (struct delivery delivery; source->take(source, &delivery);) {
        check->fetched_blocks += delivery.error == NULL;
        check->misses_in_a_row = delivery.error == NULL ? 0 : check->misses_in_a_row + 1;
        if (delivery.error != NULL && json_object_get(check->result, "fetch_error") == NULL)
            json_object_set_new(check->result, "fetch_error",
                                string_to_json(delivery.error->message));
        block_release(delivery.block);
    }
    while (!check->has_asked_all && fetcher_want_count(check->fetcher) < MAX_WANTS) {
        struct want want = { 0 };
        enum audience audience = AUDIENCE_OWNER;
        const enum store_result result = store_next_lost_block(
            call->core->store, &call->task, &check->cursor, &want.cid, &audience);
        if (result == STORE_LATER)
            return false;
        check->has_asked_all = result != STORE_DONE;
        if (result == STORE_DONE && may_seek(call, audience))
            source->want(source, &want);
        else if (result == STORE_DONE)
            json_object_set_new(check->result, "skipped_private", json_true());
    }
    if (fetcher_want_count(check->fetcher) > 0 && check->misses_in_a_row < MAX_MISSES_IN_A_ROW)
        return false;
    source->cancel(source);
    if (check->options.scope == FSCK_ALL)
        check->options.scope = FSCK_PINS;
    check->stage = RECHECKING;
    return true;
}

static bool check_pins(struct call *call, struct store_check *check)
{
    if (call->store_op == NULL)
        store_fsck(call->core->store, &call->task, &check->options, &call->store_op);
    if (call_await_store(call) != STORE_DONE)
        return false;
    check->stage = LISTING;
    return true;
}

static bool list_incomplete(struct call *call, struct store_check *check)
{
    const struct store_report *report = store_op_report(call->store_op);
    while (check->listed_count < report->incomplete_pin_count) {
        if (!call_has_room(call))
            return false;
        call_add_item(call, pin_describe(&report->incomplete_pins[check->listed_count++]));
    }
    field_set_number(check->result, "fetched_blocks", check->fetched_blocks);
    field_set_number(check->result, "remaining_faults", check->lasting_faults + report->faults);
    call_finish(call, json_incref(check->result));
    return false;
}

static void step(struct call *call)
{
    static bool (*const stages[])(struct call *, struct store_check *) = {
        [CHECKING] = check_all,
        [FETCHING] = fetch_lost,
        [RECHECKING] = check_pins,
        [LISTING] = list_incomplete,
    };
    struct store_check *check = call->state;
    for (bool goes_on = true; goes_on;)
        goes_on = stages[check->stage](call, check);
}

static void fini(struct call *call)
{
    const struct store_check *check = call->state;
    fetcher_close(check->fetcher);
    json_decref(check->result);
}

const struct operation operation_fsck = { "fsck", sizeof(struct store_check), start, step, fini };
