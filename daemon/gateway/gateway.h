// The daemon's HTTP gateway: content, /metrics and /healthz. See docs/reference/gateway.md.
#pragma once

#include "daemon/node.h"

// Listens at the node's `http` setting.
MUST_CHECK struct gateway *gateway_open(struct node *node, struct error *error);
void gateway_close(struct gateway *gateway);
// "http://HOST:PORT", with the port that it got.
const char *gateway_url(const struct gateway *gateway);
