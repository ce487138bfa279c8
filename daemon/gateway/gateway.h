// The daemon's HTTP gateway: content, /metrics and /healthz. See docs/reference/gateway.md.
#pragma once

#include "daemon/core/core.h"

// Listens at the node's `http` setting, and sets the core's `gateway_url`.
MUST_CHECK struct gateway *gateway_open(struct core *core, struct error *error);
void gateway_close(struct gateway *gateway);
