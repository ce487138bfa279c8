// The node's figures and the gateway's, in Prometheus's text format.
#pragma once

#include "daemon/core/core.h"
#include "daemon/http/server.h"

void metrics_response(const struct core *core, const struct server_stats *http,
                      struct server_response *response);
