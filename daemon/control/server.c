// A raw REP socket, because a cooked one serves a single request at a time. It gives no notice when
// a client goes, so the client's file lock is looked at instead.
#include "daemon/control/server.h"

#include "daemon/control/session.h"
#include "runtime/async/loop.h"
#include "runtime/base/json_fields.h"

#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <stdlib.h>
#include <uv.h>

enum { MAX_SESSIONS = 1024, REQUESTS_PER_TURN = 32, CHECK_CLIENTS_MS = 100 };

struct control {
    struct core *core;
    int socket;
    uv_poll_t readable;
    struct table sessions; // by client id
    struct timer check_clients;
};

static void reply_at_once(struct reply_route *route, json_t *header)
{
    route_send(route, message_encode(header, NULL, 0));
    json_decref(header);
}

static void end_session(struct control *control, struct control_session *session)
{
    table_remove(&control->sessions, &session->entry);
    session_close(session);
}

static bool stop_if_unused(struct control *control)
{
    const struct core *core = control->core;
    const bool stops = !core->is_daemon && repository_try_bar_clients(core->repository);
    if (stops)
        runtime_stop(core->runtime);
    return stops;
}

static void check_clients(struct timer *timer)
{
    struct control *control = CONTAINER_OF(timer, struct control, check_clients);
    TABLE_EACH (struct control_session, session, &control->sessions, entry) {
        if (!repository_has_client(control->core->repository, session->client))
            end_session(control, session);
    }
    stop_if_unused(control);
    if (!control->core->is_daemon || table_count(&control->sessions) > 0)
        timer_start(timer, CHECK_CLIENTS_MS);
}

static struct control_session *admit(struct control *control, uint64_t client, const json_t *hello,
                                     struct error *error)
{
    if (hello == NULL || !repository_has_client(control->core->repository, client)) {
        error_set(error, STATUS_FAILED, "the request comes from no running command");
        return NULL;
    }
    if (table_count(&control->sessions) == MAX_SESSIONS) {
        error_set(error, STATUS_FAILED, "%d commands are using the repository already",
                  MAX_SESSIONS);
        return NULL;
    }
    struct control_session *session = session_open(control->core, client, hello, error);
    if (session == NULL)
        return NULL;
    table_add(&control->sessions, &session->entry,
              view_of(&session->client, sizeof session->client));
    if (!timer_is_running(&control->check_clients))
        timer_start(&control->check_clients, CHECK_CLIENTS_MS);
    return session;
}

static bool dispatch(struct control *control, struct message *request, struct reply_route *route,
                     struct error *error)
{
    const uint64_t client = field_number(request->header, "client");
    struct control_session *session = TABLE_FIND(
        &control->sessions, view_of(&client, sizeof client), struct control_session, entry);
    if (strcmp(field_text(request->header, "operation"), "leave") == 0) {
        if (session != NULL)
            end_session(control, session);
        reply_at_once(route, json_pack("{s{sb}}", "result", "stopping", stop_if_unused(control)));
        return true;
    }
    if (session == NULL)
        session = admit(control, client, json_object_get(request->header, "hello"), error);
    if (session != NULL)
        session_receive(session, request, route);
    return session != NULL;
}

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)status, (void)events;
    struct control *control = CONTAINER_OF(handle, struct control, readable);
    for (unsigned i = 0; i < REQUESTS_PER_TURN; i++) {
        void *received = NULL;
        struct reply_route route = { .socket = control->socket };
        struct nn_iovec body = { &received, NN_MSG };
        struct nn_msghdr envelope = { &body, 1, &route.header, NN_MSG };
        const int length = nn_recvmsg(control->socket, &envelope, NN_DONTWAIT);
        if (length < 0)
            return;

        struct message request;
        struct error error;
        if (!message_decode(received, (size_t)length, &request, &error) ||
            !dispatch(control, &request, &route, &error))
            reply_at_once(&route, json_pack("{so}", "error", error_to_json(&error)));
        route_drop(&route);
        message_fini(&request);
    }
}

static bool bind_socket(const struct core *core, int socket, int *readable_fd, struct error *error)
{
    size_t size = sizeof *readable_fd;
    if (socket < 0 || nn_bind(socket, repository_control_address(core->repository).text) < 0 ||
        nn_getsockopt(socket, NN_SOL_SOCKET, NN_RCVFD, readable_fd, &size) < 0)
        return FAIL(error, STATUS_STORAGE, "make the control socket in %s/run: %s",
                    core->repository->path, nn_strerror(nn_errno()));
    return repository_share(core->repository, core_control_group(core), error);
}

struct control *control_open(struct core *core, struct error *error)
{
    repository_remove_socket(core->repository);
    const int socket = wire_open(AF_SP_RAW, NN_REP);
    int readable_fd = -1;
    if (!bind_socket(core, socket, &readable_fd, error)) {
        if (socket >= 0)
            nn_close(socket);
        return NULL;
    }
    struct control *control = NEW(struct control);
    *control = (struct control){ .core = core, .socket = socket };
    const int code = uv_poll_init(loop_handle(core->runtime), &control->readable, readable_fd);
    if (code != 0) {
        error_set(error, STATUS_FAILED, "watch the control socket: %s", uv_strerror(code));
        nn_close(socket);
        free(control);
        return NULL;
    }
    uv_poll_start(&control->readable, UV_READABLE, on_readable);
    timer_init(&control->check_clients, core->runtime, check_clients);
    timer_start(&control->check_clients, CHECK_CLIENTS_MS);
    return control;
}

static void free_control(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct control, readable));
}

void control_close(struct control *control)
{
    TABLE_EACH (struct control_session, session, &control->sessions, entry)
        end_session(control, session);
    timer_stop(&control->check_clients);
    uv_close((uv_handle_t *)&control->readable, free_control);
    nn_close(control->socket);
    repository_remove_socket(control->core->repository);
}
