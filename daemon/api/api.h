// The daemon's listener for programs: Kubo's RPC API under /api/v0, and the Pinning Service API
// under /pins. See docs/reference/api.md.
#pragma once

#include "daemon/core/core.h"

struct api;

// Listens at the `api` setting, and sets the core's `api_address`. Call it before the loop runs,
// and after the repository has been shared.
MUST_CHECK struct api *api_open(struct core *core, struct error *error);
void api_close(struct api *api);
