// The helper: the node that a command starts when the repository has no daemon.
#pragma once

#include "cli/client/observer.h"
#include "daemon/config/config.h"
#include "daemon/config/repository.h"

// Returns once it is ready, or at once if another process got the repository first. One that
// is not ready within `timeout_ms` is killed. Forks.
MUST_CHECK bool helper_start(const struct config *config, const struct repository *joined,
                             uint64_t timeout_ms, struct error *error);
// Does what no helper could, since none starts while the index is known to be damaged.
MUST_CHECK bool helper_rebuild_index_if_damaged(const struct config *config,
                                                const struct observer *observer, bool *is_rebuilt,
                                                struct error *error);
