// All that makes a daemon reachable from behind a NAT, or helps others to be. Dialling through a
// relay and hole punching need none of it: every host does those.
#pragma once

#include "exchange/p2p/host.h"
#include "exchange/p2p/nat/relay_client.h"
#include "exchange/p2p/nat/relay_service.h"

struct nat;

struct nat_options {
    // Asks and serves AutoNAT, and finds relays for as long as we are not known to be reachable.
    // Otherwise only the named relays hear from us.
    bool is_public;
    bool finds_relays; // and keeps them, though it is not public
    bool maps_ports;
    struct string_list relays; // multiaddrs that end in /p2p/ID
    bool serves_relay;
    // Peer ids that our relay sets no limit for. With none, and unless public, that is everyone.
    struct string_list relay_allowed;
};

// `reachable` is told when peers are found able, or no longer able, to connect to us directly. It
// may be NULL. Entries of the lists that do not parse are left out.
struct nat *nat_open(struct host *host, const struct nat_options *options,
                     void (*reachable)(void *context, bool is_reachable), void *context);
// Before the host is closed.
void nat_close(struct nat *nat);

struct nat_status {
    const char *reachable;                 // "directly", "relayed", "no" or "unknown"
    char explanation[ERROR_MESSAGE_BYTES]; // in words for the user
    uint64_t relays;                       // that hold a reservation for us
    struct relay_service_stats service;
};

struct nat_status nat_status(const struct nat *nat);
struct relay_summary nat_relays(const struct nat *nat);
