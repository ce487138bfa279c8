// What the parts of a host share. Nothing outside this folder includes it.
//
// A call through host.h only marks and queues. Callbacks and frees happen in tasks, timers and
// socket events, which is why any callback may call anything.
#pragma once

#include "exchange/p2p/host.h"
#include "exchange/p2p/host/bounds.h"
#include "exchange/p2p/security/upgrader.h"
#include "runtime/base/table.h"

// The TCP port that connections to public peers leave from; see tcp_port.h.
struct shared_port {
    struct sockaddr_storage local; // all zeroes until there is one
    bool is_listened_on;
};

struct host {
    struct runtime *runtime;
    struct identity identity;
    struct dns *dns;
    struct proxies proxies;
    struct upgrader_context upgraders;
    uint8_t *input; // every connection reads into this
    uint32_t max_connections;

    struct listening *listening;
    struct list quic_ports; // the transport's
    struct shared_port shared_ports[2];
    struct table dials;
    struct table peers, limited_peers;
    struct table kept, banned;

    // Each connection is in one of these, oldest first.
    struct list inbound_handshakes, outbound_handshakes, connections, failed;
    size_t inbound_streams, partial_bytes;

    // Connections take turns at sending bulk data.
    struct list bulk_senders;
    struct task send_scheduler_task;
    struct timer send_scheduler_timer;
    struct rate_limit *upload_limit;

    size_t punch_count;
    struct list expected;

    struct list observers, handlers;
    struct protocol_handler identify, identify_push, ping, hole_punch;
    void (*identify_peer)(struct connection *connection); // for each that opens
    struct task push_task;

    bool closing;
    struct task close_task;
};

static inline struct shared_port *host_shared_port(struct host *host, int family)
{
    return &host->shared_ports[family == AF_INET6];
}

// Tells the connected peers, after a change to our protocols or addresses.
static inline void host_push_soon(struct host *host)
{
    if (host->peers.head != NULL)
        task_wake(&host->push_task);
}
