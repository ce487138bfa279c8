// The two requests that carry records: the wants of a "fetch", and the blocks of a "put".
#pragma once

#include "daemon/control/wire.h"
#include "daemon/operations/call.h"

// Replies with a batch of deliveries as soon as there is one. For a session's call alone.
extern const struct operation operation_fetch;

// Hands the request's records to the call, before the operation starts.
MUST_CHECK bool records_take(struct call *call, const struct operation *operation,
                             const struct message *request, struct error *error);
