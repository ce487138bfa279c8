// The Pinning Service API (https://ipfs.github.io/pinning-services-api-spec/).
#pragma once

#include "daemon/api/rpc.h"

// As rpc_start. `id` is what follows /pins/ in the path, or empty.
bool pinning_service_start(struct rpc_service *service, struct server_request *request,
                           struct view id);
void pinning_service_refuse(struct server_response *response, enum http_status status,
                            const char *details);
