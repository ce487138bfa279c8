// The DHT's calls over libp2p: a dial, then a stream for each call.
#pragma once

#include "exchange/routing/dht/dht.h"

struct host_transport {
    struct dht_transport transport;
    struct runtime *runtime;
    struct host *host;
    enum dht_kind kind;
    bool local_only; // sends nothing to a peer that it reached at a public address
};

void host_transport_init(struct host_transport *transport, struct runtime *runtime,
                         struct host *host, enum dht_kind kind, bool local_only);
const char *dht_protocol(enum dht_kind kind);
