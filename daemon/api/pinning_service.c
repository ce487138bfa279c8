#include "daemon/api/pinning_service.h"

#include "daemon/api/pin_filter.h"
#include "daemon/core/jobs.h"
#include "runtime/base/json.h"
#include "runtime/base/json_fields.h"
#include "runtime/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_BODY_BYTES = 64 << 10, MAX_NAME_CHARACTERS = 255, MAX_ADDRESSES = 20 };

struct service_call {
    struct pinning_request request; // the one that is being looked at
    bool has_request;
    json_t *delegates;

    struct pin_filter filter;
    uint64_t count; // that match it

    struct buffer body;
    json_t *pin; // from that
    uint64_t created_ms;
};

static void fini(struct rpc *rpc)
{
    struct service_call *call = rpc->state;
    buffer_fini(&call->request.record);
    buffer_fini(&call->body);
    pin_filter_fini(&call->filter);
    json_decref(call->delegates);
    json_decref(call->pin);
}

void pinning_service_refuse(struct server_response *response, enum http_status status,
                            const char *details)
{
    const char *reason = status == HTTP_UNAUTHORIZED     ? "UNAUTHORIZED"
                         : status == HTTP_FORBIDDEN      ? "FORBIDDEN"
                         : status == HTTP_NOT_FOUND      ? "NOT_FOUND"
                         : status == HTTP_CONFLICT       ? "CONFLICT"
                         : status == HTTP_INTERNAL_ERROR ? "INTERNAL_SERVER_ERROR"
                                                         : "BAD_REQUEST";
    buffer_append_json(&response->text, json_pack("{s{ss so}}", "error", "reason", reason,
                                                  "details", string_to_json(details)));
    buffer_append_byte(&response->text, '\n');
    response_use_text(response, status, "application/json");
    if (status == HTTP_UNAUTHORIZED)
        response_header(response, "WWW-Authenticate", "Bearer");
}

static void report(struct rpc *rpc, const struct error *error)
{
    const bool is_clients = error->status == STATUS_USAGE || error->status == STATUS_INVALID;
    pinning_service_refuse(&rpc->http->response,
                           rpc->status >= HTTP_BAD_REQUEST ? rpc->status
                           : is_clients                    ? HTTP_BAD_REQUEST
                                                           : HTTP_INTERNAL_ERROR,
                           error->message);
}

static json_t *describe(struct rpc *rpc, enum request_status status, const char *details)
{
    struct service_call *call = rpc->state;
    const struct pinning_request *request = &call->request;
    if (call->delegates == NULL)
        call->delegates = core_addresses(rpc->core);
    while (json_array_size(call->delegates) > MAX_ADDRESSES)
        json_array_remove(call->delegates, MAX_ADDRESSES);
    return json_pack(
        "{so ss so so? sO s{so*}}", "requestid", json_sprintf("%" PRIu64, request->created_ms),
        "status", request_status_names[status], "created",
        rpc_time((int64_t)(request->created_ms / 1000),
                 (uint32_t)(request->created_ms % 1000 * 1000000)),
        "pin", json_loadb((const char *)request->json.data, request->json.length, 0, NULL),
        "delegates", call->delegates, "info", "status_details",
        details != NULL ? string_to_json(details) : NULL);
}

static enum walk_step list_requests(struct rpc *rpc, struct error *error)
{
    (void)error;
    struct service_call *call = rpc->state;
    struct pin_filter *filter = &call->filter;
    if (!call->has_request) {
        const enum store_result result =
            pin_request_next(rpc->core, rpc->task, filter->before_ms, &call->request);
        if (result == STORE_LATER)
            return WALK_WAITING;
        if (result != STORE_DONE || call->request.created_ms <= filter->after_ms) {
            buffer_printf(&rpc->out, "],\"count\":%" PRIu64 "}\n", call->count);
            return rpc_go_to(rpc, NULL);
        }
        filter->before_ms = call->request.created_ms;
        call->has_request = pin_filter_matches(filter, &call->request);
        return WALK_DONE;
    }
    enum request_status status = REQUEST_FAILED;
    const char *details = NULL;
    if (pin_request_status(rpc->core, rpc->task, &call->request, &status, &details) == STORE_LATER)
        return WALK_WAITING;
    call->has_request = false;
    if (filter->statuses[status] && call->count++ < filter->limit) {
        buffer_printf(&rpc->out, "%s", call->count > 1 ? "," : "");
        buffer_append_json(&rpc->out, describe(rpc, status, details));
    }
    return WALK_DONE;
}

static enum walk_step start_list(struct rpc *rpc, struct error *error)
{
    buffer_printf(&rpc->out, "{\"results\":[");
    return pin_filter_parse(&((struct service_call *)rpc->state)->filter, &rpc->arguments, error)
               ? rpc_go_to(rpc, list_requests)
               : WALK_FAILED;
}

static enum walk_step report_request(struct rpc *rpc, struct error *error)
{
    (void)error;
    enum request_status status = REQUEST_FAILED;
    const char *details = NULL;
    if (pin_request_status(rpc->core, rpc->task, &((struct service_call *)rpc->state)->request,
                           &status, &details) == STORE_LATER)
        return WALK_WAITING;
    return rpc_finish(rpc, describe(rpc, status, details));
}

static enum walk_step find_request(struct rpc *rpc, uint64_t created_ms, rpc_stage *next,
                                   struct error *error)
{
    struct pinning_request *request = &((struct service_call *)rpc->state)->request;
    const enum store_result result =
        pin_request_next(rpc->core, rpc->task, created_ms + 1, request);
    if (result == STORE_LATER)
        return WALK_WAITING;
    if (result == STORE_DONE && request->created_ms == created_ms)
        return rpc_go_to(rpc, next);
    rpc->status = HTTP_NOT_FOUND;
    return RPC_FAIL(error, STATUS_NOT_FOUND, "there is no such request");
}

// 0 for text that is no id.
static uint64_t id_asked(const struct rpc *rpc)
{
    const char *text = rpc->arguments.values.items[0];
    return text[strspn(text, "0123456789")] == '\0' ? strtoull(text, NULL, 10) : 0;
}

static enum walk_step start_get(struct rpc *rpc, struct error *error)
{
    return find_request(rpc, id_asked(rpc), report_request, error);
}

static enum walk_step report_created(struct rpc *rpc, struct error *error)
{
    rpc->status = HTTP_ACCEPTED;
    return find_request(rpc, ((struct service_call *)rpc->state)->created_ms, report_request,
                        error);
}

static enum walk_step add_request(struct rpc *rpc, struct error *error)
{
    (void)error;
    struct service_call *call = rpc->state;
    call->created_ms = pin_requests_new_time(rpc->core);
    const uint64_t first_ms =
        rpc->changed_request != 0 ? call->request.first_created_ms : call->created_ms;
    char *text = memory_require(json_dumps(call->pin, JSON_COMPACT));
    json_t *arguments =
        json_pack("{ss ss sI sI sI}", "pin", text, "root", field_text(call->pin, "cid"), "created",
                  (json_int_t)call->created_ms, "first", (json_int_t)first_ms, "removed",
                  (json_int_t)rpc->changed_request);
    free(text);
    return rpc_run(rpc, &operation_set_pin_request, arguments, report_created);
}

static enum walk_step remove_request(struct rpc *rpc, struct error *error)
{
    (void)error;
    struct pin pin;
    const enum store_result result =
        store_find_pin(rpc->core->store, rpc->task,
                       pin_request_name(&((struct service_call *)rpc->state)->request).text, &pin);
    if (result == STORE_LATER)
        return WALK_WAITING;
    if (result == STORE_DONE)
        return rpc_run(rpc, &operation_unpin,
                       json_pack("{so ss}", "root", rpc_cid_text(&pin.root), "name", pin.name),
                       remove_request);
    rpc->status = HTTP_ACCEPTED;
    return rpc_run(rpc, &operation_set_pin_request,
                   json_pack("{sI}", "removed", (json_int_t)rpc->changed_request), rpc_end);
}

static enum walk_step end_job(struct rpc *rpc, struct error *error)
{
    (void)error;
    const struct service_call *call = rpc->state;
    rpc_stage *next = call->pin != NULL ? add_request : remove_request;
    const struct job *job = pin_request_job(rpc->core, &call->request);
    if (job == NULL || job_end_is_recorded(job))
        return rpc_go_to(rpc, next);
    return rpc_run(rpc, &operation_await_job,
                   json_pack("{sI sb}", "id", (json_int_t)job->id, "cancel", true), next);
}

static enum walk_step find_changed(struct rpc *rpc, struct error *error)
{
    return find_request(rpc, rpc->changed_request, end_job, error);
}

static enum walk_step start_change(struct rpc *rpc, struct error *error)
{
    const uint64_t id = id_asked(rpc);
    LIST_EACH (const struct rpc, other, &rpc->service->requests, link) {
        if (id != 0 && other->changed_request == id && other->stage != NULL) {
            rpc->status = HTTP_CONFLICT;
            return RPC_FAIL(error, STATUS_FAILED, "the request is being replaced or removed");
        }
    }
    rpc->changed_request = id;
    return rpc_go_to(rpc, find_changed);
}

static size_t count_characters(const char *utf8)
{
    size_t count = 0;
    for (; *utf8 != '\0'; utf8++)
        count += (*utf8 & 0xc0) != 0x80;
    return count;
}

static bool holds_strings(json_t *container)
{
    bool holds = true;
    for (size_t i = 0; i < json_array_size(container); i++)
        holds &= json_is_string(json_array_get(container, i));
    for (void *at = json_object_iter(container); at != NULL;
         at = json_object_iter_next(container, at))
        holds &= json_is_string(json_object_iter_value(at));
    return holds;
}

static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

// An origin that we cannot dial is passed over: a client lists all its addresses.
static bool read_pin(struct rpc *rpc, const json_t *body, struct error *error)
{
    json_t *name = member(body, "name");
    json_t *origins = member(body, "origins");
    json_t *meta = member(body, "meta");
    if (!json_is_string(member(body, "cid")))
        return FAIL(error, STATUS_USAGE, "the body must be an object with a \"cid\"");
    if (!cid_parse(view_of_string(field_text(body, "cid")), &rpc->cid, error) ||
        !cid_check(&rpc->cid, error))
        return false;
    if (name != NULL &&
        (!json_is_string(name) || count_characters(json_string_value(name)) > MAX_NAME_CHARACTERS))
        return FAIL(error, STATUS_USAGE, "\"name\" is a string of up to %d characters",
                    MAX_NAME_CHARACTERS);
    if ((origins != NULL && (!json_is_array(origins) || !holds_strings(origins))) ||
        (meta != NULL && (!json_is_object(meta) || !holds_strings(meta))))
        return FAIL(error, STATUS_USAGE,
                    "\"origins\" is an array of strings, and \"meta\" an object of them");
    struct string_list *peers = &rpc->call.scope.peers;
    for (size_t i = 0; i < json_array_size(origins) && peers->count < MAX_ADDRESSES; i++) {
        const char *origin = json_string_value(json_array_get(origins, i));
        struct peer_address peer;
        if (peer_address_parse(origin, &peer, error))
            string_list_add(peers, view_of_string(origin));
    }
    ((struct service_call *)rpc->state)->pin =
        json_pack("{sO sO* sO* sO*}", "cid", member(body, "cid"), "name", name, "origins", origins,
                  "meta", meta);
    return true;
}

static enum walk_step read_body(struct rpc *rpc, struct error *error)
{
    struct buffer *text = &((struct service_call *)rpc->state)->body;
    buffer_append(text, rpc->http->body);
    rpc->http->body.length = 0;
    if (text->length > MAX_BODY_BYTES)
        return RPC_FAIL(error, STATUS_USAGE, "the body is over %d bytes", MAX_BODY_BYTES);
    if (!rpc->http->has_whole_body)
        return WALK_WAITING;
    json_t *body = json_parse_bounded(view_of(buffer_string(text), text->length), 0, error);
    const bool is_valid = body != NULL && read_pin(rpc, body, error);
    json_decref(body);
    return !is_valid ? WALK_FAILED
                     : rpc_go_to(rpc, rpc->arguments.values.count > 0 ? start_change : add_request);
}

// clang-format off
#define ROUTE(method, has_id, has_body, stage)                                                     \
    { .name = (method), .start = (stage), .min_arguments = (has_id), .max_arguments = (has_id),    \
      .takes_body = (has_body), .state_bytes = sizeof(struct service_call), .fini = fini,          \
      .report = report }
// clang-format on

bool pinning_service_start(struct rpc_service *service, struct server_request *request,
                           struct view id)
{
    static const struct rpc_endpoint routes[] = { ROUTE("GET", 0, false, start_list),
                                                  ROUTE("POST", 0, true, read_body),
                                                  ROUTE("GET", 1, false, start_get),
                                                  ROUTE("POST", 1, true, read_body),
                                                  ROUTE("DELETE", 1, false, start_change) };
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (strcmp(request->method, routes[i].name) == 0 &&
            routes[i].min_arguments == (id.length > 0))
            return rpc_start(service, request, &routes[i], id);
    }
    pinning_service_refuse(&request->response, HTTP_METHOD_NOT_ALLOWED,
                           "that method is not allowed here");
    response_header(&request->response, "Allow", id.length > 0 ? "GET, POST, DELETE" : "GET, POST");
    return true;
}
