// The peers that a daemon stays connected to. One that is lost is dialled again, ever less often.
#pragma once

#include "exchange/fetch_scope.h"

void kept_peers_add(struct list *peers, struct runtime *runtime, struct host *host,
                    const struct peer_address *peer);
// Before their host is closed.
void kept_peers_fini(struct list *peers);
