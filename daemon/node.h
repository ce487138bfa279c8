// The process that owns a repository: a daemon, or a helper that lives for the commands using it.
#pragma once

#include "daemon/config/config.h"
#include "daemon/config/repository.h"
#include "exchange/exchange.h"

// How long the store may make no progress before whoever waits for it fails.
static inline uint64_t store_timeout_ms(const struct fetch_scope *scope)
{
    enum { LEAST_MS = 30000 };
    return scope->timeout_ms > LEAST_MS ? scope->timeout_ms : LEAST_MS;
}

struct node {
    const struct config *config;
    const struct repository *repository;
    bool is_daemon;
    uint64_t started_ms;
    struct fetch_scope scope; // from its own settings
    struct runtime *runtime;
    struct store *store;
    struct exchange *exchange;
    struct jobs *jobs;
    struct control *control;
    struct gateway *gateway; // NULL unless a daemon has the http setting
};

// Opens everything and accepts clients. The caller owns the repository; both arguments are
// borrowed.
MUST_CHECK struct node *node_open(const struct config *config, const struct repository *repository,
                                  bool is_daemon, struct error *error);
// Runs until SIGTERM or SIGINT or, for a helper, until its last client has gone. Then it commits
// what is pending and frees the node.
MUST_CHECK bool node_run(struct node *node, struct error *error);

// The lasting identity, made on first use.
MUST_CHECK bool node_load_identity(const struct repository *repository, struct identity *identity,
                                   struct error *error);
// "public" or "private", which a swarm key makes it whatever the setting.
const char *node_network(const struct node *node);
// The group whose members may be its clients, beside the owner; or NULL.
const char *node_control_group(const struct node *node);
// An array of the addresses it listens on, each ending in /p2p/ID.
json_t *node_addresses(const struct node *node);
