// Swarms over libp2p: one stream for each neighbour and root.
#pragma once

#include "exchange/bitswap/bitswap.h"
#include "exchange/swarm/swarm.h"

#define SWARM_PROTOCOL "/blockfetch/swarm/1.0.0"

struct swarm_streams;

struct swarm_streams_options {
    struct host *host;
    struct bitswap *bitswap;
    struct store *store;
    enum audience peers_audience;
    // A helper seeds nothing, and listens only from its first swarm on: at these addresses, which
    // are copied, or if there are none on a free port.
    bool is_daemon;
    const struct string_list *listen;
};

struct swarm_streams *swarm_streams_new(struct runtime *runtime,
                                        const struct swarm_streams_options *options);
// Every swarm must have been left.
void swarm_streams_close(struct swarm_streams *streams);
struct swarms *swarm_streams_swarms(const struct swarm_streams *streams);
