// The process that owns a repository: a daemon, or a helper that lives for the commands using it.
#pragma once

#include "daemon/core/core.h"

struct node;

// Opens everything and accepts clients. The caller owns the repository; both arguments are
// borrowed.
MUST_CHECK struct node *node_open(const struct config *config, const struct repository *repository,
                                  bool is_daemon, struct error *error);
const struct core *node_core(const struct node *node);
// Runs until SIGTERM or SIGINT or, for a helper, until its last client has gone. Then it commits
// what is pending and frees the node.
MUST_CHECK bool node_run(struct node *node, struct error *error);

// The lasting identity, made on first use.
MUST_CHECK bool node_load_identity(const struct repository *repository, struct identity *identity,
                                   struct error *error);
