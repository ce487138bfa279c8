// Asks blockfetch peers for a name's record by our names protocol, and hears of each newer one.
#pragma once

#include "exchange/p2p/host.h"

struct name_subscription;

struct name_subscription_options {
    struct runtime *runtime;
    struct host *host;
    struct peer_id name;
    const struct string_list *peers; // multiaddrs, which are dialled; read during the call
    const struct proxies *proxies;   // borrowed
    bool asks_connected;             // and whoever else is connected and speaks the protocol
    bool lasts;                      // it dials again, and asks peers that connect later
    // `record` is unverified, and empty if the peer has none or failed. `is_push` is false for a
    // peer's first answer. It must not free the subscription, and is not called inside its start.
    void (*heard)(void *context, struct view record, bool is_push);
    void *context;
};

struct name_subscription *name_subscribe(const struct name_subscription_options *options);
// Accepts NULL.
void name_subscription_free(struct name_subscription *subscription);

struct name_subscription_status {
    size_t awaited, answered;    // peers
    const struct error *failure; // of the last named peer that could not be asked, or NULL
};

// Accepts NULL.
struct name_subscription_status
name_subscription_status(const struct name_subscription *subscription);
