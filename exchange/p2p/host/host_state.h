// What the parts of a host share. Nothing outside this folder includes it.
//
// A call through host.h only marks and queues. Callbacks and frees happen in tasks, timers and
// socket events, which is why any callback may call anything.
#pragma once

#include "exchange/p2p/host.h"
#include "exchange/p2p/host/bounds.h"
#include "exchange/p2p/security/upgrader.h"
#include "runtime/base/table.h"

struct host {
    struct runtime *runtime;
    struct identity identity;
    struct dns *dns;
    struct proxies proxies;
    struct upgrader_context upgraders;
    uint8_t *input; // every connection reads into this
    uint32_t max_connections;

    struct listening *listening;
    struct table dials;
    struct table peers;
    struct table kept, banned;

    // Each connection is in one of these, oldest first.
    struct list inbound_handshakes, outbound_handshakes, connections, failed;
    size_t inbound_streams, partial_bytes;

    // Connections take turns at sending bulk data.
    struct list bulk_senders;
    struct task send_scheduler_task;
    struct timer send_scheduler_timer;
    struct rate_limit *upload_limit;

    struct list observers, handlers;
    struct protocol_handler identify, identify_push, ping;
    void (*identify_peer)(struct connection *connection); // for each that opens
    struct task push_task;

    bool closing;
    struct task close_task;
};

// Tells the connected peers, after a change to our protocols or addresses.
static inline void host_push_soon(struct host *host)
{
    if (host->peers.head != NULL)
        task_wake(&host->push_task);
}
