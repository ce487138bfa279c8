#include "exchange/p2p/host/admission.h"
#include "exchange/p2p/host/listen.h"
#include "exchange/p2p/host/send_scheduler.h"
#include "exchange/p2p/mux/pipe_muxer.h"
#include "exchange/p2p/protocols/hole_punch.h"
#include "exchange/p2p/protocols/identify.h"
#include "exchange/p2p/protocols/ping.h"

#include <stdlib.h>

static void free_once_empty(struct task *task)
{
    struct host *host = CONTAINER_OF(task, struct host, close_task);
    if (host->connections.count > 0 || host->failed.count > 0)
        return;
    task_cancel(task);
    identify_fini(host);
    send_scheduler_fini(host);
    admission_fini(host);
    free(host->listening);
    upgrader_context_fini(&host->upgraders);
    identity_wipe(&host->identity);
    proxies_fini(&host->proxies);
    free(host->input);
    free(host);
}

struct host *host_new(struct runtime *runtime, const struct host_options *options)
{
    struct host *host = NEW(struct host);
    host->runtime = runtime;
    host->identity = *options->identity;
    host->dns = options->dns;
    proxies_inherit(&host->proxies, options->proxies);
    host->input = memory_allocate(PIPE_READ_BYTES);
    host->max_connections =
        options->max_connections > 0 ? options->max_connections : DEFAULT_MAX_CONNECTIONS;
    host->upload_limit = options->upload_limit;
    host->listening = listening_new();
    task_init(&host->close_task, runtime, free_once_empty);
    upgrader_context_init(&host->upgraders, &host->identity, options->security, options->swarm_key);
    send_scheduler_init(host);
    identify_init(host);
    ping_init(host);
    hole_punch_init(host);
    return host;
}

void host_close(struct host *host)
{
    host->closing = true;
    listening_stop(host->listening);
    send_scheduler_lift_limit(host);
    LIST_EACH (struct connection, connection, &host->inbound_handshakes, link)
        connection_fail(connection, "shutting down");
    LIST_EACH (struct connection, connection, &host->outbound_handshakes, link)
        connection_fail(connection, "shutting down");
    LIST_EACH (struct connection, connection, &host->connections, link)
        connection_drain(connection);
    task_wake(&host->close_task);
}

const struct peer_id *host_id(const struct host *host)
{
    return &host->identity.id;
}

struct runtime *host_runtime(const struct host *host)
{
    return host->runtime;
}

struct dns *host_dns(const struct host *host)
{
    return host->dns;
}

const struct list *host_handlers(const struct host *host)
{
    return &host->handlers;
}

void host_handle(struct host *host, struct protocol_handler *handler)
{
    list_append(&host->handlers, &handler->link);
    host_push_soon(host);
}

void host_unhandle(struct host *host, struct protocol_handler *handler)
{
    list_remove(&handler->link);
    host_push_soon(host);
}
