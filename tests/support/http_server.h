// An HTTP/1.1 server, with a thread for each connection, that says whatever its script says.
#pragma once

#include "runtime/base/bytes.h"

struct http_call {
    const char *head;    // the request line and the headers
    const char *target;  // from the request line
    struct view body;    // of a short request that gives its length
    unsigned number;     // counted from 1 over all connections
    struct buffer reply; // sent as it is; if it stays empty the client is left waiting
    bool hang_up;        // after the reply
};

// Scripts run one at a time.
typedef void http_script(void *context, struct http_call *call);

// Appends a whole response. Each of `headers` ends in "\r\n".
void http_reply(struct http_call *call, unsigned status, const char *headers, struct view body);

struct http_server_options {
    http_script *script;
    void *context;
    const char *ip;               // IPv4; NULL for 127.0.0.1
    uint16_t port;                // 0 for any
    const char *certificate_path; // if set, speaks TLS and writes its certificate and key there
    const char *name;             // in that certificate; NULL for secure.test
};

// A self-signed certificate and its key, in one PEM file.
void http_write_certificate(const char *path, const char *host);

struct http_server;

struct http_server *http_server_start(struct http_server_options options);
void http_server_stop(struct http_server *server);

// Without a final slash.
const char *http_server_url(const struct http_server *server);
unsigned http_server_port(const struct http_server *server);
unsigned http_server_requests(const struct http_server *server);
unsigned http_server_connections(const struct http_server *server);
