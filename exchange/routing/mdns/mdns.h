// Finds libp2p peers on the local network by IPv4 multicast. A daemon also answers, and connects to
// the neighbours that it hears of, which brings them into the LAN DHT.
#pragma once

#include "exchange/routing/common/contact.h"

struct mdns;

MUST_CHECK struct mdns *mdns_open(struct runtime *runtime, struct host *host, bool is_daemon,
                                  struct error *error);
// Its listeners have left. The loop runs until the socket is closed.
void mdns_close(struct mdns *mdns);

struct mdns_listener {
    struct link link; // list_remove stops the listening
    // May repeat a neighbour. Must not call this interface or remove a listener.
    void (*heard)(struct mdns_listener *listener, const struct contact *neighbour);
};

// Tells the listener of recent neighbours at once, asks the network, and tells it who answers.
void mdns_ask(struct mdns *mdns, struct mdns_listener *listener);
