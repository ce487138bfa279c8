// Lets scripts of any origin read a response.
#pragma once

#include "daemon/http/response.h"

#define GATEWAY_METHODS "GET, HEAD, OPTIONS"

void cors_allow_any_origin(struct server_response *response);
