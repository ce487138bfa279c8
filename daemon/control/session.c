#include "daemon/control/session.h"

#include "daemon/config/scope.h"
#include "daemon/control/records.h"
#include "daemon/control/refer.h"
#include "daemon/operations/operations.h"
#include "runtime/base/json_fields.h"

#include <blockfetch_version.h>
#include <stdlib.h>
#include <sys/param.h>

enum { SILENT_AFTER_MS = 5000, ITEMS_PER_REPLY = 256 };

static void reply_fini(struct control_reply *reply)
{
    for (size_t i = 0; i < reply->block_count; i++)
        block_release(reply->blocks[i].block);
    free(reply->blocks);
    buffer_fini(&reply->heads);
    json_decref(reply->header);
    *reply = (struct control_reply){ 0 };
}

static void send_last_reply(struct control_session *session, struct reply_route *route)
{
    const struct control_reply *reply = &session->last;
    struct view *pieces = memory_zeroed(2 * reply->block_count + 1, sizeof *pieces);
    struct view heads = buffer_view(&reply->heads);
    size_t count = 0;
    for (size_t i = 0; i < reply->block_count; i++) {
        const size_t sent = reply->heads.length - heads.length;
        count += view_take(&heads, reply->blocks[i].after_heads - sent, &pieces[count]);
        pieces[count++] = reply->blocks[i].block->data;
    }
    pieces[count++] = heads;
    session->is_bulky |= views_length(pieces, count) >= SHARED_MEMORY_MIN_BYTES;
    if (session->is_bulky && session->shared.memory == NULL)
        shared_memory_offer(&session->shared, session->client, reply->header);
    route_send(route, shared_memory_encode(&session->shared, reply->header, pieces, count));
    free(pieces);
}

static json_t *next_header(struct control_session *session)
{
    if (session->next.header == NULL)
        session->next.header = json_object();
    return session->next.header;
}

static void answer(struct control_session *session)
{
    if (!session_is_awaited(session))
        return;
    next_header(session);
    session->last = session->next;
    session->next = (struct control_reply){ 0 };
    send_last_reply(session, &session->route);
    timer_start(&session->timer, SILENT_AFTER_MS);
}

static void on_timer(struct timer *timer)
{
    struct control_session *session = CONTAINER_OF(timer, struct control_session, timer);
    if (session_is_awaited(session))
        answer(session);
    else if (session->call.fetcher != NULL)
        fetcher_suspend(session->call.fetcher, true);
}

static struct control_session *session_of(struct call *call)
{
    return CONTAINER_OF(call, struct control_session, call);
}

static bool has_room(struct call *call)
{
    struct control_session *session = session_of(call);
    if (json_array_size(json_object_get(session->next.header, "items")) >= ITEMS_PER_REPLY)
        answer(session);
    return json_array_size(json_object_get(session->next.header, "items")) < ITEMS_PER_REPLY;
}

static void on_item(struct call *call, json_t *item)
{
    json_t *header = next_header(session_of(call));
    if (json_object_get(header, "items") == NULL)
        json_object_set_new(header, "items", json_array());
    json_array_append_new(json_object_get(header, "items"), item);
}

static void on_progress(struct call *call, json_t *progress)
{
    json_object_set_new(next_header(session_of(call)), "progress", progress);
}

static void on_ended(struct call *call, json_t *result, const struct error *error)
{
    struct control_session *session = session_of(call);
    if (error != NULL)
        log_info("a command failed: %s", error->message);
    json_object_set_new(next_header(session), error != NULL ? "error" : "result",
                        error != NULL ? error_to_json(error) : result);
    answer(session);
}

// Those that have records are for commands alone.
static const struct operation *find_operation(const char *name)
{
    static const struct operation *const own[] = { &operation_fetch, &operation_refer,
                                                   &operation_see_file };
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (strcmp(name, own[i]->name) == 0)
            return own[i];
    return operation_find(name);
}

static bool start_operation(struct control_session *session, const char *name,
                            const struct message *request, struct error *error)
{
    call_abandon(&session->call);
    reply_fini(&session->next);
    const struct operation *operation = find_operation(name);
    if (operation == NULL)
        return FAIL(error, STATUS_FAILED, "the node has no operation \"%s\"", name);
    if (!records_take(&session->call, operation, request, error))
        return false;
    session->request = request;
    call_start(&session->call, operation,
               json_incref(json_object_get(request->header, "arguments")));
    session->request = NULL;
    return true;
}

void session_receive(struct control_session *session, struct message *request,
                     struct reply_route *route)
{
    const uint64_t sequence = field_number(request->header, "sequence");
    const bool is_repeated = sequence == session->sequence;
    const bool is_hurry = field_is_true(request->header, "hurry");
    if (is_hurry && is_repeated)
        answer(session);
    if (is_hurry || sequence < session->sequence || sequence == 0)
        return;
    if (is_repeated && !session_is_awaited(session)) {
        send_last_reply(session, route);
        return;
    }
    route_drop(&session->route);
    session->route = *route;
    route->header = NULL;
    if (is_repeated)
        return;

    session->sequence = sequence;
    reply_fini(&session->last);
    timer_start(&session->timer, CONTROL_ANSWER_WITHIN_MS);
    if (session->call.fetcher != NULL) {
        struct block_source *source = fetcher_source(session->call.fetcher);
        if (field_is_true(request->header, "cancel"))
            source->cancel(source);
        fetcher_suspend(session->call.fetcher, false);
    }

    const char *name = field_text(request->header, "operation");
    struct error error;
    session->is_bulky |= request->records.length >= SHARED_MEMORY_MIN_BYTES;
    if (!shared_memory_unload(&session->shared, request, &error) ||
        (strcmp(name, "continue") != 0 && !start_operation(session, name, request, &error)))
        call_fail(&session->call, &error);
    if (session->call.operation == NULL)
        answer(session); // it ended while no request was waiting
    else
        task_wake(&session->call.task);
}

static bool settings_agree(const struct core *core, json_t *asked, struct error *error)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (asked, name, value) {
        const struct setting *setting = setting_find(name);
        if (setting == NULL)
            continue;
        json_t *present = config_value(core->config, setting);
        char *text = json_equal(present, value) ? NULL : json_dumps(present, JSON_ENCODE_ANY);
        json_decref(present);
        if (text == NULL)
            continue;
        error_set(error, STATUS_USAGE, "--%s disagrees with the running daemon, where it is %s",
                  name, text);
        free(text);
        return false;
    }
    return true;
}

struct control_session *session_open(struct core *core, uint64_t client, const json_t *hello,
                                     struct error *error)
{
    if (field_number(hello, "version") != CONTROL_VERSION) {
        error_set(error, STATUS_FAILED,
                  "the running daemon is blockfetch " BLOCKFETCH_VERSION
                  ", which cannot serve this release: restart it");
        return NULL;
    }
    struct fetch_scope scope;
    if (!scope_of_json(json_object_get(hello, "scope"), &scope, error) ||
        !settings_agree(core, json_object_get(hello, "settings"), error)) {
        fetch_scope_fini(&scope);
        return NULL;
    }
    static const struct call_events events = { has_room, on_item, on_progress, on_ended };
    struct control_session *session = NEW(struct control_session);
    session->client = client;
    scope.names_files = true;
    call_init(&session->call, core, scope, &events);
    // A helper's bound is the largest of its commands', whichever came first.
    if (!core->is_daemon) {
        session->call.cache_bytes = MAX(field_number(hello, "cache_bytes"), 1);
        store_raise_cache_bound(core->store, session->call.cache_bytes);
    }
    timer_init(&session->timer, core->runtime, on_timer);
    return session;
}

void session_close(struct control_session *session)
{
    call_fini(&session->call);
    route_drop(&session->route);
    reply_fini(&session->next);
    reply_fini(&session->last);
    shared_memory_fini(&session->shared);
    timer_stop(&session->timer);
    free(session);
}

bool session_is_awaited(const struct control_session *session)
{
    return session->route.header != NULL;
}

void session_add_delivery(struct control_session *session, const struct delivery *delivery)
{
    struct control_reply *reply = &session->next;
    wire_append_delivery_head(&reply->heads, delivery);
    if (delivery->block == NULL)
        return;
    reply->blocks = memory_grow(reply->blocks, reply->block_count, sizeof *reply->blocks);
    reply->blocks[reply->block_count++] =
        (struct reply_block){ reply->heads.length, delivery->block };
}
