// The HTTP server: libmicrohttpd on our loop, with no threads of its own. It bounds connections and
// slow clients, sends a body as fast as it is taken, and breaks the connection if that body fails.
#pragma once

#include "daemon/http/response.h"
#include "runtime/async/runtime.h"

#include <sys/socket.h>

enum { SERVER_MAX_CONNECTIONS = 512 };

struct request {
    struct task task; // whatever the handler or its body waits for must wake this
    const char *method;
    const char *target; // the path and the query, still percent-encoded
    const char *host; // from a target that is a whole URL, or else from Host; NULL if there is none
    bool lacks_one_host; // it has several Host lines, or none where HTTP/1.1 needs one
    struct http_reply reply;
    void *state; // the handler's
};

// Both give NULL for what is absent. A query's argument is decoded.
const char *request_header(const struct request *request, const char *name);
const char *request_argument(const struct request *request, const char *name);

struct server_options {
    struct sockaddr_storage address;
    unsigned max_connections_per_address; // 0 for no limit
    uint64_t patience_ms; // for a whole request to arrive, and for a client to take more of a reply
    // Called, and again after each wake, until it returns true: the reply is then ready to send.
    bool (*handle)(void *context, struct request *request);
    // Called once for a request whose `state` is set, after its reply has been finished.
    void (*release)(struct request *request);
    void *context;
};

struct server_stats {
    uint64_t connections, requests; // at present
    uint64_t responses[6];          // by the first digit of the status
    uint64_t sent_bytes;            // of content
    uint64_t broken;                // responses that failed after their headers
    uint64_t dropped;               // connections closed for being slow or idle
};

struct server;

MUST_CHECK struct server *server_open(struct runtime *runtime, const struct server_options *options,
                                      struct error *error);
// Breaks every connection.
void server_close(struct server *server);
uint16_t server_port(const struct server *server);
struct server_stats server_stats(const struct server *server);
