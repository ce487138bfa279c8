// The node's figures and the gateway's, in Prometheus's text format.
#pragma once

#include "daemon/http/server.h"
#include "daemon/node.h"

void metrics_reply(const struct node *node, const struct server_stats *http,
                   struct http_reply *reply);
