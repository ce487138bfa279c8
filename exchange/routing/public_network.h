// The entry points of the public IPFS network, as Kubo 0.40 has them.
#pragma once

#include "exchange/routing/delegated/router.h"

// Both end with a NULL entry.
extern const char *const public_bootstrap_peers[];
extern const struct router public_routers[];
