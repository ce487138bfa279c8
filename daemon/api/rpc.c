#include "daemon/api/rpc.h"

#include "daemon/api/upload.h"
#include "runtime/base/error_json.h"
#include "runtime/base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    SEND_AT_BYTES = 64 << 10,
    // The library sends nothing while a body is coming, so an upload's answer is held until its
    // end.
    MAX_HELD_BYTES = 256 << 20,
    MAX_ARGUMENT_BYTES = 8 << 20,
    TICK_MS = 500,
    MAX_SILENT_TICKS = 240, // JavaScript's fetch gives up after five minutes
};

static const struct option_rules common_options = {
    .flags = "offline",
    .unsupported = "encoding=json enc=json cid-base upgrade-cidv0-in-output=false",
};

static struct rpc *rpc_of(struct call *call)
{
    return CONTAINER_OF(call, struct rpc, call);
}

static void fail_later(struct rpc *rpc, const struct error *error)
{
    if (rpc->failure == NULL)
        rpc->failure = error_copy(error);
    task_wake(rpc->task);
}

static bool has_room(struct call *call)
{
    return rpc_of(call)->out.length < SEND_AT_BYTES;
}

static void on_item(struct call *call, json_t *item)
{
    struct rpc *rpc = rpc_of(call);
    if (rpc->on_item != NULL)
        rpc->on_item(rpc, item);
    json_decref(item);
    task_wake(rpc->task);
}

static void on_progress(struct call *call, json_t *progress)
{
    struct rpc *rpc = rpc_of(call);
    if (rpc->on_progress != NULL)
        rpc->on_progress(rpc, progress);
    json_decref(progress);
}

static void on_ended(struct call *call, json_t *result, const struct error *error)
{
    struct rpc *rpc = rpc_of(call);
    json_decref(rpc->result);
    rpc->result = error != NULL ? error_to_json(error) : result;
    if (error != NULL && !rpc->survives_failure)
        fail_later(rpc, error);
    task_wake(rpc->task);
}

static enum walk_step await_operation(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc->call.operation != NULL ? WALK_WAITING : rpc_go_to(rpc, rpc->next);
}

enum walk_step rpc_run(struct rpc *rpc, const struct operation *operation, json_t *arguments,
                       rpc_stage *next)
{
    rpc->next = next;
    call_start(&rpc->call, operation, arguments);
    return rpc_go_to(rpc, await_operation);
}

const char *rpc_take_argument(struct rpc *rpc)
{
    const struct string_list *values = &rpc->arguments.values;
    return rpc->taken_arguments < values->count ? values->items[rpc->taken_arguments++] : NULL;
}

void rpc_add_line(struct rpc *rpc, json_t *json)
{
    buffer_append_json(&rpc->out, json);
    buffer_append_byte(&rpc->out, '\n');
}

enum walk_step rpc_finish(struct rpc *rpc, json_t *json)
{
    rpc_add_line(rpc, json);
    return rpc_go_to(rpc, NULL);
}

enum walk_step rpc_end(struct rpc *rpc, struct error *error)
{
    (void)error;
    return rpc_go_to(rpc, NULL);
}

static enum walk_step send_stream(struct rpc *rpc, struct error *error)
{
    const enum walk_step step = rpc->stream->next(rpc->stream, &rpc->piece, error);
    return step == WALK_DONE ? rpc_go_to(rpc, NULL) : step;
}

enum walk_step rpc_send(struct rpc *rpc, struct byte_stream *stream)
{
    rpc->stream = stream;
    return rpc_go_to(rpc, send_stream);
}

// WALK_ITEM when there is output to send, in `out` or else in `piece`.
static enum walk_step advance(struct rpc *rpc, struct error *error)
{
    const bool may_send = rpc->http->has_whole_body || !rpc->endpoint->takes_body;
    enum walk_step step = WALK_DONE;
    for (unsigned turns = 0; step == WALK_DONE && rpc->stage != NULL; turns++) {
        if (rpc->failure != NULL) {
            *error = *rpc->failure;
            return WALK_FAILED;
        }
        if (may_send && rpc->out.length >= SEND_AT_BYTES)
            return WALK_ITEM;
        if (rpc->out.length > MAX_HELD_BYTES)
            return RPC_FAIL(
                error, STATUS_USAGE,
                "the answer to this upload would be over %s: send fewer entries at a time",
                text_of_size(MAX_HELD_BYTES).text);
        step = turns < TASK_YIELD_EVERY_ITEMS ? rpc->stage(rpc, error) : WALK_BUSY;
    }
    const bool is_paused = step == WALK_WAITING || step == WALK_BUSY;
    return is_paused && may_send && rpc->is_due && rpc->out.length > 0 ? WALK_ITEM : step;
}

// An operation may add to `out` while the server is reading this.
static struct view take_output(struct rpc *rpc)
{
    rpc->is_due = false;
    rpc->silent_ticks = 0;
    if (rpc->out.length == 0)
        return rpc->piece;
    const struct buffer spare = rpc->sending;
    rpc->sending = rpc->out;
    rpc->out = spare;
    rpc->out.length = 0;
    if (rpc->call.operation != NULL)
        task_wake(&rpc->call.task);
    return buffer_view(&rpc->sending);
}

static json_t *describe_failure(const struct error *error)
{
    return json_pack("{so si ss}", "Message", string_to_json(error->message), "Code", 0, "Type",
                     "error");
}

static enum walk_step report_failure(struct rpc *rpc, struct error *error)
{
    *error = *rpc->failure;
    return WALK_FAILED;
}

static enum walk_step next_piece(struct byte_stream *body, struct view *piece, struct error *error)
{
    struct rpc *rpc = CONTAINER_OF(body, struct rpc, body);
    enum walk_step step = advance(rpc, error);
    if (step == WALK_FAILED && rpc->stage != report_failure &&
        rpc->endpoint->content_type == NULL) {
        // Kubo's command shows the message of such a line.
        fail_later(rpc, error);
        rpc_add_line(rpc, describe_failure(error));
        rpc_go_to(rpc, report_failure);
        step = WALK_ITEM;
    }
    if (step != WALK_ITEM && !(step == WALK_DONE && rpc->out.length > 0))
        return step;
    *piece = take_output(rpc);
    return WALK_ITEM;
}

static void leave_to_rpc(struct byte_stream *body)
{
    (void)body;
}

static void respond(struct rpc *rpc, bool is_whole)
{
    struct server_response *response = &rpc->http->response;
    const char *type = rpc->endpoint->content_type;
    rpc->body = (struct byte_stream){ next_piece, leave_to_rpc };
    response->status = rpc->status;
    response->body = &rpc->body;
    response->start = take_output(rpc);
    response->size = is_whole ? response->start.length : rpc->content_bytes;
    response_header(response, "Content-Type", type != NULL ? type : "application/json");
    response_header(response, "X-Content-Type-Options", "nosniff");
    response_header(response, type != NULL ? "X-Stream-Output" : "X-Chunked-Output", "1");
    if (type != NULL && response->size != RESPONSE_SIZE_UNKNOWN)
        response_header_printf(response, "X-Content-Length", "%ju", (uintmax_t)response->size);
}

static void respond_with_failure(struct rpc *rpc, const struct error *error)
{
    struct server_response *response = &rpc->http->response;
    call_abandon(&rpc->call);
    rpc->out.length = 0;
    rpc->stage = NULL;
    log_debug("api: %s: %s", rpc->endpoint->name, error->message);
    if (rpc->endpoint->report != NULL) {
        rpc->endpoint->report(rpc, error);
        return;
    }
    if (rpc->status == HTTP_BAD_REQUEST) {
        response_message(response, rpc->status, "%s", error->message);
        return;
    }
    rpc_add_line(rpc, describe_failure(error));
    buffer_append(&response->text, buffer_view(&rpc->out));
    response_use_text(response, HTTP_INTERNAL_ERROR, "application/json");
}

bool rpc_continue(struct server_request *http)
{
    struct rpc *rpc = http->state;
    struct error error;
    const enum walk_step step = advance(rpc, &error);
    if (step == WALK_BUSY)
        task_yield(rpc->task);
    else if (step == WALK_FAILED)
        respond_with_failure(rpc, &error);
    else if (step != WALK_WAITING)
        respond(rpc, step == WALK_DONE);
    return step != WALK_BUSY && step != WALK_WAITING;
}

static void on_tick(struct timer *timer)
{
    struct rpc *rpc = CONTAINER_OF(timer, struct rpc, tick);
    const bool is_json = rpc->endpoint->content_type == NULL && rpc->endpoint->report == NULL;
    if (rpc->http->has_whole_body && is_json && rpc->out.length == 0 &&
        ++rpc->silent_ticks >= MAX_SILENT_TICKS)
        buffer_append_byte(&rpc->out, '\n');
    upload_tick(rpc);
    rpc->is_due = is_json;
    if (rpc->out.length > 0)
        task_wake(rpc->task);
    timer_start(timer, TICK_MS);
}

// Clients know their own timeout by these words.
static void on_deadline(struct timer *timer)
{
    fail_later(CONTAINER_OF(timer, struct rpc, deadline),
               &(struct error){ STATUS_NOT_FOUND, "context deadline exceeded" });
}

static enum walk_step count_arguments(struct rpc *rpc, struct error *error)
{
    const struct rpc_endpoint *endpoint = rpc->endpoint;
    const size_t count = rpc->arguments.values.count;
    if (count < endpoint->min_arguments || count > endpoint->max_arguments)
        return RPC_FAIL(error, STATUS_USAGE, "%s was given too %s arguments", endpoint->name,
                        count < endpoint->min_arguments ? "few" : "many");
    if (endpoint->report == NULL && endpoint->takes_body && !upload_open(rpc, error))
        return WALK_FAILED;
    rpc->status = HTTP_OK;
    return endpoint->starts_resolved
               ? rpc_resolve(rpc, rpc_take_argument(rpc), endpoint->start, error)
               : rpc_go_to(rpc, endpoint->start);
}

// Kubo's command sends its standard input so.
static enum walk_step read_arguments(struct rpc *rpc, struct error *error)
{
    struct buffer *text = &rpc->sending;
    bool has_part = false;
    const enum walk_step step = upload_read_part(rpc, text, MAX_ARGUMENT_BYTES, &has_part, error);
    if (step != WALK_ITEM)
        return step;
    if (has_part && text->length > 0 && text->data[text->length - 1] != '\n')
        buffer_append_byte(text, '\n');
    if (has_part)
        return WALK_DONE;
    for (struct view rest = buffer_view(text), line; view_take_line(&rest, &line);) {
        if (text_trim(line).length > 0)
            string_list_add(&rpc->arguments.values, text_trim(line));
    }
    text->length = 0;
    return rpc_go_to(rpc, count_arguments);
}

static enum walk_step read_options(struct rpc *rpc, struct error *error)
{
    const char *query = strchrnul(rpc->http->target, '?');
    if (!arguments_parse(&rpc->arguments, view_of_string(query + (query[0] == '?')), error) ||
        !arguments_check(&rpc->arguments, &common_options, error) ||
        !arguments_check(&rpc->arguments, &rpc->endpoint->options, error))
        return WALK_FAILED;
    uint64_t timeout_ms = 0;
    if (!option_duration(&rpc->arguments, "timeout", &timeout_ms, error))
        return WALK_FAILED;
    if (timeout_ms > 0)
        timer_start(&rpc->deadline, timeout_ms);
    rpc->call.scope.offline |= option_flag(&rpc->arguments, "offline", false);
    if (rpc->endpoint->takes_body || rpc->http->has_whole_body ||
        !multipart_is_announced(request_header(rpc->http, "Content-Type")))
        return rpc_go_to(rpc, count_arguments);
    return upload_open(rpc, error) ? rpc_go_to(rpc, read_arguments) : WALK_FAILED;
}

bool rpc_start(struct rpc_service *service, struct server_request *http,
               const struct rpc_endpoint *endpoint, struct view argument)
{
    static const struct call_events events = { has_room, on_item, on_progress, on_ended };
    struct core *core = service->core;
    struct rpc *rpc = http->state = NEW(struct rpc);
    *rpc = (struct rpc){ .service = service,
                         .core = core,
                         .http = http,
                         .task = &http->task,
                         .endpoint = endpoint,
                         .state = memory_zeroed(endpoint->state_bytes, 1),
                         .stage = read_options,
                         .status = HTTP_BAD_REQUEST,
                         .content_bytes = RESPONSE_SIZE_UNKNOWN };
    list_append(&service->requests, &rpc->link);
    // The call completes it with the daemon's sources.
    const struct fetch_scope scope = { .offline = core->scope.offline,
                                       .timeout_ms = core->scope.timeout_ms,
                                       .routing.public_network =
                                           core->scope.routing.public_network };
    call_init(&rpc->call, core, scope, &events);
    timer_init(&rpc->tick, core->runtime, on_tick);
    timer_init(&rpc->deadline, core->runtime, on_deadline);
    timer_start(&rpc->tick, TICK_MS);
    if (argument.length > 0)
        string_list_add(&rpc->arguments.values, argument);
    return rpc_continue(http);
}

void rpc_release(struct server_request *http)
{
    struct rpc *rpc = http->state;
    if (rpc->endpoint->fini != NULL)
        rpc->endpoint->fini(rpc);
    if (rpc->stream != NULL)
        rpc->stream->free(rpc->stream);
    path_walk_fini(&rpc->walk);
    call_abandon(&rpc->call);
    upload_close(rpc);
    call_fini(&rpc->call);
    timer_stop(&rpc->tick);
    timer_stop(&rpc->deadline);
    list_remove(&rpc->link);
    arguments_fini(&rpc->arguments);
    ref_fini(&rpc->ref);
    block_release(rpc->block);
    json_decref(rpc->result);
    buffer_fini(&rpc->rest);
    buffer_fini(&rpc->out);
    buffer_fini(&rpc->sending);
    free(rpc->failure);
    free(rpc->state);
    free(rpc);
}
