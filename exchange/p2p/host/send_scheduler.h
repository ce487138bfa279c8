// The queue in which connections take turns at sending bulk data, within the upload limit.
#pragma once

#include "exchange/p2p/host/connection.h"

void send_scheduler_init(struct host *host);
void send_scheduler_fini(struct host *host);
// Does nothing if the connection is waiting already.
void send_scheduler_join(struct connection *connection);
// What is queued may leave at once from now on.
void send_scheduler_lift_limit(struct host *host);
