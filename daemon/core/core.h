// What a node's operations and front ends work on. node.c puts it together.
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/repository.h"
#include "exchange/exchange.h"

struct core {
    const struct config *config;
    const struct repository *repository;
    bool is_daemon;
    uint64_t started_ms;
    struct fetch_scope scope; // from its own settings
    struct runtime *runtime;
    struct store *store;
    struct exchange *exchange;
    struct nat *nat; // NULL unless this is a daemon that is not offline
    struct jobs *jobs;
    struct publisher *publisher;
    struct list upload_holds;
    uint64_t last_request_ms; // to the pinning service
    const char *api_address;  // NULL unless a daemon has the api setting
    const char *gateway_url;  // NULL unless a daemon has the http setting
};

// "public" or "private", which a swarm key makes it whatever the setting.
const char *core_network(const struct core *core);
// The group whose members may be its clients, beside the owner; or NULL.
const char *core_control_group(const struct core *core);
// An array of the addresses it listens on, each ending in /p2p/ID.
json_t *core_addresses(const struct core *core);
