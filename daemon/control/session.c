#include "daemon/control/session.h"

#include "daemon/config/scope.h"
#include "runtime/base/json_fields.h"

#include <stdlib.h>

enum { SILENT_AFTER_MS = 5000, ITEMS_PER_REPLY = 256 };

static void reply_fini(struct reply *reply)
{
    for (size_t i = 0; i < reply->block_count; i++)
        block_release(reply->blocks[i].block);
    free(reply->blocks);
    buffer_fini(&reply->heads);
    json_decref(reply->header);
    *reply = (struct reply){ 0 };
}

static void send_last_reply(struct session *session, struct route *route)
{
    const struct reply *reply = &session->last;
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
    if (session->is_bulky && session->tray.memory == NULL)
        shared_memory_offer(&session->tray, session->client, reply->header);
    route_send(route, shared_memory_encode(&session->tray, reply->header, pieces, count));
    free(pieces);
}

static json_t *next_header(struct session *session)
{
    if (session->next.header == NULL)
        session->next.header = json_object();
    return session->next.header;
}

static void answer(struct session *session)
{
    if (!session_is_awaited(session))
        return;
    next_header(session);
    session->last = session->next;
    session->next = (struct reply){ 0 };
    send_last_reply(session, &session->route);
    timer_start(&session->timer, SILENT_AFTER_MS);
}

static void on_timer(struct timer *timer)
{
    struct session *session = CONTAINER_OF(timer, struct session, timer);
    if (session_is_awaited(session))
        answer(session);
    else if (session->fetcher != NULL)
        fetcher_suspend(session->fetcher, true);
}

static void end_operation(struct session *session)
{
    if (session->operation != NULL && session->operation->fini != NULL)
        session->operation->fini(session);
    free(session->state);
    session->state = NULL;
    session->operation = NULL;
    message_fini(&session->request);
}

void session_finish(struct session *session, json_t *result)
{
    json_object_set_new(next_header(session), "result", result != NULL ? result : json_object());
    end_operation(session);
    answer(session);
}

void session_fail(struct session *session, const struct error *error)
{
    log_info("a command failed: %s", error->message);
    json_object_set_new(next_header(session), "error", error_to_json(error));
    end_operation(session);
    answer(session);
}

static void start_operation(struct session *session, const char *name, struct message *request)
{
    struct error error;
    end_operation(session);
    reply_fini(&session->next);
    session->operation = operation_find(name);
    if (session->operation == NULL) {
        error_set(&error, STATUS_FAILED, "the node has no operation \"%s\"", name);
        session_fail(session, &error);
        return;
    }
    session->request = *request;
    *request = (struct message){ 0 };
    session->state = memory_zeroed(session->operation->state_bytes, 1);
    const json_t *arguments = json_object_get(session->request.header, "arguments");
    if (session->operation->start != NULL && !session->operation->start(session, arguments, &error))
        session_fail(session, &error);
}

void session_receive(struct session *session, struct message *request, struct route *route)
{
    const uint64_t sequence = field_number(request->header, "sequence");
    const bool is_repeated = sequence == session->sequence;
    if (sequence < session->sequence || sequence == 0)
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
    if (session->fetcher != NULL) {
        struct block_source *source = fetcher_source(session->fetcher);
        if (field_is_true(request->header, "cancel"))
            source->cancel(source);
        fetcher_suspend(session->fetcher, false);
    }

    const char *name = field_text(request->header, "operation");
    struct error error;
    session->is_bulky |= request->records.length >= SHARED_MEMORY_MIN_BYTES;
    if (!shared_memory_unload(&session->tray, request, &error))
        session_fail(session, &error);
    else if (strcmp(name, "continue") != 0)
        start_operation(session, name, request);
    if (session->operation == NULL)
        answer(session); // it ended while no request was waiting
    else
        task_wake(&session->task);
}

static void step(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, task);
    if (session->operation != NULL && session->operation->step != NULL)
        session->operation->step(session);
}

static bool settings_agree(const struct core *core, json_t *asked, struct error *error)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (asked, name, value) {
        const struct setting *setting = setting_find(name);
        if (setting == NULL || (!core->is_daemon && setting->scope != SCOPE_NODE))
            continue;
        json_t *present = config_value(core->config, setting);
        char *text = json_equal(present, value) ? NULL : json_dumps(present, JSON_ENCODE_ANY);
        json_decref(present);
        if (text == NULL)
            continue;
        error_set(error, STATUS_USAGE, "--%s disagrees with %s, where it is %s", name,
                  core->is_daemon ? "the running daemon" : "another command using the repository",
                  text);
        free(text);
        return false;
    }
    return true;
}

struct session *session_open(struct core *core, uint64_t client, const json_t *hello,
                             struct error *error)
{
    if (field_number(hello, "version") != CONTROL_VERSION) {
        error_set(error, STATUS_FAILED,
                  "the running daemon is blockfetch " BLOCKFETCH_VERSION
                  ", which cannot serve this release: restart it");
        return NULL;
    }
    struct session *session = NEW(struct session);
    *session = (struct session){ .client = client, .core = core };
    task_init(&session->task, core->runtime, step);
    timer_init(&session->timer, core->runtime, on_timer);
    if (scope_of_json(json_object_get(hello, "scope"), &session->scope, error) &&
        settings_agree(core, json_object_get(hello, "settings"), error))
        return session;
    session_close(session);
    return NULL;
}

void session_close(struct session *session)
{
    end_operation(session);
    session_drop_claim(session);
    route_drop(&session->route);
    reply_fini(&session->next);
    reply_fini(&session->last);
    shared_memory_fini(&session->tray);
    timer_stop(&session->timer);
    task_cancel(&session->task);
    fetch_scope_fini(&session->scope);
    free(session);
}

bool session_may_store(const struct session *session, enum retention retention, struct error *error)
{
    const struct fetch_scope *daemon = &session->core->exchange->daemon_scope;
    const enum provide provide = session->core->config->provide;
    const bool is_announced =
        provide == PROVIDE_ALL || (provide == PROVIDE_ROOTS && retention == RETAIN_PINNED);
    if (session->scope.routing.public_network || !session->core->is_daemon || daemon->offline ||
        !daemon->routing.public_network || !is_announced)
        return true;
    return FAIL(error, STATUS_USAGE,
                "the network is set to private, but the running daemon is public and announces "
                "every %s: use another --repo, or --network public to publish this",
                provide == PROVIDE_ALL ? "block that it stores" : "pin");
}

struct store_claim *session_claim(struct session *session)
{
    if (session->claim == NULL)
        session->claim = store_claim_open(session->core->store);
    return session->claim;
}

void session_drop_claim(struct session *session)
{
    fetcher_close(session->fetcher);
    session->fetcher = NULL;
    if (session->claim != NULL)
        store_claim_close(session->claim);
    session->claim = NULL;
    block_writer_clear(&session->intake);
}

bool session_is_awaited(const struct session *session)
{
    return session->route.header != NULL;
}

bool session_has_room(struct session *session)
{
    if (json_array_size(json_object_get(session->next.header, "items")) >= ITEMS_PER_REPLY)
        answer(session);
    return json_array_size(json_object_get(session->next.header, "items")) < ITEMS_PER_REPLY;
}

void session_add_item(struct session *session, json_t *item)
{
    json_t *header = next_header(session);
    if (json_object_get(header, "items") == NULL)
        json_object_set_new(header, "items", json_array());
    json_array_append_new(json_object_get(header, "items"), item);
}

void session_add_delivery(struct session *session, const struct delivery *delivery)
{
    struct reply *reply = &session->next;
    wire_append_delivery_head(&reply->heads, delivery);
    if (delivery->block == NULL)
        return;
    reply->blocks = memory_grow(reply->blocks, reply->block_count, sizeof *reply->blocks);
    reply->blocks[reply->block_count++] =
        (struct reply_block){ reply->heads.length, delivery->block };
}

void session_set_progress(struct session *session, json_t *progress)
{
    json_object_set_new(next_header(session), "progress", progress);
}
